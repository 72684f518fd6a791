"""Parts of a segment, whose text, tokens and words stay in agreement."""

from dataclasses import replace
from itertools import accumulate

from stapes.model.tokenizer import Tokenizer
from stapes.results import Segment, Word


def excerpt(segment: Segment, begin: int, end: int, tokenizer: Tokenizer, ending: str = "") -> Segment:
    """Return the segment of the characters from `begin` to `end`, with `ending` joined to its last word."""
    text = segment.text
    if (begin, text[end:]) == (0, ending):
        return segment
    tokens = _tokens(segment, len(text[:begin].encode()), len(text[:end].encode()), ending, tokenizer)
    part = replace(segment, text=text[begin:end] + ending, tokens=tokens)
    if not segment.words:
        return part
    words: list[Word] = []
    for word, word_end in zip(segment.words, accumulate(len(one.word) for one in segment.words), strict=True):
        if kept := text[max(begin, word_end - len(word.word)) : min(end, word_end)]:
            words.append(replace(word, word=kept))
    words[-1] = replace(words[-1], word=words[-1].word + ending)
    return replace(part, start=words[0].start, end=words[-1].end, words=tuple(words))


def _tokens(segment: Segment, begin: int, end: int, ending: str, tokenizer: Tokenizer) -> tuple[int, ...]:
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
