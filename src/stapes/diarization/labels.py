"""Gives each word a speaker, and divides segments where the speaker changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from stapes.model.tokenizer import Vocabulary
from stapes.pipeline.excerpts import excerpt
from stapes.results import Segment, Turn, Word
from stapes.util.sentences import ends_sentence

# What a change of speaker within a segment must gain, in seconds of words that then lie in their speaker's
# turns. The times of both err by a few tenths of a second, so the text decides between near places.
_AT_SENTENCE_END_S, _AT_PAUSE_S, _ELSEWHERE_S = 0.05, 0.25, 0.5
_PAUSE_S = 0.25
_SHORTEST_WORD_S = 0.15
_FOR_DISTANCE = 0.1  # decides for a word that lies in nobody's turn
_FARTHEST_S = 3.0


class Labeller:
    def __init__(self, turns: Sequence[Turn], tokenizer: Vocabulary) -> None:
        """There must be turns, in the order of their starts."""
        self._turns, self._tokenizer = turns, tokenizer
        self._starts, self._ends = np.array([(turn.start, turn.end) for turn in turns]).T
        self._latest_ends = np.maximum.accumulate(self._ends)

    def divide(self, segment: Segment) -> Iterator[Segment]:
        """Yield a segment for each run of one speaker's words."""
        words = segment.words or ()
        spans = [(word.start, word.end) for word in words] or [(segment.start, segment.end)]
        names, fits = self._fits(np.array(spans))
        costs = [_cost_of_change(*pair, segment.language) for pair in pairwise(words)]
        speakers = [names[index] for index in _best_path(fits, costs)]
        if not words:
            yield replace(segment, speaker=speakers[0])
            return
        labelled = tuple(replace(word, speaker=name) for word, name in zip(words, speakers, strict=True))
        segment, edges, first = (
            replace(segment, words=labelled),
            [0, *accumulate(len(w.word) for w in words)],
            0,
        )
        for speaker, run in groupby(speakers):
            end = first + len(list(run))
            yield replace(excerpt(segment, edges[first], edges[end], self._tokenizer), speaker=speaker)
            first = end

    def _fits(self, spans: NDArray[np.float64]) -> tuple[list[str], NDArray[np.float64]]:
        """Return those who speak near these spans, and for each span how well it fits each of them."""
        first = max(0, int(np.searchsorted(self._latest_ends, spans.min())) - 1)
        near = slice(first, int(np.searchsorted(self._starts, spans.max())) + 1)
        starts = spans[:, :1]
        ends = np.maximum(spans[:, 1:], starts + _SHORTEST_WORD_S)
        shared = np.minimum(ends, self._ends[near]) - np.maximum(
            starts, self._starts[near]
        )  # or minus the gap
        owners = np.array([turn.speaker for turn in self._turns[near]], object)
        names = list(dict.fromkeys(owners))
        fits = [
            own.clip(0).sum(axis=1) + _FOR_DISTANCE * np.tanh(own.max(axis=1).clip(max=0) / _FARTHEST_S)
            for own in (shared[:, owners == name] for name in names)
        ]
        return names, np.stack(fits, axis=1)


def _cost_of_change(before: Word, after: Word, language: str | None) -> float:
    if ends_sentence(before.word, after.word, language):
        return _AT_SENTENCE_END_S
    is_break = after.start - before.end >= _PAUSE_S or not before.word[-1:].isalnum()
    return _AT_PAUSE_S if is_break else _ELSEWHERE_S


def _best_path(fits: NDArray[np.float64], costs: Sequence[float]) -> list[int]:
    """Return the speaker of each word, by Viterbi's algorithm."""
    scores, origins = fits[0], []
    for fit, cost in zip(fits[1:], costs, strict=True):
        changed = scores.max() - cost
        origins.append(np.where(scores >= changed, np.arange(len(scores)), scores.argmax()))
        scores = np.maximum(scores, changed) + fit
    path = [int(scores.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]
