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
_ROUNDING = 1e-6

_Lines = tuple[float, tuple[int, ...]]
"""A cost, and the atom after the end of each line."""


class CueLayout:
    """Breaks atoms into cues and lines by dynamic programming, as Knuth and Plass break paragraphs.

    Indexes count atoms, and a range leaves out its end.
    """

    def __init__(
        self, atoms: Sequence[Atom], limits: FormatOptions, indents: tuple[int, int] = (0, 0)
    ) -> None:
        """A speaker's name takes up `indents` characters of the first cue, and of each later one."""
        self._atoms, self._limits, self._indents = atoms, limits, indents
        # A range has `_stops[end] - _begins[start]` characters.
        self._stops = [0, *accumulate(atom.spaced + len(atom.text) for atom in atoms)]
        self._begins = [stop + atom.spaced for stop, atom in zip(self._stops, atoms, strict=False)]
        self._costs = [*(atom.break_cost for atom in atoms), breaks.SENTENCE]
        self._known_lines: dict[tuple[int, int, int, int], _Lines] = {}

    def cues(self) -> list[list[Sequence[Atom]]]:
        """Return the lines of each cue."""
        atoms, pause_ms = self._atoms, 1000 * self._limits.max_cue_pause
        # For the text from each atom on: its least cost, and the lines of its first cue.
        best: list[_Lines] = [(0.0, ())] * (len(atoms) + 1)
        stop = len(atoms)  # no cue runs across a silence, or into another script
        for start in reversed(range(len(atoms))):
            best[start] = self._best_from(start, stop, best)
            before, atom = atoms[start - 1], atoms[start]
            if before.dense != atom.dense or atom.start_ms - before.end_ms > pause_ms:
                stop = start
        cues, start = [], 0
        while ends := best[start][1]:
            cues.append([atoms[first:last] for first, last in pairwise((start, *ends))])
            start = ends[-1]
        return cues

    def _best_from(self, start: int, stop: int, best: Sequence[_Lines]) -> _Lines:
        """Return the best first cue, by branch and bound: setting its lines is most of the work."""
        width, indent = line_width(self._limits, self._atoms[start].dense), self._indents[start > 0]
        found: _Lines = (math.inf, ())
        for bound, end, count, cost in sorted(self._cues_from(start, stop, width, indent, best)):
            if bound > found[0] + _ROUNDING:
                break
            lines, ends = self._lines(start, end, count, width, indent)
            length = self._stops[end] - self._begins[start] + indent
            lines -= _UNEVEN_LINES * (length / width) ** 2 / count  # what even lines cost
            found = min(found, (round(cost + lines, 9), ends))
        return found

    def _cues_from(
        self, start: int, stop: int, width: int, indent: int, best: Sequence[_Lines]
    ) -> list[tuple[float, int, int, float]]:
        """Return every cue within the limits that begins there. One atom alone always counts as such.

        Each is a lower bound on its cost, its end, its number of lines, and its cost but for those lines.
        """
        atoms, stops, costs, limits = self._atoms, self._stops, self._costs, self._limits
        begin, start_ms = self._begins[start], atoms[start].start_ms
        latest_ms = start_ms + 1000 * limits.max_cue_duration
        longest = (limits.max_reading_speed or math.inf) * limits.max_cue_duration - indent
        found, missed, cheapest, count, line_stop = [], 0.0, math.inf, 1, begin + width - indent
        for end in range(start + 1, stop + 1):
            length = stops[end] - begin
            if end > start + 1:
                if stops[end] > line_stop:
                    count, line_stop = count + 1, self._begins[end - 1] + width
                if count > limits.max_line_count or atoms[end - 1].end_ms > latest_ms or length > longest:
                    break
                if (inner := costs[end - 1]) < breaks.CLAUSE:
                    missed += _MISSED_BREAK * (breaks.CLAUSE - inner)
                if inner < cheapest:
                    cheapest = inner
            cost = best[end][0] + missed + _CUE + _CUE_BREAK * costs[end]
            # A short sentence is no orphan.
            if 2 * length < width and (costs[start] > breaks.SENTENCE or costs[end] > breaks.SENTENCE):
                cost += _ORPHAN * (1 - 2 * length / width)
            if end < len(atoms) and (shown_ms := atoms[end].start_ms - start_ms) < LEAST_CUE_MS:
                cost += _FLASH * (1 - shown_ms / LEAST_CUE_MS)
            bound = cost
            if count > 1:  # at best the lines are even, and each break is the cheapest and saves a space
                saved = 2 * _UNEVEN_LINES * (length + indent) / (width * width * count)
                bound += (count - 1) * (_LINE_BREAK * cheapest - saved)
            found.append((bound, end, count, cost))
        return found

    def _lines(self, start: int, end: int, count: int, width: int, indent: int = 0) -> _Lines:
        """Return the best way to set these atoms in `count` lines. Squaring favours equal lengths."""
        stops, begins = self._stops, self._begins
        if count == 1:
            length = stops[end] - begins[start] + indent
            fits = length <= width or end == start + 1
            return _UNEVEN_LINES * (length / width) ** 2 if fits else math.inf, (end,)
        if (start, end, count, indent) not in self._known_lines:
            best: _Lines = (math.inf, ())
            for middle in range(start + 1, end - count + 2):
                if (length := stops[middle] - begins[start] + indent) > width and middle > start + 1:
                    break
                if count == 2 and stops[end] - begins[middle] > width and middle < end - 1:
                    continue
                rest, ends = self._lines(middle, end, count - 1, width)
                cost = _UNEVEN_LINES * (length / width) ** 2 + (rest + _LINE_BREAK * self._costs[middle])
                if cost < best[0]:
                    best = (cost, (middle, *ends))
            self._known_lines[start, end, count, indent] = best
        return self._known_lines[start, end, count, indent]
