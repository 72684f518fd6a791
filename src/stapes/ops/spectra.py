"""The power in bands of a signal's frames: its definition, and the tables that the kernels work from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FRAMES_AT_ONCE = 256  # their spectra fit the second-level cache


class Banded(NamedTuple):
    """A linear map: `out[places[o]] = weights[o] @ x[firsts[o] : firsts[o] + span]`."""

    weights: NDArray[np.float32]
    firsts: NDArray[np.int32]
    places: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class FilterBank:
    window: NDArray[np.float32]
    hop: int
    filters: NDArray[np.float32]
    """(bands, bins), each with one run of weights above zero."""

    def count_frames(self, signal: NDArray[np.float32]) -> int:
        return (len(signal) - len(self.window)) // self.hop + 1

    @cached_property
    def bands(self) -> Banded:
        span = int(np.count_nonzero(self.filters, axis=1).max())
        firsts = np.minimum((self.filters > 0).argmax(axis=1), self.filters.shape[1] - span)
        weights = np.take_along_axis(self.filters, firsts[:, None] + np.arange(span), axis=1)
        return _banded(weights, firsts, np.arange(len(firsts)))

    @cached_property
    def transform(self) -> tuple[NDArray[np.int32], Banded, Banded]:
        """The windowed Fourier transform, split once as by Cooley and Tukey: an order of samples, two maps.

        The first transforms each comb of every `combs`-th sample. The second joins the combs for each bin.
        """
        width = len(self.window)
        combs = max(count for count in range(1, math.isqrt(width) + 1) if width % count == 0)
        teeth = width // combs
        order = np.arange(width).reshape(teeth, combs).T

        # A comb is real, so half of its transform gives the rest. Outputs are (comb, tone, part).
        comb, tone, part = np.indices((combs, teeth // 2 + 1, 2)).reshape(3, -1)
        angles = 2 * np.pi * (tone[:, None] * np.arange(teeth) / teeth + part[:, None] / 4)
        first = _banded(
            np.cos(angles) * self.window[order[comb]], comb * teeth, (tone * combs + comb) * 2 + part
        )

        bins = np.arange(width // 2 + 1)
        tone = np.minimum(bins % teeth, -bins % teeth)
        twiddles = np.exp(-2j * np.pi * bins[:, None] * np.arange(combs) / width)
        # By a comb's real part and by its imaginary part, whose sign turns in the half that was left out.
        factors = np.stack([twiddles, twiddles * np.where(tone == bins % teeth, 1j, -1j)[:, None]], axis=2)
        weights = np.stack([factors.real, factors.imag], axis=1).reshape(2 * len(bins), -1)
        second = _banded(weights, np.repeat(tone * combs * 2, 2), np.arange(len(weights)))
        return order.astype(np.int32, order="C").ravel(), first, second


def band_powers(signal: NDArray[np.float32], bank: FilterBank) -> NDArray[np.float32]:
    """(frames, bands)"""
    framed = np.lib.stride_tricks.sliding_window_view(signal, len(bank.window))[:: bank.hop]
    weights, firsts, _ = bank.bands
    bins = firsts[:, None] + np.arange(weights.shape[1])
    out = np.empty((len(framed), len(weights)), signal.dtype)
    for first in range(0, len(framed), _FRAMES_AT_ONCE):
        spectrum = np.fft.rfft(framed[first : first + _FRAMES_AT_ONCE] * bank.window)
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        # Not a matrix product, which would wake NumPy's BLAS threads to fight ours.
        out[first : first + _FRAMES_AT_ONCE] = np.einsum("mbf,mb->mf", power.T.copy()[bins], weights).T
    return out


def _banded(weights: NDArray[Any], firsts: NDArray[Any], places: NDArray[Any]) -> Banded:
    return Banded(np.ascontiguousarray(weights, np.float32), firsts.astype(np.int32), places.astype(np.int32))
