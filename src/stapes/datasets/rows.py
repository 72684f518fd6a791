"""The row, which every layout of a dataset comes down to: a span of audio and its reference text."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stapes.units import WINDOW_S

MAX_ROW_S = float(WINDOW_S)
"""The longest row that can be trained on."""

# Quick talkers reach 20 letters a second, and record holders 45.
_MOST_LETTERS_PER_S = 35
_FREE_LETTERS = 10
_LETTERS_PER_WIDE_CHARACTER = 2  # Chinese, Japanese and Korean write a syllable with each
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d\d?)?|[.,]\d+)", re.IGNORECASE)
_SPLIT_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(("dev", "devel", "development", "val", "valid"), "validation"),
}


class Cue(NamedTuple):
    """A phrase and its times. A tuning run's signature hashes the repr, so the names here must stay."""

    start_s: float
    end_s: float
    text: str
    speaker: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    origin: str
    """The file and the line that it comes from, for messages."""
    audio: Path
    text: str
    """Empty for silence."""
    start_s: float = 0.0
    end_s: float | None = None
    """None is the recording's end."""
    language: str | None = None
    speaker: str | None = None
    split: str | None = None
    cues: tuple[Cue, ...] = ()
    """The phrases of the text, timed from the row's start, where that is known."""
    duration_s: float = 0.0
    """Only what the manifest states, until the row is checked and gains its fingerprint."""
    fingerprint: str = ""
    """A hash of the audio file's content."""

    @property
    def is_whole(self) -> bool:
        return self.start_s == 0 and self.end_s is None

    @property
    def identity(self) -> str:
        """A key for this span of audio, which survives moving and renaming the recording."""
        return f"{self.fingerprint}:{self.start_s:.2f}+{self.duration_s:.2f}"


class Problem(NamedTuple):
    """A row that cannot be used, and why."""

    origin: str
    cause: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


def split_name(text: str) -> str | None:
    """Return a split's usual name, such as "validation" for "dev"."""
    name = text.strip().lower()
    return _SPLIT_NAMES.get(name, name) or None


def parse_seconds(text: str) -> float | None:
    """Parse seconds or [h:]mm:ss, with a decimal point or comma. Return None for anything else."""
    if not (match := _TIME.fullmatch(text.strip())):
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def can_be_said(text: str, seconds: float) -> bool:
    letters = [one for one in text if one.isalnum()]
    wide = sum(unicodedata.east_asian_width(one) == "W" for one in letters)
    weight = len(letters) + wide * (_LETTERS_PER_WIDE_CHARACTER - 1)
    return weight <= _MOST_LETTERS_PER_S * seconds + _FREE_LETTERS


def misfit(row: Row) -> str | None:
    """Return why the row's text is too long to say in its time, or None if it is not."""
    if can_be_said(row.text, row.duration_s):
        return None
    return f"a text of {len(row.text)} characters cannot fit in {row.duration_s:.1f} s of audio"
