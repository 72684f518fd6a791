"""Cuts speech into chunks of one voice, or of one pair of voices at once, so that no frame is embedded twice.

Each window numbers its speakers in its own way. Two frames have the same speaker if the windows that hear
both give them the same number.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stapes.diarization.pyannet import FRAME_SAMPLES, POWERSET
from stapes.diarization.segmentation import FRAME_S, OVERLAPS, Stride
from stapes.ops import Floats, Indices

# Splitting one voice costs little and joining two costs much, so a bare majority of the votes is too few.
_AGREEMENT = 0.7
_TARGET_FRAMES = round(3 / FRAME_S)
# The windows often miss a change of speaker at a pause, so a chunk ends there once it is worth embedding.
_PAUSE_FRAMES, _ENOUGH_FRAMES = 3, round(0.5 / FRAME_S)
_SHORTEST_FRAMES = round(0.2 / FRAME_S)
_CLASSES = {count: np.flatnonzero(POWERSET.sum(axis=1) == count) for count in (1, 2)}


class Chunk(NamedTuple):
    frames: Indices
    """In order, and perhaps with gaps."""
    samples: Floats


@dataclass
class _Track:
    """One voice, or one pair of voices at once, for as long as some window follows it."""

    votes: Floats = field(default_factory=lambda: np.zeros((OVERLAPS, len(POWERSET)), np.float32))
    """For each of the current windows, how much of the track it puts in each class."""
    frames: Indices = field(default_factory=lambda: np.empty(0, np.int32))
    samples: Floats = field(default_factory=lambda: np.empty(0, np.float32))

    def agreement(self, votes: Floats) -> float:
        possible = float(self.votes.sum(axis=1) @ votes.sum(axis=1))
        return float((self.votes * votes).sum()) / possible if possible else 0

    def add(self, first: int, samples: Floats, votes: Floats) -> Iterator[Chunk]:
        if len(self.frames) >= _ENOUGH_FRAMES and first - self.frames[-1] > _PAUSE_FRAMES:
            yield from self.take(len(self.frames))
        self.votes += votes
        frames = first + np.arange(len(samples) // FRAME_SAMPLES, dtype=np.int32)
        self.frames, self.samples = np.append(self.frames, frames), np.append(self.samples, samples)
        while len(self.frames) >= 1.5 * _TARGET_FRAMES:
            yield from self.take(_TARGET_FRAMES)

    def take(self, count: int) -> Iterator[Chunk]:
        frames, self.frames = np.split(self.frames, [count])
        samples, self.samples = np.split(self.samples, [count * FRAME_SAMPLES])
        if count >= _SHORTEST_FRAMES:
            yield Chunk(frames, samples)


class Chunker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._first = 0

    def feed(self, stride: Stride) -> Iterator[Chunk]:
        for track in self._tracks:
            track.votes = np.pad(track.votes[1:], ((0, 1), (0, 0)))
            if not track.votes.any():
                yield from track.take(len(track.frames))
        self._tracks = [track for track in self._tracks if track.votes.any()]

        counts, weights = stride.counts, stride.probabilities.sum(axis=2)
        classes = np.zeros(weights.shape, int)
        for count, choices in _CLASSES.items():
            likeliest = choices[stride.probabilities[..., choices].argmax(axis=2)]
            classes = np.where(counts == count, likeliest, classes)
        changes = np.flatnonzero(np.diff(classes).any(axis=0)) + 1
        for begin, end in pairwise([0, *changes.tolist(), len(counts)]):
            if counts[begin]:
                votes = np.zeros((OVERLAPS, len(POWERSET)), np.float32)
                votes[np.arange(OVERLAPS), classes[:, begin]] = weights[:, begin:end].sum(axis=1)
                samples = stride.samples[begin * FRAME_SAMPLES : end * FRAME_SAMPLES]
                yield from self._track_of(votes).add(self._first + begin, samples, votes)
        self._first += len(counts)

    def finish(self) -> Iterator[Chunk]:
        for track in self._tracks:
            yield from track.take(len(track.frames))

    def _track_of(self, votes: Floats) -> _Track:
        agreements = [track.agreement(votes) for track in self._tracks]
        if max(agreements, default=0) < _AGREEMENT:
            self._tracks.append(_Track())
            return self._tracks[-1]
        return self._tracks[int(np.argmax(agreements))]
