"""Giving a plain text the capitals, punctuation and phrases that the untuned model gave the same sound.

Taught on texts without them, a model stops writing them. The user's words are never changed.
"""

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from stapes.datasets.rows import Cue
from stapes.pipeline.whisper.words import SENTENCE_ENDS, is_unspaced
from stapes.results import Segment

_OPENING_MARKS = "¿¡"
_CLOSING_MARKS = "".join(SENTENCE_ENDS) + ",;:，、；：،"


class _Word(NamedTuple):
    """Or one character, in a script without spaces."""

    space: str
    opening: str
    core: str
    closing: str

    def __str__(self) -> str:
        return "".join(self)


def has_punctuation(text: str) -> bool:
    return any(word.closing for word in _words(text))


def restyle(text: str, heard: str, *, capitals: bool, punctuation: bool) -> str:
    """`text`, with those of `heard`. For `capitals`, any that it has are dropped first."""
    ours, theirs = _words(text.lower() if capitals else text), _words(heard)
    if not (ours and theirs):
        return "".join(map(str, ours))
    pairs, begins = _pair(ours, theirs), theirs[0].core[:1].isupper()
    styled = []
    for index, word in enumerate(ours):
        model = theirs[pairs[index]] if index in pairs else _Word("", "", "", "")
        if punctuation:
            closing = (theirs[-1] if index == len(ours) - 1 else model).closing
            # Dots stand for words that the model missed.
            word = word._replace(opening=model.opening, closing="" if ".." in closing else closing)
        if capitals and model.core.lower() == word.core:
            word = word._replace(core=model.core)
        if capitals and begins:
            word = word._replace(core=word.core[:1].title() + word.core[1:])
        begins = word.closing.endswith(SENTENCE_ENDS)
        styled.append(word)
    return "".join(map(str, styled))


def divide(text: str, segments: Sequence[Segment]) -> tuple[Cue, ...]:
    """The text in timed phrases, divided where the model divided its own between words that agree."""
    ours, heard = _words(text), [_words(segment.text) for segment in segments]
    theirs = [word for words in heard for word in words]
    places = {their: our for our, their in _pair(ours, theirs).items()}
    cuts, count = [(0, 0)], 0
    for index, words in enumerate(heard[:-1], 1):
        count += len(words)
        if (place := places.get(count, -1)) > cuts[-1][0] and places.get(count - 1) == place - 1:
            cuts.append((place, index))
    if len(cuts) == 1:
        return ()
    return tuple(
        Cue(segments[first].start, segments[last - 1].end, "".join(map(str, ours[begin:end])).strip())
        for (begin, first), (end, last) in pairwise([*cuts, (len(ours), len(segments))])
    )


def recut(cues: Sequence[Cue], text: str) -> tuple[Cue, ...]:
    """The cues with the words of `text`, which is their own text restyled."""
    words, counts = _words(text), [len(_words(cue.text)) for cue in cues]
    if sum(counts) != len(words):
        return tuple(cues)
    spans = pairwise(accumulate(counts, initial=0))
    texts = ("".join(map(str, words[begin:end])).strip() for begin, end in spans)
    return tuple(cue._replace(text=text) for cue, text in zip(cues, texts, strict=True))


def _pair(ours: Sequence[_Word], theirs: Sequence[_Word]) -> dict[int, int]:
    """Words that are equal, or that stand one for one between equal ones."""
    a, b = ([word.core.casefold() for word in words] for words in (ours, theirs))
    pairs: dict[int, int] = {}
    for _, begin, end, their_begin, their_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if end - begin == their_end - their_begin:
            pairs |= zip(range(begin, end), range(their_begin, their_end), strict=True)
    return pairs


def _words(text: str) -> list[_Word]:
    words = []
    for number, run in enumerate(text.split()):
        pieces = [run[0]]
        for character in run[1:]:
            attached = character in _CLOSING_MARKS or unicodedata.category(character)[0] == "M"
            if not attached and (is_unspaced(character) or is_unspaced(pieces[-1][0])):
                pieces.append("")
            pieces[-1] += character
        for place, piece in enumerate(pieces):
            rest = piece.lstrip(_OPENING_MARKS)
            core = rest.rstrip(_CLOSING_MARKS)
            space = " " if number and not place else ""
            words.append(_Word(space, piece[: len(piece) - len(rest)], core, rest[len(core) :]))
    return words
