"""Reading a window's tokens as timed phrases."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from stapes.engines import DecodeResult
from stapes.model.tokenizer import Tokenizer
from stapes.units import SECONDS_PER_POSITION

_SHORTEST_WORD_S = 0.2


class Phrase(NamedTuple):
    start_s: float
    end_s: float
    text: str
    tokens: tuple[int, ...]

    @property
    def positions(self) -> tuple[int, int]:
        return round(self.start_s / SECONDS_PER_POSITION), round(self.end_s / SECONDS_PER_POSITION)


def split_phrases(
    result: DecodeResult, tokenizer: Tokenizer, duration_s: float
) -> tuple[list[Phrase], float | None]:
    """Return the phrases, and the time to seek to if the text stops short of the speech.

    It does if it ran out of tokens, or if it ends on a phrase's start: Whisper's sign of a cut phrase.
    """
    # One decoder for the window, as a character may be split between phrases.
    characters = codecs.getincrementaldecoder("utf-8")("replace")
    phrases: list[Phrase] = []
    start_s, begin, has_text = 0.0, 0, False

    def close(end_s: float, end: int) -> None:
        tokens = result.tokens[begin:end]
        phrases.append(Phrase(start_s, end_s, characters.decode(tokenizer.decode_bytes(tokens)), tokens))

    for index, token in enumerate(result.tokens):
        if token < tokenizer.timestamp_begin:
            has_text = True
            continue
        time_s = (token - tokenizer.timestamp_begin) * SECONDS_PER_POSITION
        if has_text:
            close(time_s, index + 1)
            begin, has_text = index + 1, False
        start_s = time_s

    cut_short = not result.ended or (begin < len(result.tokens) and not has_text)
    if cut_short and phrases and phrases[-1].end_s < duration_s - _SHORTEST_WORD_S:
        return phrases, phrases[-1].end_s
    if has_text:
        close(duration_s, len(result.tokens))
    return phrases, None


def first_tokens(phrases: Sequence[Phrase], count: int, tokenizer: Tokenizer) -> list[Phrase]:
    """Return the phrases as far as so many tokens of text."""
    kept = []
    for phrase in phrases:
        text = [at for at, token in enumerate(phrase.tokens) if token < tokenizer.eot]
        if len(text) <= count:
            kept.append(phrase)
        elif count > 0:
            tokens = phrase.tokens[: text[count]]
            kept.append(phrase._replace(text=tokenizer.decode(tokens), tokens=tokens))
        count -= len(text)
    return kept
