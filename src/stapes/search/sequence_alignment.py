"""Monotonic alignment of two long texts in near linear time: seed, chain and extend, as in minimap2.

Shared runs of letters give a rough path. Dynamic programming in a band around it then finds the best one,
on which a passage of either text can be skipped at a fixed cost, whatever its length.
"""

from bisect import bisect_left
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]
_Scores = NDArray[np.int32]

_SEED, _SEED_STEP = 8, 2  # a seed's letters fill one 64-bit number
_REPEATS = 8  # a seed that recurs is paired with this many on each side of the one of its own rank
_BAND = 160  # letters around the rough path, in each text
# Unrelated texts lose score on average, and texts with over half of their letters in common gain.
_MATCH, _EDIT = 4, 3
# The cost of each end of a skip. A line is sooner skipped whole than pieced together from two places.
_LINE_EDGE, _WORD_EDGE, _WITHIN_WORD = 8, 24, 32
_IMPOSSIBLE = -(1 << 30)
_BLOCK_CELLS = 1 << 20


def pair_letters(written: bytes, spoken: bytes, word_edges: Indexes, line_edges: Indexes) -> Indexes:
    """Return for each written letter the index of the spoken one that stands for it, or -1.

    The edges are the offsets in `written` at which its words and its lines begin.
    """
    skip = np.full(len(written) + 1, _WITHIN_WORD)
    skip[word_edges], skip[line_edges], skip[[0, -1]] = _WORD_EDGE, _LINE_EDGE, 0
    rough, rows = _rough_path(written, spoken), np.arange(len(written) + 1)
    firsts = np.maximum(rough[np.maximum(rows - _BAND, 0)] - _BAND, 0)
    stops = np.minimum(rough[np.minimum(rows + _BAND, len(written))] + _BAND, len(spoken)) + 1
    return _Band(written, spoken, skip.tolist(), firsts.tolist(), stops.tolist()).best_path()


def _rough_path(written: bytes, spoken: bytes) -> Indexes:
    """Return an offset in `spoken` for each in `written`, along the longest chain of shared seeds."""
    tails: list[int] = []
    ends: list[int] = []  # of the best chain of each length: its last seed's place in `spoken`, and number
    ours, theirs = _seed_pairs(written, spoken)
    links = np.empty(len(ours), np.int64)
    for number, place in enumerate(map(int, theirs)):  # the longest increasing subsequence
        length = bisect_left(tails, place)
        if length == len(tails) or place < tails[length]:
            links[number] = ends[length - 1] if length else -1
            tails[length : length + 1], ends[length : length + 1] = [place], [number]
    chain = ends[-1:]
    while chain and links[chain[-1]] >= 0:
        chain.append(int(links[chain[-1]]))
    chain.reverse()
    points = np.r_[0, ours[chain] + 1, len(written)], np.r_[0, theirs[chain] + 1, len(spoken)]
    return np.interp(np.arange(len(written) + 1), *points).astype(np.int64)


def _seed_pairs(written: bytes, spoken: bytes) -> tuple[Indexes, Indexes]:
    """Return the places of shared seeds, rising in `written`, and for each such place falling in `spoken`."""
    ours, theirs = (
        np.ndarray(max(0, len(text) - _SEED + 1), np.uint64, text, strides=1) for text in (written, spoken)
    )
    our_order, their_order = np.argsort(ours, kind="stable"), np.argsort(theirs, kind="stable")
    ours, theirs = ours[our_order], theirs[their_order]
    our_first, our_stop = np.searchsorted(ours, ours), np.searchsorted(ours, ours, "right")
    first, stop = np.searchsorted(theirs, ours), np.searchsorted(theirs, ours, "right")
    middle = first + (np.arange(len(ours)) - our_first) * (stop - first) // (our_stop - our_first)
    first, stop = np.maximum(first, middle - _REPEATS), np.minimum(stop, middle + _REPEATS + 1)
    taken = np.argsort(our_order)[::_SEED_STEP]
    counts = (stop - first)[taken]
    falling = np.repeat(first[taken] + np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    return np.repeat(our_order[taken], counts), their_order[falling]


class _Band:
    """Gotoh's alignment within a band. Row i and column j score the first i and j letters of the texts."""

    def __init__(
        self, written: bytes, spoken: bytes, skip: list[int], firsts: list[int], stops: list[int]
    ) -> None:
        self._written, self._spoken, self._skip = written, spoken, skip
        self._firsts, self._stops = firsts, stops
        letters = np.frombuffer(b"\0" + spoken, np.uint8)
        self._gains = cache(lambda letter: np.where(letters == letter, _MATCH, -_EDIT).astype(np.int8))
        self._ramp = _EDIT * np.arange(len(letters), dtype=np.int32)

    def best_path(self) -> Indexes:
        """Trace the best path back. Only each block's first row is kept, and the rest is worked out twice."""
        widths = np.subtract(self._stops, self._firsts)
        blocks = np.cumsum(widths) // max(_BLOCK_CELLS, 16 * widths.max())
        edges = sorted({0, *np.flatnonzero(np.diff(blocks)).tolist(), len(self._written)})
        kept = [(np.zeros(widths[0], np.int32), np.full(widths[0], _IMPOSSIBLE, np.int32))]
        for top, bottom in pairwise(edges[:-1]):
            rows, skipping = self._rows(top, bottom, *kept[-1])
            kept.append((rows[-1], skipping))
        pairs, column = np.full(len(self._written), -1), len(self._spoken)
        sought: int | None = None  # while written letters are skipped: the score at which that began
        for top, bottom in reversed([*pairwise(edges)]):
            rows, _ = self._rows(top, bottom, *kept.pop())
            for row in range(bottom, top, -1):
                scores = rows[row - top]
                if sought is None or self._score(scores, row, column) - self._skip[row] == sought:
                    column, paired, sought = self._step_back(row, column, scores, rows[row - top - 1])
                    pairs[row - 1] = column if paired else -1
        return pairs

    def _rows(
        self, top: int, bottom: int, scores: _Scores, skipping: _Scores
    ) -> tuple[list[_Scores], _Scores]:
        """Return the rows from `top` to `bottom`, and the last one's scores within a skip of written text."""
        rows, origin = [scores], self._firsts[top]
        # The row above, with a column before the first.
        above, within = np.full((2, self._stops[bottom] - origin + 1), _IMPOSSIBLE, np.int32)
        above[1 : len(scores) + 1], within[: len(scores)] = scores, skipping
        for row in range(top + 1, bottom + 1):
            first, stop = self._firsts[row] - origin, self._stops[row] - origin
            straight, skipping, ramp = (
                above[first + 1 : stop + 1],
                within[first:stop],
                self._ramp[: stop - first],
            )
            scores = above[first:stop] + self._gains(self._written[row - 1])[origin + first : origin + stop]
            np.maximum(skipping, straight - self._skip[row - 1], out=skipping)
            np.maximum(scores, np.maximum(straight - _EDIT, skipping - self._skip[row]), out=scores)
            skipped = np.maximum.accumulate(scores) - 2 * self._skip[row]
            scores = np.maximum(np.maximum.accumulate(scores + ramp) - ramp, skipped)
            above[first], straight[:] = _IMPOSSIBLE, scores
            rows.append(scores)
        return rows, skipping.copy()

    def _step_back(
        self, row: int, column: int, scores: _Scores, above: _Scores
    ) -> tuple[int, bool, int | None]:
        """Return the column at which the path leaves the row above, whether by a pair, and a skip's score."""
        first, skip = self._firsts[row], self._skip[row]
        while True:
            score = self._score(scores, row, column)
            gain = _MATCH if column and self._written[row - 1] == self._spoken[column - 1] else -_EDIT
            if score == self._score(above, row - 1, column - 1) + gain:
                return column - 1, True, None
            if score == self._score(above, row - 1, column) - _EDIT:
                return column, False, None
            if column > first and scores[best := int(scores[: column - first].argmax())] - 2 * skip == score:
                column = first + best
            elif score == self._score(scores, row, column - 1) - _EDIT:
                column -= 1
            else:
                return column, False, score + skip

    def _score(self, scores: _Scores, row: int, column: int) -> int:
        at = column - self._firsts[row]
        return int(scores[at]) if 0 <= at < len(scores) else _IMPOSSIBLE
