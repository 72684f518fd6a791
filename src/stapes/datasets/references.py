"""Choosing the reference of a recording that has several texts beside it."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest
from pathlib import Path
from unicodedata import category

from stapes.datasets.rows import Problem, Row
from stapes.datasets.sidecars import Sidecar, sidecar_rows
from stapes.util.unspoken import spoken_text

_SHOWN = 20  # characters on each side of a difference


def reference_rows(
    audio: Path, sidecars: Sequence[Sidecar], split: str | None, languages: Collection[str]
) -> list[Row | Problem]:
    """Return the rows of the first text, if the others have the same words, and otherwise a Problem.

    Texts in none of `languages` do not count.
    """
    if languages:
        sidecars = [one for one in sidecars if one.language in (None, *languages)] or sidecars
    readings = {one.path: [*sidecar_rows(audio, one, split)] for one in sidecars}
    first, *others = readings
    for other in others:
        if problems := [one for one in (*readings[first], *readings[other]) if isinstance(one, Problem)]:
            return [*readings[first], *(one for one in problems if one not in readings[first])]
        if difference := _difference(_words(readings[first]), _words(readings[other])):
            cause = f"{first.name} and {other.name} could each be its reference, and differ: {difference}"
            return [Problem(str(audio), f"{cause}; move one away, or name it in place of the recording")]
    return readings[first]


def _words(rows: Sequence[Row | Problem]) -> str:
    text = " ".join(row.text for row in rows if isinstance(row, Row))
    return " ".join(re.sub(r"\[[^][]*\]", " ", spoken_text(text)).casefold().split())


def _difference(one: str, other: str) -> str | None:
    """Return both texts around the first letter in which they differ. Spaces and punctuation do not count."""
    places = [[at for at, letter in enumerate(text) if category(letter)[0] in "LMN"] for text in (one, other)]
    for ours, theirs in zip_longest(*places):
        if ours is None or theirs is None or one[ours] != other[theirs]:
            around = (
                text[max(0, (len(text) if at is None else at) - _SHOWN) :][: 2 * _SHOWN]
                for text, at in ((one, ours), (other, theirs))
            )
            return " against ".join(map(repr, around))
    return None
