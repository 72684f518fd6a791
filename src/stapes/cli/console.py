"""Standard error: one-line messages, which share the terminal with a progress bar and the transcript."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from stapes.errors import StapesWarning

_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}
# Python reads each byte of a file name that is not UTF-8 as one of these surrogates.
_VISIBLE |= {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)}

lock = threading.RLock()
"""Held while writing to the terminal."""
erasers: list[Callable[[], None]] = []
"""Each takes something temporary, such as a bar, off the terminal's last line."""


def printable(text: str) -> str:
    """Text for one line of a terminal, with control characters and undecodable bytes spelled out."""
    return text.translate(_VISIBLE).encode(errors="backslashreplace").decode()


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.{int(n_bytes < 1e7)}f} MB"


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@contextmanager
def clear_line() -> Iterator[None]:
    """Have the terminal to oneself, with the cursor at the start of an empty line."""
    with lock:
        for erase in erasers:
            erase()
        yield


def say(message: str) -> None:
    # A closed standard error is no reason to lose a transcript.
    with clear_line(), suppress(OSError):
        if sys.stderr is not None:
            print(printable(message), file=sys.stderr, flush=True)


def warning(message: str) -> None:
    say(f"stapes: warning: {message}")


def error(message: str) -> None:
    say(f"stapes: error: {message}")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show warnings, from any thread, without the file and line that raised them."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        warning(" ".join(str(message).splitlines()))

    with warnings.catch_warnings():
        warnings.simplefilter("always", StapesWarning)
        warnings.showwarning = show
        yield
