"""The unit of scoring: a row, or a piece of a long one, so that an hour of talk has a confidence interval."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.evaluate.inference import RowHypothesis
from stapes.evaluate.normalise import normalise, words_of
from stapes.evaluate.scores import ErrorCounts, compare_words, differences, normalised_words

_PASSAGE_WORDS = 60
_MARGIN_S = 0.5


class Passage(NamedTuple):
    reference: list[str]
    hypothesis: list[str]
    """Both as normalised words."""
    errors: ErrorCounts
    start_s: float
    end_s: float
    """From the row's start. Within a long row, only roughly."""


def passages_of(row: Row, hypothesis: RowHypothesis, language: str | None) -> list[Passage]:
    """Score a row in passages. The cuts follow the reference alone, so two models' passages pair up."""
    reference, words = normalised_words(row.text, hypothesis.text, language)
    count = round(len(reference) / _PASSAGE_WORDS) if row.duration_s > MAX_ROW_S else 1
    if count <= 1:
        return [Passage(reference, words, compare_words(reference, words), 0.0, row.duration_s)]
    places = [*_places(reference, words), len(words)]
    places[0] = 0
    # From the end of the word before to the start of the word after, which takes in speech that was skipped.
    edges = _word_edges(hypothesis, language, len(words))
    ends, starts = [0.0, *edges[1::2]], [*edges[::2], row.duration_s]
    passages = []
    for first, stop in pairwise(number * len(reference) // count for number in range(count + 1)):
        expected, found = reference[first:stop], words[places[first] : places[stop]]
        start_s, end_s = ends[places[first]] - _MARGIN_S, starts[places[stop]] + _MARGIN_S
        passages.append(
            Passage(
                expected, found, compare_words(expected, found), max(start_s, 0.0), min(end_s, row.duration_s)
            )
        )
    return passages


def _places(reference: list[str], hypothesis: list[str]) -> Iterator[int]:
    """Yield, for each word of the reference, how many words of the hypothesis come before it."""
    place = 0
    for expected, found in differences(reference, hypothesis):
        yield from (place + min(at, len(found)) for at in range(len(expected)))
        place += len(found)


def _word_edges(hypothesis: RowHypothesis, language: str | None, count: int) -> list[float]:
    """Return the start and the end of each word in turn, spreading the words evenly over their phrase."""
    edges: list[float] = []
    for start_s, end_s, text in hypothesis.phrases:
        times = np.linspace(start_s, end_s, len(words_of(normalise(text, language))) + 1)
        edges += np.repeat(times, 2)[1:-1].tolist()
    if not edges:
        return [0.0] * 2 * count
    # Normalised as a whole, a text can have a few words more or fewer than its phrases.
    return [edges[at * len(edges) // (2 * count)] for at in range(2 * count)]
