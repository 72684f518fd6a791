"""Reading the value of a flag."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin


def nonempty(text: str) -> str:
    if not text:  # most often a shell variable that was never set
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def as_path(text: str) -> Path:
    return Path(nonempty(text))


def reading(hint: Any, metavar: str | None) -> dict[str, Any]:
    """The settings of `add_argument` that read a value of this type."""
    if metavar == "FILE":
        return {"type": as_path, "metavar": metavar}
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if kinds[0] is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kinds[0]) is Literal:
        return {"choices": get_args(kinds[0]), "metavar": metavar or "|".join(get_args(kinds[0]))}
    item = next((get_args(kind)[0] for kind in kinds if get_origin(kind) is Sequence), None)
    scalar = item or kinds[0]
    read, wanted = _TIME if metavar == "TIME" else _SCALARS.get(scalar, _SCALARS[str])
    takes_none = NoneType in kinds and scalar in (int, float)  # as text, "none" is a word like any other

    def convert(text: str) -> object:
        if takes_none and text.lower() == "none":
            return None
        try:
            return tuple(read(part) for part in text.split(",") if part.strip()) if item else read(text)
        except ValueError:
            more = ", or several with commas between" if item else " or none" if takes_none else ""
            raise argparse.ArgumentTypeError(f"expected {wanted}{more}, not {text!r}") from None

    # Names add up, so that a second --allow-origin does not silently replace the first.
    return {"type": convert, "metavar": metavar, "action": "extend" if item is str else "store"}


def as_seconds(text: str) -> float:
    if ":" not in text:
        return float(text)
    if not re.fullmatch(r"\d+(:[0-5]?\d){1,2}(\.\d*)?", text):
        raise ValueError(text)
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(text.split(":"))))


_TIME = (as_seconds, "seconds or [h:]mm:ss")
_SCALARS: dict[type, tuple[Callable[[str], object], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    str: (str, "text"),
}
