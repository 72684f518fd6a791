"""The one owner of an engine. Windows from every recording and thread share its batches."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary

from stapes.engines import DecodeResult, Engine
from stapes.errors import CancelledError
from stapes.options import Options
from stapes.pipeline.whisper.decoder import Steps
from stapes.pipeline.windows import Window
from stapes.results import Segment


class WindowDecoder(Protocol):
    """What turns a window into segments, as `Transcriber` does."""

    options: Options

    @property
    def sequential(self) -> bool: ...

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps: ...


@dataclass(eq=False)
class Task:
    """A window on its way through the scheduler."""

    transcriber: WindowDecoder
    window: Window | None
    """Dropped when the task ends, so that results which wait to be read hold no audio."""
    end_s: float
    outcome: list[Segment] | BaseException | None = None
    cancelled: bool = False
    urgent: bool = False
    """Somebody waits for this very window, so it goes before the bulk of other callers' work."""
    on_end: Callable[["Task"], None] | None = None
    """Called on the scheduler's thread once there is an outcome. It may submit, and must not raise."""

    def stop_if_cancelled(self) -> None:
        # The scheduler's thread is no daemon, so it must not keep a program alive that has finished.
        if self.cancelled or not _anyone_left():
            raise CancelledError("the transcription was cancelled")


def _anyone_left() -> bool:
    if threading.main_thread().is_alive():
        return True
    return any(
        thread.is_alive() and not thread.daemon and thread.name != _THREAD_NAME
        for thread in threading.enumerate()
    )


_THREAD_NAME = "stapes scheduler"
_RESERVED_S = 10.0  # for this long after an urgent window has met other work, a slot is kept for the next


class Scheduler:
    """Works on a thread of its own, which exists only while there is work.

    So Ctrl-C in a caller never lands in the middle of a step that others share.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._changed = threading.Condition()
        self._waiting: list[Task] = []
        self._running: dict[int, tuple[Task, Steps]] = {}
        self._working = False
        self._tickets = itertools.count()
        self._places: WeakKeyDictionary[WindowDecoder, int] = WeakKeyDictionary()
        """In the round of those who want a slot."""
        self._reserved_until = -math.inf
        self._bulk_is_due = False

    def submit(self, task: Task) -> None:
        with self._changed:
            task.urgent = task.urgent and bool(self._running or self._waiting)
            if task.urgent:
                self._reserved_until = time.monotonic() + _RESERVED_S
            self._places.setdefault(task.transcriber, next(self._tickets))
            self._waiting.append(task)
            if not self._working:
                threading.Thread(target=self._work, name=_THREAD_NAME, daemon=False).start()
                self._working = True

    def wait(self, task: Task, timeout_s: float) -> None:
        """Return when that task has ended, when another does, or after the timeout."""
        with self._changed:
            if task.outcome is None:
                self._changed.wait(timeout_s)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._waiting and not self._running:
                    self._working = False
                    return
            try:
                self._turn()
            except BaseException as error:  # the shared step failed, so every caller must hear of it
                for slot in list(self._running):
                    self._end(slot, error)

    def _turn(self) -> None:
        for slot, (task, _) in list(self._running.items()):
            try:
                task.stop_if_cancelled()
            except CancelledError as error:
                self._end(slot, error)
        while self._waiting and self._admit_one():
            pass
        for slot, outcome in self.engine.advance().items():
            if isinstance(outcome, Exception):
                self._end(slot, outcome)
            else:
                self._resume(slot, outcome)

    def _admit_one(self) -> bool:
        busy = [task.transcriber for task, _ in self._running.values()]
        with self._changed:
            self._waiting = [task for task in self._waiting if not task.cancelled]
            ready = [
                task
                for task in self._waiting
                if not (task.transcriber.sequential and task.transcriber in busy)
            ]
            if (task := self._choose(ready, busy)) is None:
                return False
            slot = self.engine.admit(task.transcriber.options)
            if slot is None:
                return False
            self._waiting.remove(task)
            self._places[task.transcriber] = next(self._tickets)
            self._bulk_is_due = self._bulk_is_due and task.urgent
        assert task.window is not None
        self._running[slot] = task, task.transcriber.transcribe(task.window, slot, task.stop_if_cancelled)
        self._resume(slot, None)
        return True

    def _choose(self, ready: list[Task], busy: list[WindowDecoder]) -> Task | None:
        """Urgent windows first, but one of the others for each of those, so that nobody starves."""
        urgent, bulk = [task for task in ready if task.urgent], [task for task in ready if not task.urgent]
        hurried = sum(task.urgent for task, _ in self._running.values())
        if time.monotonic() < self._reserved_until and len(busy) - hurried >= max(
            1, self.engine.capacity - 1
        ):
            bulk = []
        # Encoding holds up every window in flight.
        candidates = (bulk or urgent) if self._bulk_is_due else urgent if urgent or hurried else bulk
        # The recording with the fewest windows in flight, so that a clip never waits behind an archive.
        return min(
            candidates,
            key=lambda task: (busy.count(task.transcriber), self._places[task.transcriber]),
            default=None,
        )

    def _resume(self, slot: int, decoded: DecodeResult | None) -> None:
        steps = self._running[slot][1]
        try:
            self.engine.submit(slot, next(steps) if decoded is None else steps.send(decoded))
        except StopIteration as finished:
            self._end(slot, finished.value)
        except Exception as error:
            self._end(slot, error)

    def _end(self, slot: int, outcome: list[Segment] | BaseException) -> None:
        task, steps = self._running.pop(slot)
        steps.close()
        self.engine.release(slot)
        with self._changed:
            task.window, task.outcome = None, outcome
            self._bulk_is_due = self._bulk_is_due or task.urgent
            self._changed.notify_all()
        if task.on_end is not None:
            task.on_end(task)
