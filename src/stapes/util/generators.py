"""Generators that pause their work, run without the pauses."""

from collections.abc import Generator
from typing import TypeVar, cast

_Result = TypeVar("_Result")


def exhaust(steps: Generator[object, None, _Result]) -> _Result:
    """Run a generator to its end, and return its result. Unlike a `for` loop, this keeps no item alive."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(_Result, end.value)
