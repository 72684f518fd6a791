"""A transducer's live passes. Each decodes its whole window, and gives the words after the committed ones."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from stapes.pipeline.recognizer import CommittedContext
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.transducer.decoder import TransducerDecoder
from stapes.pipeline.transducer.setup import TransducerSetup
from stapes.pipeline.transducer.words import SpokenWord, text_of
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.util.sentences import LATE_MARKS, STOPS, ends_sentence
from stapes.util.spelling import bare_letters

_COMPARED_LETTERS = 16
_COST_A_POSITION = 0.01  # against the likeness of the texts, from 0 to 1


class TransducerPasses:
    language_probability = None
    uses_earlier = True

    def __init__(self, setup: TransducerSetup) -> None:
        self._setup, self.language = setup, setup.language

    def decoder(self, context: CommittedContext, ends_in_pause: bool) -> "TransducerPass":
        return TransducerPass(self._setup, context, ends_in_pause)


class TransducerPass:
    """Earlier utterances come first in the audio, as on a word or two the model may mistake the language."""

    sequential = False

    def __init__(self, setup: TransducerSetup, context: CommittedContext, ends_in_pause: bool) -> None:
        self.options, self._decoder = setup.options, TransducerDecoder(setup)
        self._context, self._ends_in_pause = context, ends_in_pause

    def decode(self, window: Window) -> Steps[list[Segment]]:
        text, positions, _, earlier = self._context
        joined = Window(np.concatenate([*(one.samples for one in earlier), window.samples]), window.pieces)
        lead, committed = joined.positions - window.positions, "".join(one.text for one in earlier) + text
        if not text and self._decoder.skips(window):
            return []
        heard = [word.later_by(-lead) for word in (yield from self._decoder.transduce(joined))]
        count = _count_committed(heard, committed, positions) if committed else 0
        words = [word._replace(begin=max(0, word.begin), end=max(0, word.end)) for word in heard[count:]]
        if not text and self._decoder.is_made_up(words, window):
            words = []
        if self._ends_in_pause:  # or else the next pass is the second try
            if earlier and not (text or words):  # as happens after a change of language
                return (yield from self._decoder.decode(window))
            words = yield from self._decoder.with_skipped(words, window, positions)
        if count:
            words = self._joined_to(committed, heard[count - 1], words)
        return self._decoder.segments(words, window)

    def _joined_to(self, committed: str, last: SpokenWord, words: list[SpokenWord]) -> list[SpokenWord]:
        """Make the words go on from the committed text, whose last word this pass has read as `last`."""
        if not committed[-1].isalnum():
            if words and ends_sentence(committed, "") and last.text[-1] not in STOPS:
                return [words[0]._replace(text=words[0].text[:2].upper() + words[0].text[2:]), *words[1:]]
        elif self._context.text and LATE_MARKS.fullmatch(mark := last.text[-1]):
            if words:
                return [words[0]._replace(text=mark + words[0].text), *words[1:]]
            if self._ends_in_pause:  # the model closes any window with a full stop
                return [last._replace(text=mark, begin=last.end)]
        return words


def _count_committed(words: Sequence[SpokenWord], committed: str, positions: int) -> int:
    """Return how many of the words stand for the committed text, by its last letters and by where it ends."""
    ending = bare_letters(committed)[-_COMPARED_LETTERS:]

    def merit(count: int) -> float:
        pause_begins = words[count - 1].end if count else -math.inf
        pause_ends = words[count].begin if count < len(words) else math.inf
        distance = max(0, pause_begins - positions, positions - pause_ends)
        letters = bare_letters(text_of(words[:count]))[-_COMPARED_LETTERS:]
        return SequenceMatcher(None, ending, letters).ratio() - _COST_A_POSITION * distance

    return max(range(len(words) + 1), key=merit)
