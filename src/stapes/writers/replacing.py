"""A glossary's replacements, applied to segments as they come."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from stapes.results import Segment
from stapes.util.scripts import UNSPACED, is_unspaced
from stapes.util.sentences import ends_sentence
from stapes.util.term_lists import Replacement, replacements_in
from stapes.writers.word_times import divided_like, with_text

# A run of letters, a number, or one other character. The n't of "won't" is part of its word.
_TOKEN = re.compile(rf"\d+(?:[.,:]\d+)+|(?:[^\W{UNSPACED}]|[\u0300-\u036f]|(?<=[nN])['’](?=[tT]\b))+|\S")
_ATTACHED = re.compile(rf"[^\s{UNSPACED}]*")
_LONGEST_PAUSE_S = 2.0  # within a phrase that runs from one segment into the next
_MOST_HELD = 32
_CONTEXT = 40  # characters


@dataclass
class _Node:
    """A trie of tokens, so that the time does not depend on the length of the glossary."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    ending: list[Replacement] = field(default_factory=list)


class _Match(NamedTuple):
    begin: int
    end: int
    replacement: Replacement


class Replacer:
    """Holds a segment back only while its last words may be the first of a phrase to replace."""

    def __init__(self, glossary: Sequence[str]) -> None:
        self._root = _trie(tuple(glossary))
        self._held: list[Segment] = []
        self._before = ""
        self.used: set[Replacement] = set()

    def add(self, segments: Iterable[Segment]) -> list[Segment]:
        """Return the segments that are ready, with their replacements made."""
        ready = []
        for segment in segments:
            if self._held and not _follows(self._held[-1], segment):
                ready += self.finish()
            self._held.append(segment)
            matches, may_go_on = self._matches()
            if not may_go_on or len(self._held) >= _MOST_HELD:
                ready += self._release(matches)
        return ready

    def finish(self) -> list[Segment]:
        return self._release(self._matches()[0])

    def _matches(self) -> tuple[list[_Match], bool]:
        """Return the leftmost longest matches in the held text, and whether more text could change them."""
        text = "".join(segment.text for segment in self._held)
        tokens = [*_TOKEN.finditer(text)]
        keys, matches, may_go_on = _keys(tokens), list[_Match](), False
        for first, token in enumerate(tokens):
            node = self._root.children.get(keys[first].lstrip())
            if node is None or (matches and token.start() < matches[-1].end) or _joins(text, token.start()):
                continue
            found, last = None, first
            while node is not None:
                begin, end = token.start(), tokens[last].end()
                if node.ending and not _joins(text, end) and (one := _fitting(node.ending, text[begin:end])):
                    found = _Match(begin, end, one)
                if (last := last + 1) == len(tokens):
                    may_go_on |= bool(node.children)
                    break
                node = node.children.get(keys[last])
            matches += [found] if found else []
        return matches, may_go_on

    def _release(self, matches: list[_Match]) -> list[Segment]:
        held, self._held = self._held, []
        text = "".join(segment.text for segment in held)
        edges = [0, *accumulate(len(segment.text) for segment in held)]
        segments, untouched = held.copy(), len(text)
        for begin, end, replacement in reversed(matches):  # so that earlier offsets stay true
            if replacement.right == replacement.wrong:
                continue
            self.used.add(replacement)
            first = bisect(edges, begin) - 1
            right = self._spelled(replacement, text, begin, end, held[first].language)
            # A comma after the phrase goes with it, or it might be left to begin a segment.
            if end > edges[first + 1] and (attached := _ATTACHED.match(text, end, untouched)):
                right, end = right + attached[0], attached.end()
            cuts, untouched = [begin, *(edge for edge in edges if begin < edge < end), end], begin
            old = [text[one:other] for one, other in pairwise(cuts)]
            new = divided_like(old, right) if len(old) > 1 else [right]
            new = new if new[0] else [right, *[""] * (len(old) - 1)]
            for (one, other), part in zip(pairwise(cuts), new, strict=True):
                at = bisect(edges, one) - 1
                own, offset = segments[at].text, edges[at]
                segments[at] = with_text(segments[at], own[: one - offset] + part + own[other - offset :])
        self._before = (self._before + text)[-_CONTEXT:]
        return [*_without_emptied(held, segments)]

    def _spelled(
        self, replacement: Replacement, text: str, begin: int, end: int, language: str | None
    ) -> str:
        right = replacement.right
        if right.endswith(".") and text[end : end + 1] == ".":
            right = right[:-1]
        if right.islower() and replacement.wrong.islower() and text[begin].isupper():
            before = (self._before + text[max(0, begin - _CONTEXT) : begin]).rstrip(' "“„«¿¡(-')
            if not before or ends_sentence(before, text[begin:end], language):
                return right[0].upper() + right[1:]
        return right


@lru_cache(maxsize=2)  # the recordings of a folder share one glossary
def _trie(glossary: tuple[str, ...]) -> _Node:
    root, replacements = _Node(), replacements_in(glossary)
    # With "Jon => Jon Smith", a longer match must keep "Jon Smith" from becoming "Jon Smith Smith".
    grown = (right for wrong, right in replacements if wrong.lower() in right.lower() != wrong.lower())
    for replacement in [*replacements, *(Replacement(right, right) for right in grown)]:
        node = root
        for key in _keys([*_TOKEN.finditer(replacement.wrong)]):
            node = node.children.setdefault(key, _Node())
        node.ending.append(replacement)
    return root


def _keys(tokens: Sequence[re.Match[str]]) -> list[str]:
    """Return each token in small letters, after a space if it follows one."""
    return [
        " " * bool(at and token.start() > tokens[at - 1].end()) + _plain(token[0]).lower()
        for at, token in enumerate(tokens)
    ]


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("’", "'")


def _fitting(replacements: Sequence[Replacement], found: str) -> Replacement | None:
    """Return the one that is spelled just so, or else one in small letters: "Mark" does not fit "mark"."""
    found = _plain(" ".join(found.split()))
    exact = (one for one in replacements if _plain(one.wrong) == found)
    return next(exact, None) or next((one for one in replacements if one.wrong == one.wrong.lower()), None)


def _joins(text: str, at: int) -> bool:
    """Return whether a word goes on across this place, as it does at the vowel signs of Indian scripts."""
    if not 0 < at < len(text):
        return False
    if unicodedata.category(text[at])[0] == "M":
        return True
    return (
        unicodedata.category(text[at - 1])[0] == "M" and text[at].isalnum() and not is_unspaced(text[at - 1])
    )


def _follows(segment: Segment, following: Segment) -> bool:
    return segment.speaker == following.speaker and following.start - segment.end <= _LONGEST_PAUSE_S


def _without_emptied(old: Sequence[Segment], new: Sequence[Segment]) -> Iterator[Segment]:
    """Yield the new segments. One whose words all went into the one before gives that its time too."""
    last: Segment | None = None
    for before, segment in zip(old, new, strict=True):
        if last is not None and before.text and not segment.text:
            words = last.words and (*last.words[:-1], replace(last.words[-1], end=segment.end))
            last = replace(last, end=segment.end, words=words)
        else:
            yield from [last] if last else []
            last = segment
    yield from [last] if last else []
