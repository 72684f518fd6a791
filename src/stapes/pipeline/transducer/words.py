"""Words and their times, from the tokens that a transducer emits for a window."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from stapes.engines.transducer import Emission
from stapes.model.parakeet.dims import SAMPLES_PER_STEP
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.pipeline.windows import Window
from stapes.results import Word
from stapes.units import SAMPLES_PER_POSITION, SECONDS_PER_POSITION

_POSITIONS_PER_STEP = SAMPLES_PER_STEP // SAMPLES_PER_POSITION
_CLOSING_MARKS = ".,!?:%"  # French spaces these off


class SpokenWord(NamedTuple):
    """A word within its window. Times are positions of 20 ms."""

    text: str
    begin: int
    end: int
    emissions: tuple[Emission, ...]

    @property
    def span(self) -> tuple[int, int]:
        return self.begin, self.end

    def later_by(self, positions: int) -> "SpokenWord":
        return self._replace(begin=self.begin + positions, end=self.end + positions)

    def piece_in(self, window: Window) -> int:
        return window.piece_at((self.begin + self.end) / 2 * SECONDS_PER_POSITION)

    def on_clock(self, window: Window) -> Word:
        piece = self.piece_in(window)
        return Word(
            word=self.text,
            start=window.clock(self.begin * SECONDS_PER_POSITION, piece),
            end=window.clock(self.end * SECONDS_PER_POSITION, piece),
            probability=fmean(math.exp(one.logprob) for one in self.emissions),
        )


def spoken_words(
    emissions: Sequence[Emission], tokenizer: PieceTokenizer, positions: int
) -> list[SpokenWord]:
    """Return the words of a window of so many positions, in order and without overlap."""
    words: list[SpokenWord] = []
    for own in _by_word(emissions, tokenizer):
        # A mark is emitted at any time in the pause after its word.
        sounded = [one for one in own if _is_spoken(tokenizer.text_of(one.token))]
        begin = min(sounded[0].start * _POSITIONS_PER_STEP, positions - 1)
        end = min((sounded[-1].start + max(1, sounded[-1].duration)) * _POSITIONS_PER_STEP, positions)
        if words and words[-1].end > begin:
            words[-1] = words[-1]._replace(end=begin)
        text = tokenizer.decode(one.token for one in own).rstrip()
        words.append(SpokenWord(" " + text.lstrip(), begin, end, tuple(own)))
    return words


def mean_logprob(words: Sequence[SpokenWord]) -> float:
    return fmean(one.logprob for word in words for one in word.emissions)


def text_of(words: Sequence[SpokenWord]) -> str:
    return "".join(word.text for word in words)


def _by_word(emissions: Sequence[Emission], tokenizer: PieceTokenizer) -> Iterator[list[Emission]]:
    """Yield the tokens of each word with its marks. Marks that belong to no word are left out."""
    word: list[Emission] = []
    is_spoken = False
    texts = [tokenizer.text_of(one.token) for one in emissions]
    for emission, text, following in zip(emissions, texts, [*texts[1:], ""], strict=False):
        first = (text.strip() or following)[:1]  # a lone space comes before a digit or a rare letter
        if is_spoken and text[:1] == " " and first and first not in _CLOSING_MARKS:
            yield word
            word, is_spoken = [], False
        if word or (first and first not in _CLOSING_MARKS):
            word.append(emission)
        is_spoken = is_spoken or _is_spoken(text)
    if is_spoken:
        yield word


def _is_spoken(text: str) -> bool:
    return any(map(str.isalnum, text))
