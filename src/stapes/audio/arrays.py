"""Samples that are already in memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.audio.chunks import INT16_SCALE, LOUDEST, Chunk, chunk_length, peak, to_float
from stapes.errors import AudioError
from stapes.util.notices import notify

NAME = "the array"
MAX_CHANNELS = 64
"""Below the 80 rows of a mel spectrogram, which is the likeliest thing to be passed by mistake."""
_SCALE_SAMPLES = 4096


class ArrayDecoder:
    """Reads an array. Given the span that will be read, it does not look through all the rest."""

    def __init__(self, audio: object, rate: int, start_s: float = 0.0, end_s: float | None = None) -> None:
        self._values = _by_channel(audio)
        length = self._values.shape[1]
        first, last = (int(min(seconds * rate, length)) for seconds in (start_s, end_s or math.inf))
        self._gain = _gain(self._values, slice(first, last))
        self._rate = rate
        self.channels = len(self._values)
        self.duration_s: float | None = length / rate
        self.problem: str | None = None

    def chunks(self, from_s: float) -> Iterator[Chunk]:
        channels, length = self._values.shape
        first = min(int(from_s * self._rate), length)
        step = chunk_length(self._rate, channels)
        yield Chunk(np.empty((channels, 0), np.float32), self._rate, first / self._rate)
        for index in range(first, length, step):
            samples = to_float(self._values[:, index : index + step])
            samples *= self._gain
            yield Chunk(samples, self._rate)

    def close(self) -> None:
        self._values = np.empty((1, 0), np.float32)


def _by_channel(audio: object) -> NDArray[Any]:
    """Return a view of shape (channels, n)."""
    try:
        values = np.asarray(audio)
    except (TypeError, ValueError, RuntimeError) as error:  # such as a tensor on a GPU
        raise AudioError(f"{NAME}: cannot be converted by NumPy: {' '.join(str(error).split())}") from error
    if values.dtype.kind not in "fiu":
        raise AudioError(f"{NAME}: must hold floats or integers, not {values.dtype}")
    if values.ndim not in (1, 2) or (values.ndim == 2 and min(values.shape) > MAX_CHANNELS):
        raise AudioError(
            f"{NAME}: must have the shape (n,), (n, channels) or (channels, n), "
            f"with at most {MAX_CHANNELS} channels, not {values.shape}"
        )
    if values.ndim == 1 or not values.size:
        return values.reshape(1, -1)
    return values.T if values.shape[0] >= values.shape[1] else values


def _gain(values: NDArray[Any], span: slice) -> float:
    """Return the gain for 16-bit samples that were cast to a wider type without being scaled, or else 1."""
    kind, bits = values.dtype.kind, 8 * values.dtype.itemsize
    if kind != "f" and bits <= 16:
        return 1.0
    # The span and a sample of the whole nearly always show that the scale is right, which saves a pass.
    sample = values[:, :: 1 + values.shape[1] // _SCALE_SAMPLES]
    peaks = [peak(values[:, span]), peak(sample)]
    if all(one <= LOUDEST for one in peaks) if kind == "f" else max(peaks) > 2.0 ** (bits / 2):
        return 1.0
    largest = peak(values)
    if not math.isfinite(largest):
        raise AudioError(f"{NAME}: holds NaN or infinite values")
    in_scale = largest <= LOUDEST if kind == "f" else largest == 0 or largest > 2.0 ** (bits / 2)
    if in_scale:
        return 1.0
    # Filtering or resampling can push 16-bit values somewhat beyond their range.
    if kind == "u" or largest > 2 * INT16_SCALE:
        raise AudioError(
            f"{NAME}: its {values.dtype} values reach {largest:g}, which fits no known scale; "
            "pass floats from -1 to 1"
        )
    notify(f"{NAME}: its {values.dtype} values reach {largest:g}, so they are read as 16-bit samples")
    return (1.0 if kind == "f" else 2.0 ** (bits - 1)) / INT16_SCALE
