"""The progress bar: on a terminal only, and only once there is something to wait for."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from stapes.cli import console
from stapes.results import Progress

if TYPE_CHECKING:
    import rich.progress

# Importing rich would be a large share of a short run.
_DELAY_S = 1.0
_REDRAW_S = 0.2


class Bar:
    """A bar drawn by its own thread, as a batch of windows can go for many seconds without a report."""

    def __init__(self) -> None:
        self._state = ("", Progress(done_s=0.0, total_s=None))
        self._stage = 0
        self._finished = threading.Event()

    def __enter__(self) -> Self:
        if _is_terminal():
            threading.Thread(target=self._draw_until_finished, name="stapes-bar", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with console.clear_line():
            self._finished.set()

    def begin(self, label: str) -> None:
        """Start again, also the estimate of the time left."""
        self._stage += 1
        self._state = (console.printable(label), Progress(done_s=0.0, total_s=None))

    def update(self, progress: Progress, label: str | None = None) -> None:
        self._state = (self._state[0] if label is None else console.printable(label), progress)

    def alongside(self, work: Callable[[threading.Event], None]) -> None:
        """Do work that only the bar needs on a thread, if it comes to be drawn. The event says to stop."""

        def once_drawn() -> None:
            if not self._finished.wait(_DELAY_S):
                work(self._finished)

        if _is_terminal():
            threading.Thread(target=once_drawn, name="stapes-bar-work", daemon=True).start()

    def _draw_until_finished(self) -> None:
        if self._finished.wait(_DELAY_S):
            return
        display = _new_display()
        if not display.console.is_interactive:  # a dumb terminal cannot take a line back
            return
        task = display.add_task("", total=None, position="")
        shown = None
        with console.lock:
            console.erasers.append(display.stop)
        with suppress(OSError):  # the terminal has gone
            while not self._finished.wait(_REDRAW_S):
                label, progress = self._state
                if self._stage != shown:
                    display.remove_task(task)
                    task, shown = display.add_task(label, total=None, position=""), self._stage
                times = (progress.done_s, progress.total_s)
                position = " / ".join(console.clock(s) for s in times if s is not None)
                display.update(
                    task,
                    description=label,
                    completed=progress.done_s,
                    total=progress.total_s,
                    position=position,
                )
                self._draw(display)
        with console.lock:
            console.erasers.remove(display.stop)

    def _draw(self, display: "rich.progress.Progress") -> None:
        with console.lock:
            if self._finished.is_set():
                return
            if not display.live.is_started:
                display.start()
                display.console.show_cursor()  # or a killed or suspended run would leave it hidden
            display.refresh()


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _new_display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    terminal = Console(stderr=True)
    label = Column(no_wrap=True, overflow="ellipsis", max_width=terminal.width // 3)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False, table_column=label),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[position]}"),
        progress.TimeRemainingColumn(),
        console=terminal,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        speed_estimate_period=600,  # reports come a batch at a time
    )
