"""Carrying times over to an edited text: words that stayed keep theirs, and new ones share the rest."""

import re
from bisect import bisect, bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from stapes.results import Segment, Word
from stapes.util.scripts import UNSPACED
from stapes.util.sentences import CLOSERS, STOPS
from stapes.util.spelling import bare_letters

# A word with its leading space and its punctuation, or one character of a script that has no spaces.
_PIECE = rf"\s*(?:[{UNSPACED}][^\w\s{UNSPACED}]*|[^\s{UNSPACED}]+)"
_TYPED_PROBABILITY = 1.0


class _Stretch(NamedTuple):
    """The pieces of an old text, and those of the new text that took their place."""

    old: range
    new: range


def matching_words(segment: Segment) -> tuple[Word, ...] | None:
    """Return a segment's words, changed to follow its text if a program has edited that."""
    words = segment.words
    if not words or "".join(word.word for word in words).strip() == segment.text.strip():
        return words
    return retimed(words, segment.text)


def with_text(segment: Segment, text: str) -> Segment:
    """Return the segment with another text, and words that join into it. Tokens would spell the old one."""
    return replace(segment, text=text, tokens=(), words=segment.words and retimed(segment.words, text))


def retimed(words: Sequence[Word], text: str) -> tuple[Word, ...]:
    """Return words that join into `text`, in the time of `words`, of which there is at least one."""
    # Most edits are small, so the words at both ends are set aside, but for one beside the edit.
    first, stop, begin, end = 0, len(words), 0, len(text)
    while first + 2 < stop and text.startswith(words[first].word + words[first + 1].word, begin):
        first, begin = first + 1, begin + len(words[first].word)
    while first + 2 < stop and text.endswith(words[stop - 2].word + words[stop - 1].word, begin, end):
        if words[stop - 2].word[-1:].isspace():
            break
        stop, end = stop - 1, end - len(words[stop - 1].word)
    return (*words[:first], *_aligned(words[first:stop], text[begin:end]), *words[stop:])


def _aligned(words: Sequence[Word], text: str) -> list[Word]:
    timed: list[Word] = []
    for said, own in _runs(words, text):
        if own:
            timed += _in_place_of(words[own.start : own.stop], said)
        else:  # it takes the pause at its place, if there is one
            before, after = words[max(own.start - 1, 0)], words[min(own.start, len(words) - 1)]
            start = before.end if own.start else after.start
            like = replace(after, probability=_TYPED_PROBABILITY, extra=None)
            timed += _shared(said, start, max(start, after.start), like)
    return timed


def _runs(words: Sequence[Word], text: str) -> list[tuple[str, range]]:
    """Return the new text in runs, each with the words that it stands for. An insertion has none."""
    old, new = re.findall(_PIECE, "".join(word.word for word in words)), re.findall(_PIECE, text)
    word_ends, edges = [*accumulate(len(word.word) for word in words)], [0, *accumulate(map(len, old))]
    # For the place before each piece: the first word after it, and the number of words that begin before it.
    firsts = [bisect(word_ends, end - len(one.lstrip())) for one, end in zip(old, edges[1:], strict=True)]
    firsts.append(len(words))
    stops = [edge and bisect_left(word_ends, edge) + 1 for edge in edges]
    runs: list[tuple[str, range]] = []
    for before, after in _stretches(old, new):
        said, stop = "".join(new[after.start : after.stop]), stops[before.stop]
        own = range(min(firsts[before.start], stop), stop)
        if runs and (own.start < runs[-1][1].stop or not (own or _is_word(said))):
            runs[-1] = (runs[-1][0] + said, range(runs[-1][1].start, stop))
        else:
            runs.append((said, own))
    return runs


def divided_like(parts: Sequence[str], text: str) -> list[str]:
    """Return an edited text in as many parts as it had before. Those that were deleted are empty."""
    old, new = re.findall(_PIECE, "".join(parts)), re.findall(_PIECE, text)
    old_edges, new_edges = ([0, *accumulate(map(len, pieces))] for pieces in (old, new))
    stretches = [*_stretches(old, new)]
    ends = [old_edges[stretch.old.stop] for stretch in stretches]
    cuts = [0]
    for edge in [*accumulate(map(len, parts))][:-1]:
        at = bisect_left(ends, edge)
        if at == len(stretches) or not edge:
            cuts.append(len(text) if edge else 0)
            continue
        before, after = stretches[at]
        begin, stop = new_edges[after.start], new_edges[after.stop]
        if edge == ends[at]:
            if at + 1 < len(stretches) and not stretches[at + 1].old:
                stop = new_edges[_cut_in_insertion(new, stretches[at + 1].new)]
        elif len(before) == 1 and after:  # within a word, as where a tag ends before a comma
            into, left = edge - old_edges[before.start], ends[at] - edge
            stop = min(begin + into, stop) if into <= left else max(stop - left, begin)
        elif after:
            share = (edge - old_edges[before.start]) / (ends[at] - old_edges[before.start])
            stop = new_edges[after.start + max(1, round(share * len(after)))]
        cuts.append(max(stop, cuts[-1]))
    return [text[begin:end] for begin, end in pairwise([*cuts, len(text)])]


def _stretches(old: Sequence[str], new: Sequence[str]) -> Iterator[_Stretch]:
    """Yield both texts side by side, by their least edit distance: piece by piece wherever they keep step."""
    from rapidfuzz.distance import Levenshtein

    numbers: dict[str, int] = {}
    first, second = (
        [numbers.setdefault(_letters(piece), len(numbers)) for piece in pieces] for pieces in (old, new)
    )
    # With a hint it searches a band, which it widens as needed: the time follows the number of edits.
    steps = Levenshtein.opcodes(first, second, score_hint=64)
    for _, group in groupby(steps, lambda step: step.tag == "equal"):
        run = [*group]
        before, after = range(run[0].src_start, run[-1].src_end), range(run[0].dest_start, run[-1].dest_end)
        if len(before) == len(after):
            for one, other in zip(before, after, strict=True):
                yield _Stretch(range(one, one + 1), range(other, other + 1))
        else:
            yield _Stretch(before, after)


def _letters(piece: str) -> str:
    return bare_letters(piece) or piece.strip()


def _is_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def _cut_in_insertion(pieces: Sequence[str], inserted: range) -> int:
    """Return where text that was put between two parts divides: after the last sentence that ends there."""
    for at in range(inserted.stop, max(inserted.start - 1, 0), -1):
        if pieces[at - 1].rstrip(CLOSERS).endswith(tuple(STOPS)):
            return at
    return inserted.stop


def _in_place_of(words: Sequence[Word], text: str) -> Sequence[Word]:
    if text == "".join(word.word for word in words):
        return words
    is_respelled = _letters(text) == _letters("".join(word.word for word in words))
    like = words[0] if is_respelled else replace(words[0], probability=_TYPED_PROBABILITY)
    return _shared(text, words[0].start, words[-1].end, like)


def _shared(text: str, start: float, end: float, like: Word) -> list[Word]:
    """Return a text's words, each with its share of the time. A mark that stands alone joins a word."""
    parts: list[str] = []
    for part in re.findall(r"\s*\S+", text):
        if parts and not (_is_word(part) and _is_word(parts[-1])):
            parts[-1] += part
        else:
            parts.append(part)
    inner = [round(start + (end - start) * at / len(text), 3) for at in accumulate(map(len, parts[:-1]))]
    times = pairwise([start, *inner, end])
    return [
        replace(like, word=part, start=one[0], end=one[1]) for part, one in zip(parts, times, strict=False)
    ]
