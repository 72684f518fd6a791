"""Acoustic echo cancellation (AEC) of one voice in another's track, and an estimate of the residual echo.

The filter has taps across the frames of each STFT bin, as in a subband echo canceller. Its nearest relative
is weighted recursive least squares, here solved once for each chunk.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stapes.dialogue.spectra import (
    BAND_EDGES,
    SILENT_LEVEL,
    Mask,
    Powers,
    Spectrum,
    band_powers,
    by_bin,
    dilate,
    level,
    neighbours,
)

CANCELLED_BANDS = 19
CANCELLED_BINS = int(BAND_EDGES[CANCELLED_BANDS])
"""The bins to 3.6 kHz. Above that a leak is only suppressed, which halves the work."""

_TAPS, _EARLY_TAPS = 16, 3  # half a second of the room, from just before the strongest arrival
_MAX_FITTED_FRAMES = 400
_BINS_AT_ONCE = 32
_MIN_RESIDUAL = 1e-3
_RIDGE = 1e-4
_OFFSET_BINS = 3  # Any two constant offsets predict each other.
_FORGETTING_FACTOR = 0.5
# The residual echo is taken to fade by 60 dB in a second, as in a bare room.
_DECAY = (10 ** (-0.192 * np.arange(24, -1, -1))).astype(np.float32)
_SINGLE_TALK_RANGE, _RESIDUAL_RANGE = 4.0, 20.0
_MIN_SINGLE_TALK_SHARE = 0.6
_HISTORY_FRAMES = 600

_Value = TypeVar("_Value", bound=np.generic)


class EchoPath:
    """Models the way from one voice into another's track.

    It is fitted to each chunk before it is applied to it, so that even the first word is removed.
    """

    def __init__(self, lag: int) -> None:
        self.lag = lag
        self.fitted = False
        self._filter = np.zeros((CANCELLED_BINS, _TAPS), np.complex64)
        # The normal equations of each bin, with the right-hand side as the last column.
        self._equations = np.zeros((CANCELLED_BINS, _TAPS, _TAPS + 1), np.complex64)
        self._couplings: Powers = np.empty((len(BAND_EDGES), 0), np.float32)
        self._earlier_equations, self._earlier_couplings = self._equations, self._couplings

    def next_chunk(self) -> None:
        """Begin the next chunk. Within a chunk, each fit or estimate replaces the one before."""
        self._earlier_equations, self._earlier_couplings = self._equations, self._couplings

    def fit(self, source: Spectrum, target: Spectrum, error: Spectrum, loud: Mask) -> None:
        """Fit the filter by least squares, weighted by how small `error` is.

        `error` is the latest guess at the target's own sound, so double talk counts for little, and cannot
        bend the filter.
        """
        target_bands = band_powers(target)
        frames = np.flatnonzero(
            self._delayed(dilate(loud, _TAPS // 2, 1)) & (level(target_bands) > SILENT_LEVEL)
        )
        if len(frames) < _TAPS:
            return
        own = band_powers(error[:, frames])
        if len(frames) > _MAX_FITTED_FRAMES:
            near = neighbours(self._delayed(level(band_powers(source))), _TAPS // 2, 1).sum(axis=1)[frames]
            chosen = np.sort(np.argsort(level(own) / near)[:_MAX_FITTED_FRAMES])
            frames, own = frames[chosen], own[:, chosen]
        usual = np.quantile(target_bands[:, frames], 0.3, axis=1, keepdims=True)
        weights = by_bin((own + _MIN_RESIDUAL * usual).astype(np.float32) ** -0.5)
        taps = self._taps(source)
        self._equations = _FORGETTING_FACTOR * self._earlier_equations
        for first in range(0, CANCELLED_BINS, _BINS_AT_ONCE):
            bins = slice(first, min(first + _BINS_AT_ONCE, CANCELLED_BINS))
            rows = np.concatenate([taps[bins, frames], target[bins, frames, None]], axis=2)
            rows *= weights[bins, :, None]
            self._equations[bins] += rows[..., :-1].conj().transpose(0, 2, 1) @ rows
        covariance, correlation = self._equations[..., :-1], self._equations[..., -1:]
        # By tap: around a word's edges the weights make some taps' sums thousands of times the others'.
        ridge = _RIDGE * covariance.real * np.eye(_TAPS) + 1e-9 * np.eye(_TAPS)
        self._filter = np.linalg.solve(covariance + ridge, correlation)[..., 0].astype(np.complex64)
        self._filter[:_OFFSET_BINS] = 0
        self.fitted = True

    def predict(self, source: Spectrum) -> Spectrum:
        """Return the echo of `source`, in the bins that are cancelled."""
        return np.asarray(np.einsum("bft,bt->bf", self._taps(source), self._filter))

    def residual_echo(self, source: Powers, target_level: Powers, error: Powers, loud: Mask) -> Powers:
        """Estimate the echo's power in each band of `error`. `target_level` is from before the filter."""
        spread = neighbours(self._delayed(source), len(_DECAY) - 1, 0)
        reverberant = neighbours(np.einsum("bft,t->bf", spread, _DECAY), 0, 2).max(axis=2) + np.float32(1e-12)
        frames = self._delayed(loud) & (target_level > SILENT_LEVEL)
        couplings = np.vstack(
            [error[:, frames] / reverberant[:, frames], target_level[frames] / level(reverberant)[frames]]
        )
        self._couplings = np.hstack([self._earlier_couplings[:, -_HISTORY_FRAMES:], couplings])
        if not self._couplings.size:
            return np.zeros_like(error)
        gain = np.quantile(self._couplings[-1], 0.15)
        single_talk = self._couplings[:-1, self._couplings[-1] <= _SINGLE_TALK_RANGE * gain]
        low, coupling = np.quantile(single_talk, [0.1, 0.7], axis=1, keepdims=True)
        # If the two mostly speak at once, the target's own voice is in many of those frames too.
        if single_talk.shape[1] < _MIN_SINGLE_TALK_SHARE * self._couplings.shape[1]:
            coupling = np.minimum(coupling, _RESIDUAL_RANGE * low)
        return np.asarray(np.maximum(coupling, _MIN_RESIDUAL * gain) * reverberant, np.float32)

    def _taps(self, source: Spectrum) -> Spectrum:
        """Return the filter's inputs, as (bins, frames, taps)."""
        delayed = self._delayed(source)
        padded = np.pad(delayed, ((0, 0), (_TAPS - 1 - _EARLY_TAPS, _EARLY_TAPS)))
        return np.lib.stride_tricks.sliding_window_view(padded, _TAPS, axis=1)

    def _delayed(self, values: NDArray[_Value]) -> NDArray[_Value]:
        late, early = max(self.lag, 0), max(-self.lag, 0)
        padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(late, early)])
        return padded[..., early : early + values.shape[-1]]
