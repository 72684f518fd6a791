"""A segment as timed runs of text that no line break divides: mostly words, or single Chinese characters."""

from itertools import pairwise
from typing import NamedTuple

from stapes.results import Segment
from stapes.writers import breaks, escaping
from stapes.writers.options import DENSE_LINE_WIDTH, LINE_WIDTH, FormatOptions
from stapes.writers.word_times import matching_words

# A pause makes any break better, up to the length at which it counts as much as a comma.
_FULL_PAUSE_MS, _FULL_PAUSE_GAIN = 500, breaks.WORD - breaks.CLAUSE
# Whisper ends a segment at the end of a phrase, and often where the speaker changes.
_SEGMENT_GAIN = 1.5


class Atom(NamedTuple):
    text: str
    spaced: bool
    """Whether a space comes before it, unless it begins a line."""
    start_ms: int
    end_ms: int
    break_cost: float
    """The cost of beginning a line with it."""
    dense: bool
    """Whether it is part of Chinese or Japanese."""


def line_width(limits: FormatOptions, dense: bool) -> int:
    return limits.max_line_width or (DENSE_LINE_WIDTH if dense else LINE_WIDTH)


def split_segment(
    segment: Segment, previous: Atom | None, limits: FormatOptions, whole_words: bool
) -> list[Atom]:
    """Return the atoms of a segment, in time order and none earlier than the end of `previous`."""
    text, times, word_starts = _timed_text(segment, previous.end_ms if previous else None)
    if not text.strip():
        return []
    dense = previous.dense if previous and not any(map(str.isalpha, text)) else breaks.is_dense(text)
    costs = breaks.find_breaks(text, word_starts, line_width(limits, dense), segment.language)
    if whole_words:
        costs = {at: cost for at, cost in costs.items() if breaks.is_between_words(text, at, cost)}
    apart = not breaks.closes(text[0]) and (not dense or segment.text.startswith(" "))
    costs = {0: _cost_of_seam(previous, text, apart, segment.language)} | costs
    atoms: list[Atom] = []
    for start, end in pairwise([*costs, len(text)]):
        run = text[start:end].rstrip(" ")
        start_ms, end_ms = times[start][0], times[start + len(run) - 1][1]
        pause_ms = min(start_ms - previous.end_ms, _FULL_PAUSE_MS) if previous else 0
        cost = costs[start] - _FULL_PAUSE_GAIN * pause_ms / _FULL_PAUSE_MS
        previous = Atom(run, text[start - 1] == " " if start else apart, start_ms, end_ms, cost, dense)
        atoms.append(previous)
    return atoms


def _cost_of_seam(previous: Atom | None, text: str, apart: bool, language: str | None) -> float:
    if previous is None:
        return breaks.SENTENCE
    before = previous.text + " " * apart
    cost = breaks.break_cost(before + text, len(before), starts_word=True, language=language)
    return (min(cost, breaks.WORD) if cost <= breaks.INSIDE_WORD and not apart else cost) - _SEGMENT_GAIN


def _timed_text(segment: Segment, clock_ms: int | None) -> tuple[str, list[tuple[int, int]], set[int]]:
    """Return the text with single spaces, each character's share of its word's time, and word starts."""
    spans = [(word.word, word.start, word.end) for word in matching_words(segment) or ()]
    spans = spans or [(segment.text, segment.start, segment.end)]
    characters: list[str] = []
    times: list[tuple[int, int]] = []
    word_starts = set()
    for raw, start_s, end_s in spans:
        word = escaping.without_controls(raw)
        start_ms = max(round(start_s * 1000), clock_ms or 0)
        end_ms = max(round(end_s * 1000), start_ms)
        if clock_ms is not None and all(map(breaks.closes, word.strip())):
            start_ms = end_ms = clock_ms  # nobody says a full stop, so it must not wait out a silence
        span_ms, length = end_ms - start_ms, len(word.strip()) or 1
        word_starts.add(len(characters))
        clock_ms = end_ms
        if word[:1] == " " and len(word) == length + 1 and word.isprintable() and " " not in word[1:]:
            if characters and characters[-1] != " ":  # the usual word, which needs none of the care below
                characters.append(" ")
                times.append((start_ms, start_ms))
            characters += word[1:]
            times += pairwise([start_ms + at * span_ms // length for at in range(length + 1)])
            continue
        for index, character in enumerate(word, len(word.lstrip()) - len(word)):
            space = breaks.is_space(character)
            begins, ends = (start_ms + min(max(i, 0), length) * span_ms // length for i in (index, index + 1))
            if space and times and 0 <= index < length:
                last = -2 if characters[-1] == " " else -1
                times[last] = (times[last][0], ends)  # the time of a space within a span is no pause
            if not space or (characters and characters[-1] != " "):
                characters.append(" " if space else character)
                times.append((begins, ends))
    return "".join(characters).rstrip(" "), times, word_starts
