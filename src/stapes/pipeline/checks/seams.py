"""Seam repair: joining the texts of windows that overlap, as chunked long-form decoding does.

A model takes the end of its window for the end of a sentence: it adds a full stop, and sometimes words. The
next window has heard both sides of the cut, so its reading stands from the last word on which the two agree.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from stapes.model.tokenizer import Vocabulary
from stapes.pipeline.excerpts import excerpt
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.units import SAMPLE_RATE, SECONDS_PER_POSITION
from stapes.util.scripts import is_unspaced
from stapes.util.spelling import are_alike

_MOST_INVENTED = 4  # words at a window's end
_SLACK_S = 0.3  # how far off a word's time may be
_LEAST_SCORE = 0.3  # one equal word is not enough, if it lies two words from its place


class Overlaps(NamedTuple):
    """What a window shares with its neighbours, on the recording's clock."""

    cut_s: float | None = None
    """Where the window before it ends, if that is inside this one."""
    sound_end_s: float = 0.0
    """Where the last sound before that ends."""
    next_start_s: float = math.inf
    """Where the window after it begins, if that is inside this one."""

    @classmethod
    def of(cls, window: Window) -> "Overlaps":
        next_s = window.clock(window.duration_s - window.trail / SAMPLE_RATE) if window.trail else math.inf
        if not window.lead:
            return cls(next_start_s=next_s)
        sound_end = np.flatnonzero(window.loud[: window.lead_positions]).max(initial=0)
        cut_s = window.clock((window.lead - 1) / SAMPLE_RATE)
        return cls(cut_s, window.clock(int(sound_end) * SECONDS_PER_POSITION), next_s)


class _Unit(NamedTuple):
    """A word, or a character of a script without spaces, within some segments."""

    letters: str
    segment: int
    begin: int
    letters_end: int
    end: int
    """Its characters in the segment's text: from its space to its last letter, and to its last mark."""
    start_s: float
    end_s: float
    """Those of its word, or else of its segment."""


class SeamRepair:
    """Takes the segments of each window in turn. Those that begin in an overlap must have their words."""

    def __init__(self, tokenizer: Vocabulary, keep_words: bool) -> None:
        self._tokenizer, self._keep_words = tokenizer, keep_words
        self._held: list[Segment] = []
        self.held_from_s = math.inf
        """What is held back, and what the next window adds, begins no sooner."""

    def add(self, segments: list[Segment], overlaps: Overlaps) -> list[Segment]:
        """Return the segments that the next window cannot change."""
        if overlaps.cut_s is not None and self._held and segments:
            segments = self._join(self._held, segments, overlaps.cut_s, overlaps.sound_end_s)
        else:
            segments = self._held + segments
        final = sum(one.end <= overlaps.next_start_s for one in segments)
        self._held = segments[final:]
        self.held_from_s = min([overlaps.next_start_s, *(one.start for one in self._held)])
        return [one if self._keep_words else replace(one, words=None) for one in segments[:final]]

    def _join(
        self, earlier: list[Segment], later: list[Segment], cut_s: float, sound_end_s: float
    ) -> list[Segment]:
        tail, head = _units(earlier), _units(later)
        shared = sum(unit.start_s + unit.end_s < 2 * cut_s for unit in head[: _first_after(head, cut_s)])
        if not tail or not shared:
            return earlier + later
        last, repeated = len(tail) - 1, shared - 1
        reaches_cut = head[repeated].end_s >= sound_end_s - _SLACK_S
        agreed = _last_agreement(tail, head, shared)
        if agreed and (reaches_cut or agreed[0] == last):
            last, repeated = agreed
        kept, echo = tail[last], head[repeated]
        marks = earlier[kept.segment].text[kept.letters_end : kept.end]
        if repeated + 1 < len(head) and (reaches_cut or agreed == (last, repeated)):
            marks = later[echo.segment].text[echo.letters_end : echo.end]
        ending = excerpt(earlier[kept.segment], 0, kept.letters_end, self._tokenizer, marks)
        following = later[echo.segment + 1 :]
        if (whole := later[echo.segment]).text[echo.end :].strip():
            following.insert(0, excerpt(whole, echo.end, len(whole.text), self._tokenizer))
        if following and not ending.words:
            ending = replace(ending, end=max(ending.start, min(ending.end, following[0].start)))
        return [*earlier[: kept.segment], ending, *(_not_before(one, ending.end) for one in following)]


def _first_after(units: Sequence[_Unit], time_s: float) -> int:
    return next((index for index, unit in enumerate(units) if unit.start_s >= time_s), len(units))


def _last_agreement(tail: Sequence[_Unit], head: Sequence[_Unit], shared: int) -> tuple[int, int] | None:
    """Return the indices at which the best run of equal words ends, in the earlier text and in the later.

    By the times, the texts' ends lie at the last of `tail` and the last of the `shared` words of `head`.
    """
    best, best_score = None, _LEAST_SCORE
    for later in range(min(shared + 1, len(head))):
        for earlier in range(max(0, len(tail) - shared - _MOST_INVENTED), len(tail)):
            # Two spellings of a name agree, so that the earlier stands, which had more context.
            pairs = islice(zip(tail[earlier::-1], head[later::-1], strict=False), 2)
            run = sum(takewhile(bool, (are_alike(one.letters, other.letters) for one, other in pairs)))
            shift = abs((len(tail) - 1 - earlier) - (shared - 1 - later))
            # The times outweigh one more equal word, or a word that was really repeated would be lost.
            score = (2 if run > later and not shift else run) - 0.4 * shift - 0.01 * (len(tail) - earlier)
            is_better = run and score > best_score and (later < shared or run > 1)
            if is_better and _end_together(tail[earlier : earlier + 2], head[later : later + 2]):
                best, best_score = (earlier, later), score
    return best


def _end_together(units: Sequence[_Unit], others: Sequence[_Unit]) -> bool:
    """Return whether neither text's first word runs on into the other's second, as "within" in "with in"."""
    return not any(
        len(apart) > 1 and whole[0].letters.startswith(apart[0].letters + apart[1].letters[0])
        for whole, apart in ((units, others), (others, units))
    )


def _units(segments: Sequence[Segment]) -> list[_Unit]:
    units: list[_Unit] = []
    for number, segment in enumerate(segments):
        times = [(word.start, word.end) for word in segment.words or () for _ in word.word]
        begin, letters, letters_end = 0, "", 0
        for at, character in enumerate(segment.text + " "):
            is_letter = character.isalnum()
            is_next = character.isspace() or (is_letter and letters and is_unspaced(character))
            if letters and is_next:
                span = times[letters_end - 1] if times else (segment.start, segment.end)
                units.append(_Unit(letters, number, begin, letters_end, at, *span))
                begin, letters = at, ""
            if is_letter:
                letters, letters_end = letters + character.casefold(), at + 1
    return units


def _not_before(segment: Segment, time_s: float) -> Segment:
    if segment.start >= time_s:
        return segment
    words = segment.words and tuple(
        replace(word, start=max(word.start, time_s), end=max(word.end, time_s)) for word in segment.words
    )
    return replace(segment, start=time_s, end=max(segment.end, time_s), words=words)
