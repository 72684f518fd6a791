"""The short-time Fourier transform (STFT) in which tracks are compared, and its bands."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.audio.chunks import Samples

Spectrum = NDArray[np.complex64]
"""(bins, frames)"""
Powers = NDArray[np.float32]
Mask = NDArray[np.bool_]

# 128 ms every 32 ms: long, so that a room's echo spans few frames; and overlapped enough to be filtered.
FRAME, HOP = 2048, 512
BAND_EDGES = np.array([0, 12, *range(28, 140, 16), *range(140, 460, 32), *range(460, 1000, 94), 1025])
SILENT_POWER = 1e-9
"""The least power of a band, far below the last bit of 16."""
SILENT_LEVEL = 1e-6
"""The level of a frame that is muted or has not begun, and so says nothing about crosstalk."""

_OVERLAP = FRAME // HOP
_WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)


def stft(samples: Samples) -> Spectrum:
    padded = np.pad(samples, (FRAME - HOP, FRAME - HOP + -len(samples) % HOP))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[::HOP]
    return np.ascontiguousarray(np.fft.rfft(frames * _WINDOW).T, np.complex64)


def istft(spectrum: Spectrum, length: int) -> Samples:
    """Invert `stft` by weighted overlap-add."""
    frames = np.fft.irfft(spectrum.T).astype(np.float32) * (_WINDOW * HOP / np.square(_WINDOW).sum())
    hops = np.zeros((len(frames) + _OVERLAP - 1, HOP), np.float32)
    for part in range(_OVERLAP):
        hops[part : part + len(frames)] += frames[:, part * HOP : (part + 1) * HOP]
    return hops.reshape(-1)[FRAME - HOP :][:length]


def band_powers(spectrum: Spectrum) -> Powers:
    """Return the power (bands, frames) of as many bands as the bins reach."""
    edges = BAND_EDGES[len(spectrum) > BAND_EDGES]
    return np.add.reduceat(np.square(np.abs(spectrum)), edges) + np.float32(SILENT_POWER)


def by_bin(values: Powers) -> Powers:
    """Repeat each band's value for each of its bins."""
    return np.repeat(values, np.diff(BAND_EDGES)[: len(values)], axis=0)


def dilate(mask: Mask, before: int, after: int) -> Mask:
    """Mark each frame that has a true one within this many before it or after it."""
    return np.asarray(neighbours(mask, before, after).any(axis=1))


def level(bands: Powers) -> Powers:
    """Return each frame's power, without the band that holds hum and a constant offset."""
    return np.asarray(bands[1:].sum(axis=0))


def neighbours(values: NDArray[Any], before: int, after: int) -> NDArray[Any]:
    """Return a view with one more axis, which holds each frame's neighbours."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, before + 1 + after, axis=-1)
