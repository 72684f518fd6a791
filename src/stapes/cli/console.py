"""Standard error: one-line messages, which share the terminal with a progress bar and the transcript."""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from stapes.util import log, notices

_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}
# Python reads each byte of a file name that is not UTF-8 as one of these surrogates.
_VISIBLE |= {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)}

lock = threading.RLock()
"""Held while writing to the terminal."""
erasers: list[Callable[[], None]] = []
"""Each takes something temporary, such as a bar, off the terminal's last line."""
size = log.size_text
_flag_listers: list[Callable[[], Collection[str]]] = []


def printable(text: str) -> str:
    """Return text for one line of a terminal, with control characters and undecodable bytes spelled out."""
    return text.translate(_VISIBLE).encode(errors="backslashreplace").decode()


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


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
    say(f"stapes: warning: {with_flags(message)}")


def error(message: str) -> None:
    say(f"stapes: error: {with_flags(message)}")


def with_flags(message: str) -> str:
    """Turn each argument that the library names in backticks into the running command's flag for it."""

    def as_flag(name: re.Match[str]) -> str:
        flag = "--" + name[1].replace("_", "-")
        return flag if _flag_listers and flag in _flag_listers[-1]() else name[0]

    return re.sub(r"`([a-z][a-z0-9_]*)`", as_flag, message) if "`" in message else message


@contextmanager
def naming_flags(list_flags: Callable[[], Collection[str]]) -> Iterator[None]:
    """Tell `with_flags` how to find the running command's flags, should a message need them."""
    _flag_listers.append(list_flags)
    try:
        yield
    finally:
        _flag_listers.pop()


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show warnings, from any thread, as one line without the file and line that raised them."""

    def one_line(message: Warning | str, *_: object, **__: object) -> str:
        with clear_line():
            return f"stapes: warning: {printable(' '.join(str(message).splitlines()))}\n"

    # This is for other libraries' warnings. logging.captureWarnings would slow the start by its import.
    usual, warnings.formatwarning = warnings.formatwarning, one_line
    try:
        with notices.redirect_process(lambda message: warning(" ".join(message.splitlines()))):
            yield
    finally:
        warnings.formatwarning = usual
