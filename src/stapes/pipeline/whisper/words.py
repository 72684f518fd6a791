"""Words and their times, from a window's phrases and the alignment of their tokens."""

import codecs
import dataclasses
import math
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from stapes.engines import Alignment
from stapes.model.tokenizer import Tokenizer
from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.windows import Window
from stapes.results import Word
from stapes.units import SECONDS_PER_POSITION
from stapes.util.scripts import is_unspaced
from stapes.util.sentences import ends_sentence
from stapes.vad.masks import Mask, bridge, runs

Span = tuple[int, int]

_SEAM_SLACK_S = 0.35  # the quiet on each side of a seam: no word fits in it
_SOFT_EDGE_S = 0.1  # an "f" or an "h" may pass for quiet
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


def time_by_tokens(phrases: Sequence[Phrase], window: Window, trim: bool) -> list[TimedPhrase] | None:
    """Time phrases by their timestamp tokens, and if asked, trim the quiet off their ends.

    Return None if one runs across silence that was taken out.
    """
    timed = []
    for phrase in phrases:
        piece, last_piece = pieces_under(phrase, window)
        if piece != last_piece:
            return None
        start_s, end_s = phrase.start_s, phrase.end_s
        if trim:
            first, last = window.sounding(*phrase.positions, piece, piece)
            start_s = max(start_s, first * SECONDS_PER_POSITION - _SOFT_EDGE_S)
            end_s = min(end_s, last * SECONDS_PER_POSITION + _SOFT_EDGE_S)
        start, end = window.clock(start_s, piece), window.clock(end_s, piece)
        timed.append(TimedPhrase(start, end, phrase.text, phrase.tokens, None))
    return timed


def pieces_under(phrase: Phrase, window: Window) -> tuple[int, int]:
    """Return the first and the last piece of the window that a phrase's timestamps reach into."""
    start_s, end_s = phrase.start_s, min(phrase.end_s, window.duration_s)
    slack_s = min(_SEAM_SLACK_S, (end_s - start_s) / 2)
    return window.piece_at(start_s + slack_s), window.piece_at(end_s - slack_s)


def within_their_pieces(
    phrases: Sequence[Phrase], window: Window, alignment: Alignment, tokenizer: Tokenizer
) -> Alignment:
    """Hold each token to the pieces under its phrase, as a translation only roughly follows the sound."""
    found, spans = iter(alignment.spans), []
    for phrase in phrases:
        least, most = window.sounding(0, window.positions, *pieces_under(phrase, window))
        for begin, end in islice(found, sum(token < tokenizer.eot for token in phrase.tokens)):
            spans.append((min(max(begin, least), most), min(max(end, least), most)))
    return alignment._replace(spans=spans)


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
        placed, spanned = [], 0  # silences that lie inside a word divide nothing
        for spelling in _spell(characters, first):
            spans = alignment.spans[spelling.first : spelling.spoken_end]
            opening, closing = _outer_sounds(loud, spans, spelling.text)
            piece, last_piece = (
                window.piece_at(sum(sound) / 2 * SECONDS_PER_POSITION) for sound in (opening, closing)
            )
            tokens = range(spelling.first, spelling.end)
            probability = math.fsum(map(alignment.probability, tokens)) / len(tokens) if scored else 0.0
            word = Word(
                word=spelling.text,
                start=window.clock(opening[0] * SECONDS_PER_POSITION, piece),
                end=window.clock(closing[1] * SECONDS_PER_POSITION, last_piece),
                probability=probability,
            )
            placed.append(((piece - spanned, bisect(breaks, opening[0])), word, spelling.end))
            spanned += last_piece - piece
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


def _outer_sounds(loud: Mask, spans: Sequence[Span], text: str) -> tuple[Span, Span]:
    """Return a word's first sound and its last, given its tokens' spans.

    The DTW path gives every pause to some word, and with it the end of the word before. So most words are
    the longest sound in their span.
    """
    longest = max(_sounds(loud, spans[0][0], spans[-1][1]), key=_length)
    if not _SEVERAL_SOUNDS.search(text):
        return longest, longest
    opening = _sounds(loud, *spans[0])[-1] if len(spans) > 1 else longest
    closing = max(_sounds(loud, *spans[-1]), key=_length)
    return min(opening, longest), max(closing, longest, key=lambda sound: sound[1])


def _sounds(loud: Mask, begin: int, end: int) -> list[Span]:
    """Return the sounds between the pauses of a span, or the span itself if it is all quiet."""
    found = runs(bridge(loud[begin:end], _SHORTEST_PAUSE - 1)) + begin
    return [(first, last) for first, last in found.tolist()] or [(begin, end)]


def _length(span: Span) -> int:
    return span[1] - span[0]
