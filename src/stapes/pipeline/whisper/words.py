"""Words and their times, from a window's phrases and the alignment of their tokens."""

import codecs
import dataclasses
import math
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from stapes.engines import Alignment
from stapes.model.tokenizer import Tokenizer
from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.windows import Window
from stapes.results import Word
from stapes.units import SECONDS_PER_POSITION
from stapes.util.scripts import is_unspaced
from stapes.util.sentences import ends_sentence
from stapes.vad.masks import Mask

_SEAM_SLACK_S = 0.35  # the quiet on each side of a seam: no word fits in it
_EARLY_BY_S, _LONGEST_MOVED_S = 1.0, 0.3
_SHORTEST_PAUSE = 8  # positions: longer than the closure of a "p" or a "t"
_SEVERAL_SOUNDS = re.compile(r"\d\d|\w[-.,:/]\w")  # as in 555-0199, which is said with pauses


class TimedPhrase(NamedTuple):
    """A phrase with its times on the recording's clock."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...]
    words: tuple[Word, ...] | None


class _Spelling(NamedTuple):
    text: str
    first: int
    """Its tokens, counted through the window's text: the first, the end of those that are spoken, the end."""
    spoken_end: int
    end: int


def time_by_tokens(phrases: Sequence[Phrase], window: Window) -> list[TimedPhrase] | None:
    """Time phrases by their timestamp tokens. Return None if one runs across silence that was taken out."""
    timed = []
    for start_s, end_s, text, tokens in phrases:
        piece = window.piece_at((start_s + end_s) / 2)
        start, end = window.clock(start_s, piece), window.clock(end_s, piece)
        if (
            len(window.pieces) > 1
            and (min(end_s, window.duration_s) - start_s) - (end - start) > _SEAM_SLACK_S
        ):
            return None
        timed.append(TimedPhrase(start, end, text, tokens, None))
    return timed


def time_by_words(
    phrases: Sequence[Phrase],
    window: Window,
    alignment: Alignment,
    tokenizer: Tokenizer,
    breaks: Sequence[int] = (),
    scored: bool = True,
) -> list[TimedPhrase]:
    """Time phrases by their words, and divide them at `breaks` and where silence was taken out."""
    loud = window.loud
    timed, first = [], 0
    for phrase, characters in zip(phrases, _characters(phrases, tokenizer), strict=True):
        placed = []
        for spelling in _spell(characters, first):
            spans = alignment.spans[spelling.first : spelling.spoken_end]
            begin, end = _sounding_part(loud, spans[0][0], spans[-1][1])
            if _SEVERAL_SOUNDS.search(spelling.text):
                begin = min(begin, _sounding_part(loud, *spans[0])[0])
                end = max(end, _sounding_part(loud, *spans[-1])[1])
            start_s, end_s = begin * SECONDS_PER_POSITION, end * SECONDS_PER_POSITION
            piece = window.piece_at((start_s + end_s) / 2)
            tokens = range(spelling.first, spelling.end)
            probability = math.fsum(map(alignment.probability, tokens)) / len(tokens) if scored else 0.0
            word = Word(
                word=spelling.text,
                start=window.clock(start_s, piece),
                end=window.clock(end_s, piece),
                probability=probability,
            )
            placed.append(((piece, bisect(breaks, begin)), word, spelling.end))
        # Counted among the phrase's own tokens, the first of which may be times.
        times_before = next(index for index, token in enumerate(phrase.tokens) if token < tokenizer.eot)
        taken = 0
        for _, group in groupby(placed, key=lambda one: one[0]):
            _, words, ends = zip(*group, strict=True)
            upto = (
                len(phrase.tokens) if ends[-1] == first + len(characters) else times_before + ends[-1] - first
            )
            text = "".join(word.word for word in words)
            timed.append(TimedPhrase(words[0].start, words[-1].end, text, phrase.tokens[taken:upto], words))
            taken = upto
        first += len(characters)
    return _move_early_first_words(timed)


def _move_early_first_words(phrases: Sequence[TimedPhrase]) -> list[TimedPhrase]:
    """Move a sentence's first word up to the second, where it was aligned to a cough or a click."""
    mended: list[TimedPhrase] = []
    for _, end, text, tokens, placed in phrases:
        words = [*(placed or ())]
        if mended and len(lone := mended[-1].words or ()) == 1 and _is_early(lone[0], words[0]):
            before = mended.pop()
            text, tokens, words = before.text + text, before.tokens + tokens, [*lone, *words]
        for index, (word, following) in enumerate(pairwise(words)):
            if (not index or ends_sentence(words[index - 1].word, word.word)) and _is_early(word, following):
                start_s = round(following.start - min(word.end - word.start, _LONGEST_MOVED_S), 3)
                words[index] = dataclasses.replace(word, start=start_s, end=following.start)
        mended.append(TimedPhrase(words[0].start, end, text, tokens, tuple(words)))
    return mended


def _is_early(word: Word, following: Word) -> bool:
    apart = following.start - word.end > _EARLY_BY_S
    return apart and word.word[-1:].isalnum() and not following.word.strip().istitle()


def _characters(phrases: Sequence[Phrase], tokenizer: Tokenizer) -> Iterator[list[str]]:
    """Yield for each phrase the characters that each token of its text completes."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for phrase in phrases:
        yield [
            decoder.decode(tokenizer.decode_bytes([token]))
            for token in phrase.tokens
            if token < tokenizer.eot
        ]


def _spell(characters: Sequence[str], first: int) -> list[_Spelling]:
    words: list[_Spelling] = []
    for end, text in enumerate(characters, first + 1):
        if not text:  # part of a character
            continue
        begin, spoken = words[-1].end if words else first, _is_spoken(text)
        if not words or _starts_a_word(words[-1].text, text):
            words.append(_Spelling(text, begin, end, end))
        else:
            last = words[-1]
            words[-1] = _Spelling(last.text + text, last.first, end if spoken else last.spoken_end, end)
    if words:
        words[-1] = words[-1]._replace(end=first + len(characters))
    return words


def _is_spoken(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LNM" for character in text)


def _starts_a_word(before: str, text: str) -> bool:
    if not _is_spoken(before):  # an opening quote or a dash waits for its word
        return False
    if text[0].isspace():
        return text.strip() not in ("?", "!", ":", ";", "»", "%", ".", ",", "...")  # French spaces these off
    if unicodedata.category(text[0]) == "Ps" and not text[0].isascii():
        return True
    return (is_unspaced(before[-1]) or is_unspaced(text[0])) and text[0].isalnum()


def _sounding_part(loud: Mask, begin: int, end: int) -> tuple[int, int]:
    """Return the longest sound in a word's span, since the DTW path gives every pause to some word."""
    sounding = begin + np.flatnonzero(loud[begin:end])
    if not len(sounding):
        return begin, end
    longest = max(np.split(sounding, np.flatnonzero(np.diff(sounding) > _SHORTEST_PAUSE) + 1), key=len)
    return int(longest[0]), int(longest[-1]) + 1
