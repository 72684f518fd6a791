"""The `stapes` logger, which is told of progress and decisions, and never of what was said.

Importing `logging` would slow every start. A program that has not imported it has no handlers either.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar

announcer = ContextVar[Callable[[str], None] | None]("announcer", default=None)
"""What shows the user the few messages that should not wait for a logger."""


def info(message: str, *values: object) -> None:
    if "logging" in sys.modules:
        import logging

        logging.getLogger("stapes").info(message, *values, stacklevel=2)


def debug(message: str, *values: object) -> None:
    if "logging" in sys.modules:
        import logging

        logging.getLogger("stapes").debug(message, *values, stacklevel=2)


def announce(message: str) -> None:
    """Tell of a long wait before it begins."""
    if show := announcer.get():
        show(message)
    else:
        info("%s", message)


def size_text(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.{int(n_bytes < 1e7)}f} MB"
