"""Parts of a segment, whose text, tokens and words stay in agreement."""

import re
from dataclasses import replace
from itertools import accumulate

from stapes.model.tokenizer import Vocabulary
from stapes.results import Segment, Word

# What a change of script turns into one of its kind: a run of Latin or Cyrillic letters, or any other
# character. Bytes that spell nothing count once, however they were decoded.
_UNIT = re.compile(r"[A-Za-z\u00c0-\u024f\u0400-\u04ff]+|[\ufffd\udc80-\udcff]+|.", re.DOTALL)


def excerpt(segment: Segment, begin: int, end: int, tokenizer: Vocabulary, ending: str = "") -> Segment:
    """Return the segment of the characters from `begin` to `end`, with `ending` joined to its last word.

    Both lie between words. The tokens stay the model's own, which may spell the text in another script.
    """
    text = segment.text
    if (begin, text[end:]) == (0, ending):
        return segment
    spelled = tokenizer.decode_bytes(segment.tokens)
    first, last = (_spelled_length(text[:at], spelled) for at in (begin, end))
    tokens = _tokens(segment, first, last, ending, tokenizer)
    part = replace(segment, text=text[begin:end] + ending, tokens=tokens)
    if not segment.words:
        return part
    words: list[Word] = []
    for word, word_end in zip(segment.words, accumulate(len(one.word) for one in segment.words), strict=True):
        if kept := text[max(begin, word_end - len(word.word)) : min(end, word_end)]:
            words.append(replace(word, word=kept))
    words[-1] = replace(words[-1], word=words[-1].word + ending)
    return replace(part, start=words[0].start, end=words[-1].end, words=tuple(words))


def _spelled_length(beginning: str, spelled: bytes) -> int:
    """Return how many of the bytes that a segment's tokens spell stand for a beginning of its text."""
    units = _UNIT.findall(spelled.decode(errors="surrogateescape"))[: len(_UNIT.findall(beginning))]
    return len("".join(units).encode(errors="surrogateescape"))


def _tokens(segment: Segment, begin: int, end: int, ending: str, tokenizer: Vocabulary) -> tuple[int, ...]:
    """Return the tokens of a range of bytes. A timestamp stays only if the end that it marks does."""
    whole = tokenizer.decode_bytes(segment.tokens)
    opening, tokens, closing, at = [], [], [], 0
    for token in segment.tokens:
        size = len(tokenizer.decode_bytes([token]))
        if not size and not at:
            opening.append(token)
        elif not size:
            closing.append(token)
        elif begin <= at and at + size <= end:
            tokens.append(token)
        else:
            tokens += tokenizer.encode_bytes(whole[max(begin, at) : min(end, at + size)])
        at += size
    reaches_end = not any(map(str.isalnum, whole[end:].decode(errors="replace")))
    return (*opening * (not begin), *tokens, *tokenizer.encode_bytes(ending.encode()), *closing * reaches_end)
