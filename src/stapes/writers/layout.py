"""Dividing atoms into cues and lines, by finding the division that costs a reader least."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from stapes.writers import breaks
from stapes.writers.atoms import Atom, line_width
from stapes.writers.options import FormatOptions

LEAST_CUE_MS = 1000
"""A shorter cue is a flash, however little it says."""

# Costs, on the scale of those in `breaks`.
_CUE = 3.0
_CUE_BREAK, _LINE_BREAK = 1.5, 0.7  # times the cost of the place
_MISSED_BREAK = 2.5  # for running over a place that is better than a comma, times how much better
_UNEVEN_LINES = 20.0
_ORPHAN = 24.0
_FLASH = 16.0

_Lines = tuple[float, tuple[int, ...]]
"""A cost, and the atom after the end of each line."""


class CueLayout:
    """Breaks atoms into cues and lines by dynamic programming, as Knuth and Plass break paragraphs.

    Indexes count atoms, and a range leaves out its end.
    """

    def __init__(self, atoms: Sequence[Atom], limits: FormatOptions, indent: int = 0) -> None:
        """A speaker's name takes up `indent` characters of each cue's first line."""
        self._atoms, self._limits, self._indent = atoms, limits, indent
        self._offsets = [0, *accumulate(atom.spaced + len(atom.text) for atom in atoms)]
        self._known_lines: dict[tuple[int, int, int, int], _Lines] = {}

    def cues(self) -> list[list[Sequence[Atom]]]:
        """Return the lines of each cue."""
        atoms = self._atoms
        # For the text from each atom on: its least cost, and the lines of its first cue.
        best: list[_Lines] = [(0.0, ())] * (len(atoms) + 1)
        for start in reversed(range(len(atoms))):
            best[start] = min((cost + best[ends[-1]][0], ends) for cost, ends in self._cues_from(start))
        cues, start = [], 0
        while ends := best[start][1]:
            cues.append([atoms[first:last] for first, last in pairwise((start, *ends))])
            start = ends[-1]
        return cues

    def _cues_from(self, start: int) -> list[_Lines]:
        """Return every cue within the limits that begins there. One atom alone always counts as such."""
        atoms, limits, first = self._atoms, self._limits, self._atoms[start]
        width = line_width(limits, first.dense)
        found, missed, count, line_start = [], 0.0, 1, start
        for end in range(start + 1, len(atoms) + 1):
            if end > start + 1:
                atom = atoms[end - 1]
                if self._length(line_start, end) + (self._indent if count == 1 else 0) > width:
                    count, line_start = count + 1, end - 1
                if (
                    count > limits.max_line_count
                    or atom.dense != first.dense
                    or atom.end_ms - first.start_ms > 1000 * limits.max_cue_duration
                    or atom.start_ms - atoms[end - 2].end_ms > 1000 * limits.max_cue_pause
                ):
                    break
                missed += _MISSED_BREAK * max(0.0, breaks.CLAUSE - atom.break_cost)
            cost, ends = self._lines(start, end, count, width, self._indent)
            length = self._length(start, end) + self._indent
            cost -= _UNEVEN_LINES * (length / width) ** 2 / count  # what even lines cost
            found.append((cost + missed + self._cue_cost(start, end, width), ends))
        return found

    def _cue_cost(self, start: int, end: int, width: int) -> float:
        first, following = self._atoms[start], self._atoms[end] if end < len(self._atoms) else None
        after = following.break_cost if following else breaks.SENTENCE
        cost = _CUE + _CUE_BREAK * after
        if max(first.break_cost, after) > breaks.SENTENCE:  # a short sentence is no orphan
            cost += _ORPHAN * max(0.0, 1 - 2 * self._length(start, end) / width)
        if following:
            cost += _FLASH * max(0.0, 1 - (following.start_ms - first.start_ms) / LEAST_CUE_MS)
        return cost

    def _lines(self, start: int, end: int, count: int, width: int, indent: int = 0) -> _Lines:
        """Return the best way to set these atoms in `count` lines. Squaring favours equal lengths."""
        if count == 1:
            length = self._length(start, end) + indent
            fits = length <= width or end == start + 1
            return _UNEVEN_LINES * (length / width) ** 2 if fits else math.inf, (end,)
        if (start, end, count, indent) not in self._known_lines:
            best: _Lines = (math.inf, ())
            for middle in range(start + 1, end - count + 2):
                cost, _ = self._lines(start, middle, 1, width, indent)
                if cost == math.inf:
                    break
                rest, ends = self._lines(middle, end, count - 1, width)
                cost += rest + _LINE_BREAK * self._atoms[middle].break_cost
                if cost < best[0]:
                    best = (cost, (middle, *ends))
            self._known_lines[start, end, count, indent] = best
        return self._known_lines[start, end, count, indent]

    def _length(self, start: int, end: int) -> int:
        return self._offsets[end] - self._offsets[start] - self._atoms[start].spaced
