"""A detector of speech by its energy above the recording's own noise floor."""

import math
from functools import cache

import numpy as np

from stapes.ops import Floats
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.vad.masks import Mask, bridge, widen
from stapes.vad.regions import Detector

FRAME = SAMPLE_RATE * 30 // 1000
_FLOOR_REACH = 167  # 5 s either way: nobody talks for ten without a gap
_SILENCE_DB = -90.0  # about the last bit of 16
_QUIET_BELOW_SPEECH_DB, _INAUDIBLE_BELOW_SPEECH_DB = 25, 45
_CLEAR_OF_ROOM_DB = 30
_BRIEF_PAUSE, _EDGE = 33, 2  # frames
# The threshold lies a share of the way from the floor to the peaks, within these margins.
_MARGIN_SHARE, _LEAST_MARGIN_DB, _MOST_MARGIN_DB = 0.25, 3.0, 9.0
# Whole periods of 50 and 60 Hz mains: two and three, as a voice seldom holds its pitch for so long.
_MAINS_LAGS = (2 * SAMPLE_RATE // 50, 3 * SAMPLE_RATE // 60)
_COMB_FRAMES = -(-2 * max(_MAINS_LAGS) // FRAME)  # the least that a comb is run on
_RUMBLE_HZ = 170  # what is well below this is removed, and what is well above is whole
_RESOLVED = 1e-3  # the least share of a frame's power that a difference of float32 sums shows well


class EnergyDetector(Detector):
    def __init__(self, first_sample: int, fixed_rms: float | None = None) -> None:
        super().__init__(first_sample, FRAME, 2 * _FLOOR_REACH + _BRIEF_PAUSE + _EDGE + 2)
        self._fixed_db = None if fixed_rms is None else 20 * math.log10(max(fixed_rms, 1e-10))
        self._before: Floats = np.empty(0, np.float32)

    def score(self, samples: Floats) -> Floats:
        if self._fixed_db is not None:  # the user's threshold is an RMS of the whole signal
            return _decibels(np.concatenate([part.var(axis=1) for part in _framed(samples, FRAME)]))
        known, joined = len(self._before) // FRAME, np.concatenate([self._before, samples])
        self._before = joined[-_COMB_FRAMES * FRAME :].copy()
        return _decibels(_speech_powers(joined, FRAME, look_ahead=False)[known:])

    def sounding(self, scores: Floats) -> Mask:
        return _above_the_noise(scores) if self._fixed_db is None else scores > self._fixed_db

    def sounding_live(self, scores: Floats) -> Mask:
        # A device gives digital silence as it starts, or while it is muted. That is not the room's floor.
        room = np.sort(scores[scores > _SILENCE_DB])
        if self._fixed_db is None and 0 < len(room) < len(scores):
            scores = np.maximum(scores, room[len(room) // 20])
        return self.sounding(scores)


def loud_positions(samples: Floats) -> Mask:
    """Return for each of the encoder's positions in a window whether it is more than a pause."""
    return above_pauses(levels_db(samples, SAMPLES_PER_POSITION))


def above_pauses(levels: Floats) -> Mask:
    speech_db, floor_db = speech_and_floor_db(levels)
    loud: Mask = levels > min(max(speech_db - _QUIET_BELOW_SPEECH_DB, floor_db + 3), speech_db - 6)
    return loud


def above_noise(levels: Floats) -> Mask:
    """Return where there is any sound, even of a voice far softer than the others."""
    speech_db, _ = speech_and_floor_db(levels)
    _, floor_db = speech_and_floor_db(levels[levels >= min(_SILENCE_DB, speech_db)])
    audible: Mask = levels > max(floor_db + _MOST_MARGIN_DB, speech_db - _INAUDIBLE_BELOW_SPEECH_DB)
    return audible | above_pauses(levels)


def speech_and_floor_db(levels: Floats) -> Floats:
    """Return the level of a window's speech, and that of its noise."""
    return np.sort(levels)[[len(levels) * 9 // 10, len(levels) // 20]]


def levels_db(samples: Floats, frame: int) -> Floats:
    """Return the level of each frame, without DC, rumble and mains hum. A last, short frame counts too."""
    return _decibels(_speech_powers(samples, frame))


def powers(frames: Floats) -> Floats:
    """Return the power of each of some consecutive frames, without DC, rumble and mains hum."""
    return _speech_powers(frames.reshape(-1), frames.shape[1])


def _decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + 1e-12), np.float32)


def _framed(samples: Floats, frame: int) -> list[Floats]:
    whole = len(samples) // frame
    parts = [samples[: whole * frame].reshape(whole, frame)]
    return [*parts, samples[None, -frame:]] if len(samples) % frame else parts


def _speech_powers(samples: Floats, frame: int, look_ahead: bool = True) -> Floats:
    """Return each frame's power above the rumble, after a comb filter for the mains wherever that lowers it.

    The comb cancels every harmonic of a hum, and doubles the power of all else, so it counts only under hum.
    """
    power = _high_passed_powers(samples, frame)
    combed = np.empty_like(samples)
    for lag in _MAINS_LAGS:
        if len(samples) >= 2 * lag:
            np.subtract(samples[lag:], samples[:-lag], out=combed[lag:])
            combed[:lag] = combed[lag : 2 * lag]
            without_hum = _high_passed_powers(combed, frame)
            np.minimum(power, without_hum, out=power)
            if look_ahead:  # the comb echoes a sound, or a splice, to one side only
                ahead = -(-lag // frame)
                np.minimum(power[:-ahead], without_hum[ahead:], out=power[:-ahead])
    return power


def _high_passed_powers(samples: Floats, frame: int) -> Floats:
    """Return each frame's power less that of its polynomial trend: a high-pass filter with no memory."""
    found = []
    for frames in _framed(samples, frame):
        # A product for each row, so that it does not depend on the others, and BLAS starts no threads.
        rows, basis = frames[:, None], _trend_basis(frames.shape[1])
        trend, whole = rows @ basis.T, _squares(rows)
        rest = whole - _squares(trend)
        if (drowned := rest < _RESOLVED * whole).any():
            rest[drowned] = _squares(rows[drowned] - trend[drowned] @ basis)
        found.append(rest / frames.shape[1])
    return np.concatenate(found, dtype=np.float32)


def _squares(rows: Floats) -> Floats:
    """Return the sum of squares of each row of (count, 1, width)."""
    return np.asarray((rows @ rows.swapaxes(1, 2))[:, 0, 0])


@cache
def _trend_basis(width: int) -> Floats:
    """Return the orthonormal (Gram) polynomials that span a frame's rumble, as (count, width)."""
    time = np.linspace(-1, 1, width)
    basis, before, norm = [np.full(width, width**-0.5)], np.zeros(width), 0.0
    for _ in range(int(math.pi * _RUMBLE_HZ * width / SAMPLE_RATE) - 1):
        following = time * basis[-1] - norm * before
        before, norm = basis[-1], math.sqrt(following @ following)
        basis.append(following / norm)
    return np.array(basis, np.float32)


def _above_the_noise(levels: Floats) -> Mask:
    edged = np.concatenate([levels[:1], levels, levels[-1:]])
    smooth, peak = (edged[:-2] + levels + edged[2:]) / 3, _nearby(np.maximum, levels)

    def threshold(floor: Floats) -> Floats:
        margin = np.clip(_MARGIN_SHARE * (peak - floor), _LEAST_MARGIN_DB, _MOST_MARGIN_DB)
        return np.asarray(np.maximum(floor + margin, _SILENCE_DB), np.float32)

    sounding = levels > threshold(_nearby(np.minimum, smooth))
    # Beside a muted or edited stretch, the room's own noise passes for sound. It has a floor of its own.
    inside = ~widen(~bridge(sounding, _BRIEF_PAUSE), _EDGE)
    room = _nearby(np.minimum, np.where(inside, smooth, 0))
    above: Mask = sounding & ((peak - room < _CLEAR_OF_ROOM_DB) | (levels > threshold(room)))
    return above


def _nearby(extreme: np.ufunc, values: Floats) -> Floats:
    """Return the least or the greatest value within the floor's reach of each, by doubling the width."""
    found = np.concatenate([values[:1].repeat(_FLOOR_REACH), values, values[-1:].repeat(_FLOOR_REACH)])
    width = 1
    while step := min(width, len(found) - len(values)):
        found, width = extreme(found[:-step], found[step:]), width + step
    return found
