"""Knowing a recording again after it was encoded anew, as a hash of its bytes cannot.

A sketch is its length, and Haitsma and Kalker's audio fingerprint of 6 s near its middle: whether the slope
of the spectrum between two bands rises or falls, five times a second. `benchmarks/tuning_traps.py` measures
how often it errs.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes.audio import open_audio
from stapes.checkpoints.training_record import SoundSketch
from stapes.ops import Floats
from stapes.units import SAMPLE_RATE
from stapes.util.notices import muted

# Records hold sketches, so these are part of their format.
_FRAME, _HOP = 1024, 800  # samples
_FRAMES_A_SECOND = SAMPLE_RATE // _HOP
_BAND_EDGES = np.round(np.geomspace(300, 3000, 18) * _FRAME / SAMPLE_RATE).astype(
    int
)  # a telephone keeps these
_SMOOTHING, _STRIDE, _READINGS = 8, 4, 31  # frames in a reading, frames between two, and readings
_BYTES = (_READINGS - 1) * (len(_BAND_EDGES) - 2) // 8

_FLOOR_DB, _CLEAR_DB = 40.0, 1.5  # below the loudest band, and of change: a codec may flip any other bit
_LEAST_BITS = 48
_MOST_WRONG = 0.1
_LENGTH_SLACK_S = 0.4  # codecs pad both ends
_SHIFTS = range(-3, 4)  # frames


def band_energies(audio: Path) -> Floats:
    """Return (frames, bands) for a whole recording. Raises AudioError."""
    window, rest, parts = np.hanning(_FRAME).astype(np.float32), np.zeros(0, np.float32), []
    with muted(), open_audio(audio) as recording:  # its faults are told when it is used
        for block in recording.blocks():
            if len(rest := np.concatenate([rest, block])) >= _FRAME:
                frames = sliding_window_view(rest, _FRAME)[::_HOP]
                power = np.abs(np.fft.rfft(frames * window)[:, : _BAND_EDGES[-1]]) ** 2
                parts.append(np.add.reduceat(power, _BAND_EDGES[:-1], axis=1))
                rest = rest[len(frames) * _HOP :]
    return np.concatenate([np.zeros((0, len(_BAND_EDGES) - 1), np.float32), *parts])


def sketch(energies: Floats) -> SoundSketch | None:
    """Return a recording's sketch, unless it has too little sound to be told from others."""
    step, span = 3 * _FRAMES_A_SECOND, _READINGS * _STRIDE
    starts = range(0, max(1, len(energies) - span + 1), step)
    central = starts[max(0, len(starts) // 2 - 4) :][:9]  # episodes of a series share their two ends
    changes = {start: _changes(energies, start) for start in central}
    start = max(changes, key=lambda one: np.count_nonzero(changes[one][1]))
    if np.count_nonzero(changes[start][1]) < _LEAST_BITS:
        return None
    bits = base64.b64encode(np.packbits(changes[start]).tobytes()).decode()
    return SoundSketch(len(energies) / _FRAMES_A_SECOND, start / _FRAMES_A_SECOND, bits)


class SketchIndex:
    """Sketches in order of length, so that a recording is compared only with those as long as itself."""

    def __init__(self, sketches: Mapping[str, SoundSketch]) -> None:
        known = []
        for name, one in sketches.items():
            with suppress(ValueError):  # a damaged sketch matches nothing
                bits = np.frombuffer(base64.b64decode(one.bits), np.uint8).reshape(2, _BYTES)
                known.append((one.length_s, name, round(one.start_s * _FRAMES_A_SECOND), bits))
        known.sort(key=lambda one: one[:2])
        self._lengths_s, self._names, self._starts, self._bits = (
            np.array([one[column] for one in known]) for column in range(4)
        )

    def wrong_shares(self, energies: Floats) -> dict[str, float]:
        """Return, for each sketch of about this length, the least share of its clear bits that differ."""
        length_s, shares = len(energies) / _FRAMES_A_SECOND, dict[str, float]()
        near = np.arange(
            *self._lengths_s.searchsorted([length_s - _LENGTH_SLACK_S, length_s + _LENGTH_SLACK_S])
        )
        for start in np.unique(self._starts[near]):
            group = near[self._starts[near] == start]
            signs, clear = self._bits[group, 0], self._bits[group, 1]
            tries = np.array([np.packbits(_changes(energies, start + shift)[0]) for shift in _SHIFTS])
            wrong = np.bitwise_count((tries[:, None] ^ signs) & clear).sum(axis=2).min(axis=0)
            counts = np.bitwise_count(clear).sum(axis=1)
            shares.update(zip(self._names[group].tolist(), (wrong / counts.clip(1)).tolist(), strict=True))
        return shares

    def matches(self, energies: Floats) -> list[str]:
        return [name for name, share in self.wrong_shares(energies).items() if share <= _MOST_WRONG]


def _changes(energies: Floats, start: int) -> NDArray[np.bool_]:
    """Return (2, bits): the sign of each change from frame `start` on, and whether it is clear."""
    frames = np.arange(start, start + (_READINGS - 1) * _STRIDE + _SMOOTHING)
    inside = (frames >= 0) & (frames < len(energies))
    excerpt = np.zeros((len(frames), energies.shape[1]))
    excerpt[inside] = energies[frames[inside]]
    readings = sliding_window_view(excerpt, _SMOOTHING, axis=0)[::_STRIDE] @ np.hanning(_SMOOTHING + 2)[1:-1]
    levels = 10 * np.log10(readings + 1e-12)
    change = np.diff(np.diff(levels, axis=1), axis=0)
    is_heard = sliding_window_view(levels > levels.max() - _FLOOR_DB, (2, 2)).all(axis=(2, 3))
    return np.stack([change > 0, is_heard & (np.abs(change) > _CLEAR_DB)]).reshape(2, -1)
