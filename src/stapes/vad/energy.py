"""A detector of speech by its energy above the recording's own noise floor."""

import math

import numpy as np

from stapes.ops import Floats
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.vad.masks import Mask, bridge, widen
from stapes.vad.regions import Detector

FRAME = SAMPLE_RATE * 30 // 1000
_FLOOR_REACH = 167  # 5 s either way: nobody talks for ten without a gap
_SILENCE_DB = -90.0  # about the last bit of 16
_QUIET_BELOW_SPEECH_DB = 25
_CLEAR_OF_ROOM_DB = 30
_BRIEF_PAUSE, _EDGE = 33, 2  # frames
# The threshold lies a share of the way from the floor to the peaks, within these margins.
_MARGIN_SHARE, _LEAST_MARGIN_DB, _MOST_MARGIN_DB = 0.25, 3.0, 9.0


class EnergyDetector(Detector):
    def __init__(self, first_sample: int, fixed_rms: float | None = None) -> None:
        super().__init__(first_sample, FRAME, 2 * _FLOOR_REACH + _BRIEF_PAUSE + _EDGE + 2)
        self._fixed_db = None if fixed_rms is None else 20 * math.log10(max(fixed_rms, 1e-10))

    def score(self, samples: Floats) -> Floats:
        return levels_db(samples, FRAME)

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
    levels = levels_db(samples, SAMPLES_PER_POSITION)
    speech_db, floor_db = np.sort(levels)[[len(levels) * 9 // 10, len(levels) // 20]]
    loud: Mask = levels > min(max(speech_db - _QUIET_BELOW_SPEECH_DB, floor_db + 3), speech_db - 6)
    return loud


def levels_db(samples: Floats, frame: int) -> Floats:
    """Return the level of each frame, without its DC offset. A last, short frame counts too."""
    whole = len(samples) // frame
    parts = [samples[: whole * frame].reshape(whole, frame)]
    if len(samples) % frame:
        parts.append(samples[None, -frame:])
    power = np.concatenate([powers(part) for part in parts])
    return np.asarray(10 * np.log10(power + 1e-12), np.float32)


def powers(frames: Floats) -> Floats:
    """Return each row's variance, in fewer passes than NumPy's own."""
    width = np.float32(frames.shape[1])
    centred = frames - (np.einsum("ij->i", frames) / width)[:, None]
    return np.asarray(np.einsum("ij,ij->i", centred, centred) / width, np.float32)


def _above_the_noise(levels: Floats) -> Mask:
    smooth, peak = _around(levels, 1).mean(axis=1), _around(levels, _FLOOR_REACH).max(axis=1)

    def threshold(floor: Floats) -> Floats:
        margin = np.clip(_MARGIN_SHARE * (peak - floor), _LEAST_MARGIN_DB, _MOST_MARGIN_DB)
        return np.asarray(np.maximum(floor + margin, _SILENCE_DB), np.float32)

    sounding = levels > threshold(_around(smooth, _FLOOR_REACH).min(axis=1))
    # Beside a muted or edited stretch, the room's own noise passes for sound. It has a floor of its own.
    inside = ~widen(~bridge(sounding, _BRIEF_PAUSE), _EDGE)
    room = _around(np.where(inside, smooth, 0), _FLOOR_REACH).min(axis=1)
    above: Mask = sounding & ((peak - room < _CLEAR_OF_ROOM_DB) | (levels > threshold(room)))
    return above


def _around(values: Floats, reach: int) -> Floats:
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)
