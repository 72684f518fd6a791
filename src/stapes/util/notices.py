"""Warnings on their way to the user.

Code that notices something calls `notify`. A caller that has a place for the message, such as a
`Result` or a server's response, takes it with `redirect`. Only what nobody takes leaves the library as
a `StapesWarning`.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeAlias

from stapes.errors import StapesWarning

Handler: TypeAlias = Callable[[str], None]

_handler: ContextVar[Handler | None] = ContextVar("handler", default=None)
_process_handlers: list[Handler] = []


def notify(message: str) -> None:
    """Tell the user that the work goes on, but not quite as asked."""
    if handler := _handler.get():
        handler(message)
    elif _process_handlers:
        _process_handlers[-1](message)
    else:
        warnings.warn(message, StapesWarning, stacklevel=_callers_level())


@contextmanager
def redirect(handler: Handler) -> Iterator[None]:
    """Give `handler` the notices of this thread or asyncio task. The block must not yield."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def muted() -> AbstractContextManager[None]:
    """Drop the notices of a block, as `redirect` would divert them."""
    return redirect(lambda _: None)


@contextmanager
def redirect_process(handler: Handler) -> Iterator[None]:
    """Give `handler` every thread's notices that are not redirected. Only a program may call this."""
    _process_handlers.append(handler)
    try:
        yield
    finally:
        _process_handlers.remove(handler)


def _callers_level() -> int:
    """Return the `stacklevel`, as seen from `notify`, of the nearest frame outside stapes."""
    frame: FrameType | None = sys._getframe()  # importing inspect would slow the start
    level = 0
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "stapes":
        level, frame = level + 1, frame.f_back
    return level
