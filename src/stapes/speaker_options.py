"""Checking the options of diarization, each of which can be given in several forms."""

import os
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from stapes.errors import OptionError

_RANGE = r"\s*(\d{1,9})(?:\s*[-\u2013]\s*(\d{1,9}))?\s*"


def checked_count(count: object, most: int) -> int | tuple[int, int] | None:
    """Return a number or the ends of a range, given those or text such as 2-5."""
    if count is None:
        return None
    ends: Sequence[Any] = count if isinstance(count, list | tuple) else [count]
    if isinstance(count, str) and (match := re.fullmatch(_RANGE, count)):
        ends = [int(end) for end in match.groups() if end]
    are_whole = all(type(end) is not bool and isinstance(end, Integral) for end in ends)
    if not (are_whole and len(ends) in (1, 2) and 1 <= ends[0] <= ends[-1] <= most):
        wanted = f"a number from 1 to {most} or a range such as 2-5"
        raise OptionError(f"`num_speakers` must be {wanted}, not {count!r}")
    return int(ends[0]) if ends[0] == ends[-1] else (int(ends[0]), int(ends[-1]))


def checked_voices(voices: object) -> str | dict[str, list[str | bytes]] | None:
    """Return a folder's path, or a list of samples for each name."""
    if not isinstance(voices, Mapping):
        return None if voices is None else checked_path("`voices`", voices)
    if not all(isinstance(name, str) and name.strip() for name in voices):
        raise OptionError(f"each name in `voices` must be text, not {list(voices)!r:.60}")
    return {
        name: [
            one if isinstance(one, bytes) else checked_path("each sample in `voices`", one)
            for one in (own if isinstance(own, list | tuple) else [own])
        ]
        for name, own in voices.items()
    }


def checked_path(name: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike) or not (text := os.fsdecode(path)):
        raise OptionError(f"{name} must be a path, not {path!r:.40}")
    return text
