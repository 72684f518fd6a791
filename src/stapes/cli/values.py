"""Reading the value of a flag."""

import argparse
import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from stapes.util.option_text import OptionType


def nonempty(text: str) -> str:
    if not text:  # most often a shell variable that was never set
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def as_path(text: str) -> Path:
    return Path(nonempty(text))


def flag_settings(hint: Any, metavar: str | None) -> dict[str, Any]:
    """Return the keywords of `add_argument` that read a value of this type."""
    if metavar == "FILE":
        return {"type": as_path, "metavar": metavar}
    kind = OptionType.of(hint)
    if kind.scalar is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kind.scalar) is Literal:
        return {"choices": get_args(kind.scalar), "metavar": metavar or "|".join(get_args(kind.scalar))}
    is_time = metavar == "TIME"
    expected = "seconds or [h:]mm:ss" if is_time else kind.expected

    def convert(text: str) -> object:
        try:
            return kind.parse(text, as_seconds if is_time else None)
        except ValueError:
            more = ", or several with commas between" if kind.is_list else " or none" * kind.takes_none
            raise argparse.ArgumentTypeError(f"expected {expected}{more}, not {text!r}") from None

    # Names add up, so that a second --allow-origin does not silently replace the first.
    adds_up = kind.is_list and kind.scalar is str
    return {"type": convert, "metavar": metavar, "action": "extend" if adds_up else "store"}


def as_seconds(text: str) -> float:
    if ":" not in text:
        return float(text)
    if text.startswith("-") and text[1:2].isdecimal():
        return -as_seconds(text[1:])
    if not re.fullmatch(r"\d+(:[0-5]?\d){1,2}(\.\d*)?", text):
        raise ValueError(text)
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(text.split(":"))))
