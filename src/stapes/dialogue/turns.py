"""Merges several speakers' segments into turns, in the order in which they were said."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from stapes.model.tokenizer import Vocabulary
from stapes.pipeline.excerpts import excerpt
from stapes.results import Segment
from stapes.util.sentences import ends_sentence

# A speaker gives way only at a pause or between sentences. Words that alternate could not be read.
_PAUSE_S = 0.3


class _Clause(NamedTuple):
    """A run of a segment's words that no other speaker's may interrupt."""

    start_s: float
    segment: int
    first: int
    end: int


class TurnMerger:
    """Holds segments, which must have words, until nothing can come before them or into them any more."""

    def __init__(self, tokenizer: Vocabulary, start_s: float) -> None:
        self._tokenizer = tokenizer
        self._held: list[Segment] = []
        self.done_s = start_s
        """Everything before this time has been returned, and no segment runs across it."""

    def add(self, segments: Sequence[Segment]) -> None:
        """Take the segments of one window."""
        self._held += segments

    def take(self, known_s: float = math.inf) -> list[Segment]:
        """Return what is ready, given that every segment that starts before `known_s` has been added."""
        self._held.sort(key=lambda segment: segment.start)
        ends = accumulate((segment.end for segment in self._held), max, initial=self.done_s)
        starts = [*(segment.start for segment in self._held), math.inf]
        pauses = [
            (count, end_s, min(start_s, known_s))
            for count, (end_s, start_s) in enumerate(zip(ends, starts, strict=True))
            if min(start_s, known_s) - end_s >= _PAUSE_S
        ]
        # Only up to where everyone is silent: an interrupted run continues from there.
        if not pauses:
            return []
        count, from_s, to_s = pauses[-1]
        ready, self._held = self._held[:count], self._held[count:]
        self.done_s = from_s if math.isinf(to_s) else max((from_s + to_s) / 2, to_s - _PAUSE_S)
        clauses = sorted(
            clause for number, segment in enumerate(ready) for clause in _clauses(number, segment)
        )
        runs = (list(run) for _, run in groupby(clauses, key=lambda clause: clause.segment))
        return [self._slice(ready[run[0].segment], run[0].first, run[-1].end) for run in runs]

    def _slice(self, segment: Segment, first: int, end: int) -> Segment:
        """Return the segment that holds only the words from `first` to `end`, with their tokens."""
        edges = [0, *accumulate(len(word.word) for word in segment.words or ())]
        return excerpt(segment, edges[first], edges[end], self._tokenizer)


def _clauses(number: int, segment: Segment) -> Iterator[_Clause]:
    words = segment.words or ()
    cuts = [
        index
        for index, (before, after) in enumerate(pairwise(words), 1)
        if after.start - before.end >= _PAUSE_S or ends_sentence(before.word, after.word, segment.language)
    ]
    start_s = segment.start
    for first, end in pairwise([0, *cuts, len(words)]):
        start_s = max(start_s, words[first].start) if first else start_s
        yield _Clause(start_s, number, first, end)
