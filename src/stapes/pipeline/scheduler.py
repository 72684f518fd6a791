"""Continuous batching: the one owner of an engine, whose batches all recordings and threads share.

A window joins the batch as soon as there is room, and leaves it as soon as it is done. The scheduler
only passes requests and answers between a window's decoder and the engine, and looks into neither.
"""

import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

from stapes.engines import BatchEngine
from stapes.errors import CancelledError
from stapes.options import Options
from stapes.pipeline.windows import Window

POLL_S = 0.05
"""The longest that a caller waits before it looks for Ctrl-C or a cancellation."""

FORKED = "it was begun before fork, and belongs to the parent process: begin another in the child"

_CLOSED = "the transcription was cancelled, as its model was closed"
_THREAD_NAME = "stapes scheduler"
_RESERVED_S = 10.0  # for this long after an urgent window has met other work, room is kept for the next

_Result = TypeVar("_Result")
_Result_co = TypeVar("_Result_co", covariant=True)

Steps: TypeAlias = Generator[Any, Any, _Result]
"""Yields each request to the engine, is sent its answer, and returns the result."""


class WindowDecoder(Protocol[_Result_co]):
    """Turns the windows of one recording into results. It runs on the scheduler's thread."""

    @property
    def options(self) -> Options: ...

    @property
    def sequential(self) -> bool:
        """Whether a window must wait until this decoder's last one is done."""

    def decode(self, window: Window) -> Steps[_Result_co]: ...


@dataclass(eq=False)
class Task(Generic[_Result]):
    """A window on its way through the scheduler."""

    decoder: WindowDecoder[_Result]
    window: Window | None
    """Dropped when the task ends, so that results which wait to be read hold no audio."""
    urgent: bool = False
    """Somebody waits for this very window, so it goes before the bulk of other callers' work."""
    on_end: Callable[["Task[_Result]"], None] | None = None
    """Called on the scheduler's thread once the task is done. It may submit, and must not raise."""
    cancelled: bool = field(default=False, init=False)
    done: bool = field(default=False, init=False)
    outcome: _Result | BaseException | None = field(default=None, init=False)

    def result(self) -> _Result:
        """Return what the decoder returned for a task that is done, or raise what it raised."""
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return cast(_Result, self.outcome)


class Scheduler:
    """Works on a thread of its own, which exists only while there is work.

    So Ctrl-C in a caller never lands in the middle of a step that others share.
    """

    def __init__(self, engine: BatchEngine) -> None:
        self.engine = engine
        self._changed = threading.Condition()
        self._waiting: list[Task[Any]] = []
        self._running: dict[int, tuple[Task[Any], Steps[Any]]] = {}
        """By the engine's number for the window."""
        self._working = self._closed = False
        self._counter = itertools.count()
        self._tickets: WeakKeyDictionary[WindowDecoder[Any], int] = WeakKeyDictionary()
        """Each recording's place in the round-robin for admission."""
        self._reserved_until = -math.inf
        self._bulk_is_due = False
        self._engine_is_full = False
        """It refused a window, and nothing has changed since."""
        self._process = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, whose thread is gone, perhaps in the middle of a step."""
        return self._process != os.getpid()

    @property
    def idle(self) -> bool:
        """Whether no task waits or runs."""
        return not self._working

    def submit(self, task: Task[Any]) -> None:
        with self._changed:
            task.urgent = task.urgent and bool(self._running or self._waiting)
            if task.urgent:
                self._reserved_until = time.monotonic() + _RESERVED_S
            self._tickets.setdefault(task.decoder, next(self._counter))
            self._waiting.append(task)
            self._engine_is_full = False
            if not self._working:
                threading.Thread(target=self._work, name=_THREAD_NAME, daemon=False).start()
                self._working = True

    def close(self) -> None:
        """End every task, now and from now on, with CancelledError. Return once the engine is let go."""
        with self._changed:
            self._closed = True
            while self._working:
                self._changed.wait(POLL_S)
            vars(self).pop("engine", None)  # streams that outlive their model still hold this scheduler

    def wait(self, task: Task[Any]) -> None:
        """Return when that task is done, when another is, or after `POLL_S`."""
        with self._changed:
            if not task.done:
                self._changed.wait(POLL_S)

    def run(self, tasks: Iterable[Task[_Result]]) -> Generator[_Result, None, None]:
        """Yield the tasks' results in order, taking only as many ahead as keep the batch full."""
        upcoming, submitted = iter(tasks), deque[Task[_Result]]()
        try:
            while True:
                if self.is_inherited:
                    raise CancelledError(f"the work cannot go on: {FORKED}")
                with self._changed:
                    if self._closed:
                        raise CancelledError(_CLOSED)
                    room = 2 * self.engine.capacity - sum(not task.done for task in submitted)
                for task in itertools.islice(upcoming, max(0, room)):
                    submitted.append(task)
                    self.submit(task)
                if not submitted:
                    return
                self.wait(submitted[0])
                while submitted and submitted[0].done:
                    yield submitted.popleft().result()
        finally:
            for task in submitted:
                task.cancelled = True

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._waiting and not self._running:
                    self._working = False
                    self._changed.notify_all()
                    return
            try:
                if self._closed:
                    self._end_all()
                else:
                    self._turn()
            except BaseException as error:  # the shared step failed, so every caller gets the error
                for window_id in list(self._running):
                    self._end(window_id, error)

    def _turn(self) -> None:
        # This thread is no daemon, so it must not keep a program alive that has finished.
        abandoned = not _anyone_left()
        for window_id, (task, _) in list(self._running.items()):
            if task.cancelled or abandoned:
                self._end(window_id, CancelledError("the transcription was cancelled"))
        while self._waiting and not self._engine_is_full and self._admit_one():
            pass
        if abandoned:
            return
        for window_id, answer in self.engine.advance().items():
            if isinstance(answer, Exception):
                self._end(window_id, answer)
            else:
                self._resume(window_id, answer)

    def _end_all(self) -> None:
        for window_id in list(self._running):
            self._end(window_id, CancelledError(_CLOSED))
        with self._changed:
            waiting, self._waiting = self._waiting, []
        for task in waiting:
            self._settle(task, CancelledError(_CLOSED))

    def _admit_one(self) -> bool:
        busy = [task.decoder for task, _ in self._running.values()]
        with self._changed:
            self._waiting = [task for task in self._waiting if not task.cancelled]
            ready = [task for task in self._waiting if not (task.decoder.sequential and task.decoder in busy)]
            if (task := self._choose(ready, busy)) is None:
                return False
            if (window_id := self.engine.admit(task.decoder.options)) is None:
                self._engine_is_full = bool(self._running)
                return False
            self._waiting.remove(task)
            self._tickets[task.decoder] = next(self._counter)
            self._bulk_is_due = self._bulk_is_due and task.urgent
            assert task.window is not None
            self._running[window_id] = task, task.decoder.decode(task.window)
        self._resume(window_id, None)
        return True

    def _choose(self, ready: list[Task[Any]], busy: list[WindowDecoder[Any]]) -> Task[Any] | None:
        """Pick urgent windows first, but one of the others for each of those, so that nobody starves."""
        urgent, bulk = [task for task in ready if task.urgent], [task for task in ready if not task.urgent]
        running_urgent = sum(task.urgent for task, _ in self._running.values())
        most_bulk = max(1, self.engine.capacity - 1)
        if time.monotonic() < self._reserved_until and len(busy) - running_urgent >= most_bulk:
            bulk = []
        # An encode holds up every window in flight, so bulk work does not begin beside urgent work.
        candidates = (bulk or urgent) if self._bulk_is_due else urgent if urgent or running_urgent else bulk
        # The recording with the fewest windows in flight, so that a clip never waits behind an archive.
        return min(
            candidates, key=lambda task: (busy.count(task.decoder), self._tickets[task.decoder]), default=None
        )

    def _resume(self, window_id: int, answer: object) -> None:
        self._engine_is_full = False
        try:
            self.engine.submit(window_id, self._running[window_id][1].send(answer))
        except StopIteration as finished:
            self._end(window_id, finished.value)
        except Exception as error:
            self._end(window_id, error)

    def _end(self, window_id: int, outcome: object) -> None:
        task, steps = self._running.pop(window_id)
        self._engine_is_full = False
        steps.close()
        self.engine.release(window_id)
        self._settle(task, outcome)

    def _settle(self, task: Task[Any], outcome: object) -> None:
        with self._changed:
            task.window, task.outcome, task.done = None, outcome, True
            self._bulk_is_due = self._bulk_is_due or task.urgent
            self._changed.notify_all()
        if task.on_end is not None:
            task.on_end(task)


def _anyone_left() -> bool:
    if threading.main_thread().is_alive():
        return True
    return any(
        thread.is_alive() and not thread.daemon and thread.name != _THREAD_NAME
        for thread in threading.enumerate()
    )
