"""Restoring capitals, punctuation and phrase times to a reference, from the untuned model's hypothesis.

Trained on texts without them, a model stops writing them. The user's words are never changed.
"""

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from stapes.datasets.rows import Cue
from stapes.results import Segment
from stapes.util.scripts import is_unspaced
from stapes.util.sentences import STOPS, ends_sentence

_OPENING_MARKS = "¿¡"
_CLOSING_MARKS = STOPS + ",;:，、；：،"


class _PunctuatedWord(NamedTuple):
    """A word and the marks around it. In a script without spaces, each character is a word."""

    space: str
    opening: str
    core: str
    closing: str

    def __str__(self) -> str:
        return "".join(self)


def has_punctuation(text: str) -> bool:
    return any(word.closing for word in _words(text))


def restyle(text: str, hypothesis: str, *, capitals: bool, punctuation: bool) -> str:
    """Give `text` the capitals or punctuation of `hypothesis`. For `capitals`, its own are dropped."""
    reference_words, model_words = _words(text.lower() if capitals else text), _words(hypothesis)
    if not (reference_words and model_words):
        return "".join(map(str, reference_words))
    pairs, begins = _pair(reference_words, model_words), model_words[0].core[:1].isupper()
    styled: list[_PunctuatedWord] = []
    for index, word in enumerate(reference_words):
        model = model_words[pairs[index]] if index in pairs else _PunctuatedWord("", "", "", "")
        if punctuation:
            closing = (model_words[-1] if index == len(reference_words) - 1 else model).closing
            # Dots stand for words that the model missed.
            word = word._replace(opening=model.opening, closing="" if ".." in closing else closing)
        if capitals and model.core.lower() == word.core:
            word = word._replace(core=model.core)
        if styled:
            is_name = styled[-1].closing == "." and model.core.istitle()  # as after "Dr."
            begins = is_name or ends_sentence(str(styled[-1]), word.core.title())
        if capitals and begins:
            word = word._replace(core=word.core[:1].title() + word.core[1:])
        styled.append(word)
    return "".join(map(str, styled))


def divide(text: str, segments: Sequence[Segment]) -> tuple[Cue, ...]:
    """Divide the text into timed phrases, at those ends of segments where the words on both sides agree."""
    reference_words, by_segment = _words(text), [_words(segment.text) for segment in segments]
    model_words = [word for words in by_segment for word in words]
    places = {
        model_at: reference_at for reference_at, model_at in _pair(reference_words, model_words).items()
    }
    cuts, count = [(0, 0)], 0
    for index, words in enumerate(by_segment[:-1], 1):
        count += len(words)
        if (place := places.get(count, -1)) > cuts[-1][0] and places.get(count - 1) == place - 1:
            cuts.append((place, index))
    if len(cuts) == 1:
        return ()
    return tuple(
        Cue(
            segments[first].start,
            segments[last - 1].end,
            "".join(map(str, reference_words[begin:end])).strip(),
        )
        for (begin, first), (end, last) in pairwise([*cuts, (len(reference_words), len(segments))])
    )


def recut(cues: Sequence[Cue], text: str) -> tuple[Cue, ...]:
    """Return the cues with the words of `text`, which is their own text restyled."""
    words, counts = _words(text), [len(_words(cue.text)) for cue in cues]
    if sum(counts) != len(words):
        return tuple(cues)
    spans = pairwise(accumulate(counts, initial=0))
    texts = ("".join(map(str, words[begin:end])).strip() for begin, end in spans)
    return tuple(cue._replace(text=text) for cue, text in zip(cues, texts, strict=True))


def _pair(
    reference_words: Sequence[_PunctuatedWord], model_words: Sequence[_PunctuatedWord]
) -> dict[int, int]:
    """Map the index of each reference word to the model's, if equal or one for one between equal words."""
    a, b = ([word.core.casefold() for word in words] for words in (reference_words, model_words))
    pairs: dict[int, int] = {}
    for _, begin, end, model_begin, model_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if end - begin == model_end - model_begin:
            pairs |= zip(range(begin, end), range(model_begin, model_end), strict=True)
    return pairs


def _words(text: str) -> list[_PunctuatedWord]:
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
            words.append(_PunctuatedWord(space, piece[: len(piece) - len(rest)], core, rest[len(core) :]))
    return words
