"""What every decoder hands over: a few seconds of float samples at a time, at the recording's own rate."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

CHUNK_S = 2
MAX_CHUNK_VALUES = 1 << 21
"""Keeps a chunk small when the rate or the channel count is huge."""
MIN_RATE, MAX_RATE = 100, 10_000_000
"""No audio lies outside these, and the resampler's buffers grow with the ratio."""
LOUDEST = 100.0
"""40 dB above full scale. A float beyond it is on another scale, or is no sample at all."""
INT16_SCALE = 32768.0


class Chunk(NamedTuple):
    samples: Samples
    """(channels, n), with full scale at 1."""
    rate: int
    at_s: float | None = None
    """Its time on the recording's clock, where it does not simply follow the chunk before."""
    centre: int | None = None
    """The index of the front centre channel, in a surround layout."""


class Decoder(Protocol):
    channels: int
    """How many there are at the beginning."""
    duration_s: float | None
    problem: str | None
    """What has been found wrong with the recording so far, as words that follow its name."""

    def chunks(self, from_s: float) -> Iterator[Chunk]:
        """Decode to the end, beginning at `from_s` or anywhere before it."""

    def close(self) -> None: ...


def chunk_length(rate: int, channels: int) -> int:
    return max(1, min(CHUNK_S * rate, MAX_CHUNK_VALUES // channels))


def usual_centre(channels: int) -> int | None:
    """Return the centre of a file that states no layout. As in FFmpeg, 6 channels are 5.1, and 8 are 7.1."""
    return 2 if channels in (6, 8) else None


def to_float(values: NDArray[Any]) -> Samples:
    """Return a C-ordered float32 copy, in which an integer type's range becomes -1 to 1."""
    with np.errstate(over="ignore", invalid="ignore"):  # damaged floats are dealt with later
        samples = values.astype(np.float32, order="C")
    if values.dtype.kind != "f":
        samples *= 2.0 ** (1 - 8 * values.dtype.itemsize)
        if values.dtype.kind == "u":
            samples -= 1
    return samples


def to_int16(samples: Samples) -> NDArray[np.int16]:
    return np.asarray(np.rint(samples * INT16_SCALE).clip(-INT16_SCALE, INT16_SCALE - 1), np.int16)


def peak(values: NDArray[Any]) -> float:
    """Return the largest magnitude, or NaN if any value is NaN."""
    return max(float(values.max()), -float(values.min())) if values.size else 0.0
