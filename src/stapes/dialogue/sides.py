"""Tells the two sides of a call from one voice in stereo, by the difference in level between the channels."""

from itertools import combinations

import numpy as np

from stapes.audio.chunks import Samples
from stapes.dialogue.spectra import neighbours
from stapes.vad.energy import levels_db

_FRAME = 640  # 40 ms
_ECHO_FRAMES, _LEAD_FRAMES = 12, 3  # a microphone hears a voice for so long after another, or before it
_ABOVE_NOISE_DB, _LOUD_RANGE_DB, _SILENCE_DB = 10.0, 25.0, -70.0
_LEAST_FRAMES, _LEAST_SHARE = 12, 0.05  # of a channel's sound, in which it must lead
_SWING_DB = 14.0  # more than a speaker causes by moving before a stereo microphone


class SideDetector:
    """One voice keeps one balance between two channels, whatever their gains. Two swing it both ways."""

    def __init__(self) -> None:
        self._levels: list[Samples] = []

    def feed(self, block: Samples) -> None:
        """Take a block of (channels, n)."""
        self._levels.append(np.stack([levels_db(channel, _FRAME) for channel in block]))

    def found(self) -> bool:
        """Return whether any two channels hold different speakers."""
        return bool(self._levels) and any(
            _lead_db(one, other) + _lead_db(other, one) > _SWING_DB
            for one, other in combinations(np.hstack(self._levels), 2)
        )


def _lead_db(levels: Samples, other: Samples) -> float:
    """Return by how much a channel outdoes the other, in those of its loud frames where it does so most."""
    floor, peak = np.sort(levels)[[len(levels) // 20, -min(len(levels), _LEAST_FRAMES)]]
    loud = levels > max(floor + _ABOVE_NOISE_DB, peak - _LOUD_RANGE_DB, _SILENCE_DB)
    leads = np.sort((levels - neighbours(other, _ECHO_FRAMES, _LEAD_FRAMES).max(axis=1))[loud])
    count = max(_LEAST_FRAMES, int(_LEAST_SHARE * len(leads)))
    return float(leads[-count]) if len(leads) >= count else -np.inf
