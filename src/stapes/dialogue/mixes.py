"""Detects a track that holds nothing but other tracks: their mix, or a copy of one.

Its nearest relative is non-negative matrix factorization, with the other tracks' spectrograms as fixed bases.
"""

import math
from collections.abc import Iterator

import numpy as np

from stapes.audio.chunks import Samples
from stapes.dialogue.spectra import HOP, Mask, Powers, band_powers, neighbours, stft
from stapes.units import SAMPLE_RATE

_CHUNK = 640 * HOP  # about 20 s
_ENOUGH_FRAMES = 2000  # of each track's sound: a minute
_BANDS = slice(1, 19)  # to 3.6 kHz, which every codec keeps
_LOUD_RANGE, _ABOVE_NOISE, _SILENCE = 1000.0, 10.0, 1e-2  # powers; the last is about -80 dBFS
_MISMATCH, _TIMING_FRAMES = 4.0, 2  # 6 dB, for a compressor's sake; and the delays of different codecs
# Frames in which a mix may be louder than its parts explain, and the share in which it may be quieter.
_MAX_UNEXPLAINED, _MAX_MISSING = 4, 0.02
# A faint copy is a leak into the track of someone who says nothing. Among several tracks it may be a mix.
_PAIR_GAIN, _COPY_GAIN = 2.0, 8.0
_MAX_ERROR = 0.12
_FITTING_ROUNDS = 30
# Later on, a sound is a mix's own if it outdoes all the parts by 15 dB, which a fader does not, for 0.4 s.
_OWN_MARGIN, _OWN_FRAMES = 30.0, 12


class MixDetector:
    """Finds the mixes in a minute of each track's sound, then watches them for a sound of their own."""

    def __init__(self, count: int, end_s: float | None = None) -> None:
        """What a mix holds after `end_s` does not count, beyond that first minute."""
        self._left = math.inf if end_s is None else end_s * SAMPLE_RATE
        self._settled = False
        self._gains: dict[int, float] = {}
        """For each mix, the greatest gain of its parts."""
        self.mixes: list[int] = []
        """The indices of the tracks that are mixes, as far as is known."""
        self._powers: Powers = np.empty((count, _BANDS.stop - _BANDS.start, 0), np.float32)
        self._active: Mask = np.empty((count, 0), bool)

    def scan(self, blocks: Iterator[Samples]) -> Iterator[None]:
        """Take blocks of (tracks, n) until the answer is known, and yield after each."""
        held: list[Samples] = []
        for block in blocks:
            held.append(block)
            if sum(part.shape[1] for part in held) >= _CHUNK:
                if self._update(np.hstack(held)):
                    return
                held.clear()
            yield
        if held:
            self._update(np.hstack(held))

    def _update(self, samples: Samples) -> bool:
        """Take in one more chunk, and return whether `mixes` is now final."""
        new = np.stack([band_powers(stft(track))[_BANDS] for track in samples])
        self._left -= samples.shape[1]
        if self._settled:
            for track in [*self.mixes]:
                if self._has_own_sound(track, new.sum(axis=1)):
                    self.mixes.remove(track)
        else:
            self._settled = self._fit(new)
        return self._settled and (not self.mixes or self._left <= 0)

    def _has_own_sound(self, track: int, levels: Powers) -> bool:
        parts = self._gains[track] * np.delete(levels, self.mixes, axis=0).sum(axis=0)
        nearby = neighbours(parts, _TIMING_FRAMES, _TIMING_FRAMES).max(axis=1)
        floor = max(_floor(self._powers[track].sum(axis=0)), _ABOVE_NOISE * np.quantile(levels[track], 0.05))
        return bool((levels[track] > np.maximum(floor, _OWN_MARGIN * nearby)).sum() >= _OWN_FRAMES)

    def _fit(self, new: Powers) -> bool:
        """Find the mixes in all the sound so far, and return whether that was enough of it."""
        levels = new.sum(axis=1)
        floors = np.maximum(_ABOVE_NOISE * np.quantile(levels, 0.05, axis=1, keepdims=True), _SILENCE)
        if not (new_active := levels > floors).any():
            return False
        powers, active = (
            np.concatenate([self._powers, new], axis=2),
            np.hstack([self._active, new_active]),
        )
        if (new_active.any(axis=1) & (self._active.sum(axis=1) < _ENOUGH_FRAMES)).any():
            self._powers, self._active = powers, active
        others = list(range(len(powers)))
        self.mixes, possible = [], False
        # Of two copies the first goes, as that is where recorders put the mix.
        for track in range(len(powers)):
            parts = [other for other in others if other != track and active[other].any()]
            if (
                parts
                and active[track].any()
                and (gains := _fit_gains(powers[track], powers[parts], active[track]))
            ):
                limit, possible = _PAIR_GAIN if len(powers) == 2 else _COPY_GAIN, True
                if len(gains) > 1 or 1 / limit < gains[0] < limit:
                    others.remove(track)
                    self.mixes.append(track)
                    self._gains[track] = max(gains)
        # Two tracks that begin alike, as with music on hold, may still part.
        return not possible or (len(others) > 1 and bool(active.sum(axis=1).min() >= _ENOUGH_FRAMES))


def _floor(level: Powers) -> float:
    """Return the level below which a frame is too faint to judge."""
    return float(max(level.max() / _LOUD_RANGE, _ABOVE_NOISE * np.quantile(level, 0.05)))


def _aligned(part: Powers, whole: Powers) -> Powers:
    """Return `part` shifted by the few frames that match it best to `whole`."""
    shifts = range(-_TIMING_FRAMES, _TIMING_FRAMES + 1)
    magnitudes, wanted = np.sqrt(part), np.sqrt(whole)
    return np.roll(part, max(shifts, key=lambda by: float((np.roll(magnitudes, by, 1) * wanted).sum())), 1)


def _fit_gains(whole: Powers, parts: Powers, active: Mask) -> list[float]:
    """Return the gains of the parts that make up the whole, or none if they do not.

    They are fitted to powers, so a codec's delay or noise does not matter. They cannot be negative, which
    keeps a voice from passing for the mix less the other voices.
    """
    parts = np.stack([_aligned(part, whole) for part in parts])
    level = whole.sum(axis=0)
    floor = _floor(level)
    epsilon = np.float32(floor / len(whole))
    gains = (level.sum() / parts.sum(axis=(1, 2)) / len(parts)).astype(np.float32)
    for _ in range(_FITTING_ROUNDS):  # multiplicative steps that lower the Kullback-Leibler divergence
        ratio = (whole + epsilon) / (np.einsum("p,pbf->bf", gains, parts) + epsilon)
        gains *= np.einsum("pbf,bf->p", parts, ratio) / parts.sum(axis=(1, 2))
    shares = gains[:, None] * parts.sum(axis=1)
    predicted = shares.sum(axis=0)

    def count_louder(one: Powers, other: Powers) -> int:
        nearby = neighbours(other, _TIMING_FRAMES, _TIMING_FRAMES).max(axis=1)
        return int(((one > floor) & (one > _MISMATCH * nearby)).sum())

    if (
        count_louder(level, predicted) > _MAX_UNEXPLAINED
        or count_louder(predicted, level) > _MAX_MISSING * active.sum()
    ):
        return []
    # Two people may well speak at the same times, but not with the same sounds.
    spectral = np.einsum("p,pbf->bf", gains, parts)
    if np.square(np.sqrt(whole) - np.sqrt(spectral)).sum() > _MAX_ERROR * whole.sum():
        return []
    leading = (shares > predicted / 2) & (level > floor)
    return [float(gain) for gain, leads in zip(gains, leading, strict=True) if leads.sum() > _MAX_UNEXPLAINED]
