"""Showing live words: all of them on a terminal, and only the committed ones anywhere else."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console

from stapes.cli import console
from stapes.live.transcript import begins_sentence, begins_word
from stapes.writers.escaping import without_controls

_ERASE, _DIM, _PLAIN = "\r\x1b[K", "\x1b[2m", "\x1b[0m"


class Captions:
    """Prints committed text, and shows the provisional words dimmed after it on a terminal."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._inline = _is_terminal(sys.stdout)
        # The next program of a pipe may write to this terminal too.
        beside = not self._inline and _is_file(sys.stdout) and _is_terminal(sys.stderr)
        self._terminal = sys.stdout if self._inline else sys.stderr if beside else None
        self._line = ""
        """The committed words of a line that is not finished."""

    def __enter__(self) -> "Captions":
        console.erasers.append(self._erase)
        return self

    def __exit__(self, *exception: object) -> None:
        with console.clear_line():
            console.erasers.remove(self._erase)
        self.end_line()

    def add_words(self, words: Sequence[str]) -> None:
        for word in map(without_controls, words):
            full = self._inline and begins_word(word) and cell_len(self._line + word) >= _width()
            if full or begins_sentence(self._line, word):
                self.end_line()
            word = word if self._line else word.lstrip()
            self._line += word
            if not self._inline:
                self._write(word)

    def end_line(self) -> None:
        line, self._line = self._line, ""
        if line:
            self.add_lines(f"{line}\n" if self._inline else "\n")

    def add_lines(self, text: str) -> None:
        with console.clear_line():
            self._write(text)

    def show_provisional(self, provisional: str) -> None:
        if self._terminal is None:
            return
        line, provisional = self._line, without_controls(provisional)
        # A line that wraps cannot be taken back, so the oldest words scroll out of it.
        while cell_len(line + provisional) >= _width():
            line, provisional = (line[1:], provisional) if line else ("", provisional[1:])
        self._draw(f"{line}{_DIM}{provisional if line else provisional.lstrip()}{_PLAIN}")

    def _erase(self) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        if self._terminal is not None:
            with console.lock, suppress(OSError):  # the terminal has gone
                self._terminal.write(_ERASE + text)
                self._terminal.flush()


def _width() -> int:
    return max(2, shutil.get_terminal_size().columns)


def _is_terminal(stream: TextIO | None) -> bool:
    if stream is None or not stream.isatty():
        return False
    terminal = Console(file=stream)
    return not (terminal.is_dumb_terminal or terminal.legacy_windows)


def _is_file(stream: TextIO | None) -> bool:
    try:
        return stream is not None and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:
        return False
