"""A power spectrogram (STFT) through a filter bank: its definition, and the tables that the kernels use."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FRAMES_AT_ONCE = 256  # their spectra fit the second-level cache


class BandedMatrix(NamedTuple):
    """Stands for the product `out[targets[o]] = weights[o] @ x[starts[o] : starts[o] + span]`."""

    weights: NDArray[np.float32]
    starts: NDArray[np.int32]
    targets: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class FilterBank:
    window: NDArray[np.float32]
    hop: int
    filters: NDArray[np.float32]
    """(bands, bins), each with one run of weights above zero."""

    def count_frames(self, signal: NDArray[np.float32]) -> int:
        return (len(signal) - len(self.window)) // self.hop + 1

    @cached_property
    def bands(self) -> BandedMatrix:
        span = int(np.count_nonzero(self.filters, axis=1).max())
        starts = np.minimum((self.filters > 0).argmax(axis=1), self.filters.shape[1] - span)
        weights = np.take_along_axis(self.filters, starts[:, None] + np.arange(span), axis=1)
        return _banded(weights, starts, np.arange(len(starts)))

    @cached_property
    def transform(self) -> tuple[NDArray[np.int32], BandedMatrix, BandedMatrix]:
        """Return the windowed Fourier transform as an order of samples and two banded matrices.

        It is one step of Cooley and Tukey's decimation in time. The first matrix transforms each subsequence
        of every `radix`-th sample, and the second joins the subsequences for each bin.
        """
        width = len(self.window)
        radix = max(count for count in range(1, math.isqrt(width) + 1) if width % count == 0)
        sub_width = width // radix
        order = np.arange(width).reshape(sub_width, radix).T

        # The samples are real, so half of a transform gives the rest. Outputs are (sub, sub_bin, part).
        sub, sub_bin, part = np.indices((radix, sub_width // 2 + 1, 2)).reshape(3, -1)
        angles = 2 * np.pi * (sub_bin[:, None] * np.arange(sub_width) / sub_width + part[:, None] / 4)
        first = _banded(
            np.cos(angles) * self.window[order[sub]], sub * sub_width, (sub_bin * radix + sub) * 2 + part
        )

        bins = np.arange(width // 2 + 1)
        sub_bin = np.minimum(bins % sub_width, -bins % sub_width)
        twiddles = np.exp(-2j * np.pi * bins[:, None] * np.arange(radix) / width)
        # For the real part and the imaginary part, whose sign flips in the half that was left out.
        factors = np.stack(
            [twiddles, twiddles * np.where(sub_bin == bins % sub_width, 1j, -1j)[:, None]], axis=2
        )
        weights = np.stack([factors.real, factors.imag], axis=1).reshape(2 * len(bins), -1)
        second = _banded(weights, np.repeat(sub_bin * radix * 2, 2), np.arange(len(weights)))
        return order.astype(np.int32, order="C").ravel(), first, second


def band_powers(signal: NDArray[np.float32], bank: FilterBank) -> NDArray[np.float32]:
    """Return the power in each band of each frame, as (frames, bands)."""
    framed = np.lib.stride_tricks.sliding_window_view(signal, len(bank.window))[:: bank.hop]
    weights, starts, _ = bank.bands
    bins = starts[:, None] + np.arange(weights.shape[1])
    out = np.empty((len(framed), len(weights)), signal.dtype)
    for first in range(0, len(framed), _FRAMES_AT_ONCE):
        spectrum = np.fft.rfft(framed[first : first + _FRAMES_AT_ONCE] * bank.window)
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        # Not a matrix product, which would wake NumPy's BLAS threads to fight ours.
        out[first : first + _FRAMES_AT_ONCE] = np.einsum("mbf,mb->mf", power.T.copy()[bins], weights).T
    return out


def _banded(weights: NDArray[Any], starts: NDArray[Any], targets: NDArray[Any]) -> BandedMatrix:
    return BandedMatrix(
        np.ascontiguousarray(weights, np.float32), starts.astype(np.int32), targets.astype(np.int32)
    )
