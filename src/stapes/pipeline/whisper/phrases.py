"""Reading a window's tokens as timed phrases."""

import codecs
from typing import NamedTuple

from stapes.engines import DecodeResult
from stapes.model.tokenizer import Tokenizer
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION

_SECONDS_PER_TIMESTAMP = SAMPLES_PER_POSITION / SAMPLE_RATE
_SHORTEST_WORD_S = 0.2


class Phrase(NamedTuple):
    start_s: float
    end_s: float
    text: str
    tokens: tuple[int, ...]


def split_phrases(
    decoded: DecodeResult, tokenizer: Tokenizer, duration_s: float
) -> tuple[list[Phrase], float | None]:
    """The phrases, and where to listen again if the text stops short of the speech.

    It does if it ran out of tokens, or if it ends on a phrase's start: Whisper's sign of a cut phrase.
    """
    # One decoder for the window, as a character may be split between phrases.
    characters = codecs.getincrementaldecoder("utf-8")("replace")
    phrases: list[Phrase] = []
    start_s, begin, has_text = 0.0, 0, False

    def close(end_s: float, end: int) -> None:
        tokens = decoded.tokens[begin:end]
        phrases.append(Phrase(start_s, end_s, characters.decode(tokenizer.decode_bytes(tokens)), tokens))

    for index, token in enumerate(decoded.tokens):
        if token < tokenizer.timestamp_begin:
            has_text = True
            continue
        time_s = (token - tokenizer.timestamp_begin) * _SECONDS_PER_TIMESTAMP
        if has_text:
            close(time_s, index + 1)
            begin, has_text = index + 1, False
        start_s = time_s

    cut_short = not decoded.ended or (begin < len(decoded.tokens) and not has_text)
    if cut_short and phrases and phrases[-1].end_s < duration_s - _SHORTEST_WORD_S:
        return phrases, phrases[-1].end_s
    if has_text:
        close(duration_s, len(decoded.tokens))
    return phrases, None
