"""What is scored: a row, or a piece of a long one, so that an hour of talk has intervals and worst parts."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.evaluate.inference import Heard
from stapes.evaluate.normalise import normalise, words_of
from stapes.evaluate.scores import Errors, compare_words, differences, normal_words

_PASSAGE_WORDS = 60
_MARGIN_S = 0.5


class Passage(NamedTuple):
    truth: list[str]
    heard: list[str]
    """Both as normalised words."""
    errors: Errors
    start_s: float
    end_s: float
    """From the row's start. Within a long row, only roughly."""


def passages_of(row: Row, heard: Heard, language: str | None) -> list[Passage]:
    """The cuts depend on the row's own text alone, so the passages of two models are pairs."""
    truth, words = normal_words(row.text, heard.text, language)
    count = round(len(truth) / _PASSAGE_WORDS) if row.duration_s > MAX_ROW_S else 1
    if count <= 1:
        return [Passage(truth, words, compare_words(truth, words), 0.0, row.duration_s)]
    places = [*_places(truth, words), len(words)]
    places[0] = 0
    # From the end of the word before to the start of the word after, which takes in speech that was skipped.
    edges = _word_edges(heard, language, len(words))
    ends, starts = [0.0, *edges[1::2]], [*edges[::2], row.duration_s]
    passages = []
    for first, stop in pairwise(number * len(truth) // count for number in range(count + 1)):
        ours, theirs = truth[first:stop], words[places[first] : places[stop]]
        start_s, end_s = ends[places[first]] - _MARGIN_S, starts[places[stop]] + _MARGIN_S
        passages.append(
            Passage(ours, theirs, compare_words(ours, theirs), max(start_s, 0.0), min(end_s, row.duration_s))
        )
    return passages


def _places(truth: list[str], heard: list[str]) -> Iterator[int]:
    """For each true word, how many of those that were heard come before it."""
    place = 0
    for ours, theirs in differences(truth, heard):
        yield from (place + min(at, len(theirs)) for at in range(len(ours)))
        place += len(theirs)


def _word_edges(heard: Heard, language: str | None, count: int) -> list[float]:
    """The start and the end of each word in turn, with the words spread evenly over their phrase."""
    edges: list[float] = []
    for start_s, end_s, text in heard.phrases:
        times = np.linspace(start_s, end_s, len(words_of(normalise(text, language))) + 1)
        edges += np.repeat(times, 2)[1:-1].tolist()
    if not edges:
        return [0.0] * 2 * count
    # Normalised as a whole, a text can have a few words more or fewer than its phrases.
    return [edges[at * len(edges) // (2 * count)] for at in range(2 * count)]
