"""Reading audio, and spectrograms that remember it."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stapes.audio import Audio
from stapes.audio.chunks import Samples
from stapes.audio.mel import log_mel
from stapes.compat import spans
from stapes.compat.samples import read_mono, with_length
from stapes.units import (
    FRAME_WIDTH,
    POSITIONS_PER_SECOND,
    SAMPLE_RATE,
    SAMPLES_PER_FRAME,
    SAMPLES_PER_POSITION,
    WINDOW_S,
)

N_FFT = FRAME_WIDTH
HOP_LENGTH = SAMPLES_PER_FRAME
CHUNK_LENGTH = WINDOW_S
N_SAMPLES = spans.WINDOW_SAMPLES
N_FRAMES = spans.WINDOW_FRAMES
N_SAMPLES_PER_TOKEN = SAMPLES_PER_POSITION
FRAMES_PER_SECOND = spans.FRAMES_PER_S
TOKENS_PER_SECOND = POSITIONS_PER_SECOND


class Spectrogram(NDArray[np.float32]):
    """A log-mel array that carries its samples, which our engines take. An array derived from it has none."""

    samples: Samples | None = None

    def to(self, *_: object, **__: object) -> Self:
        """Do nothing: the engine moves its input to the device itself."""
        return self


def load_audio(file: Audio, sr: int = SAMPLE_RATE) -> Samples:
    return read_mono(file, sr)


def pad_or_trim(array: Any, length: int = N_SAMPLES, *, axis: int = -1) -> NDArray[Any]:
    values = with_length(array, length, axis)
    if isinstance(array, Spectrogram) and array.samples is not None and axis in (-1, 1):
        return _spectrogram(values, array.samples[: length * HOP_LENGTH])
    return values


def log_mel_spectrogram(
    audio: Audio, n_mels: int = 80, padding: int = 0, device: object = None
) -> Spectrogram:
    """Return a NumPy array of shape (n_mels, frames), which `decode` and `detect_language` take."""
    samples = np.pad(read_mono(audio), (0, padding))
    frames = len(samples) // HOP_LENGTH
    return _spectrogram(log_mel(samples[: frames * HOP_LENGTH], n_mels, frames).T, samples)


def _spectrogram(values: NDArray[Any], samples: Samples) -> Spectrogram:
    spectrogram = values.view(Spectrogram)
    spectrogram.samples = samples
    return spectrogram
