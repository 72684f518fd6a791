"""A reader, and mostly a writer, for each way of storing a Whisper model."""
