"""The units of time that samples, mel frames, encoder positions and windows are counted in."""

SAMPLE_RATE = 16_000
SAMPLES_PER_FRAME = 160
"""One mel frame: 10 ms."""
FRAME_WIDTH = 400
"""The samples that one mel frame covers."""
SAMPLES_PER_POSITION = 2 * SAMPLES_PER_FRAME
"""One encoder position, and one step of the timestamp tokens: 20 ms."""
POSITIONS_PER_SECOND = SAMPLE_RATE // SAMPLES_PER_POSITION
SECONDS_PER_POSITION = SAMPLES_PER_POSITION / SAMPLE_RATE
WINDOW_S = 30
"""The length of Whisper's input."""
