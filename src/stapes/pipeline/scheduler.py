"""The one owner of an engine. Windows from every recording and thread share its batches."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from stapes.engines import Decoded, Engine
from stapes.errors import CancelledError
from stapes.options import Options
from stapes.pipeline.transcriber import Steps
from stapes.pipeline.windows import Window
from stapes.results import Segment


class Hearer(Protocol):
    """What turns a window into segments, as `Transcriber` does."""

    options: Options

    @property
    def sequential(self) -> bool: ...

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps: ...


@dataclass(eq=False)
class Task:
    """A window on its way through the scheduler."""

    transcriber: Hearer
    window: Window | None
    """Dropped when the task ends, so that results which wait to be read hold no audio."""
    end_s: float
    outcome: list[Segment] | BaseException | None = None
    cancelled: bool = False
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

    def submit(self, task: Task) -> None:
        with self._changed:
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
            if not ready:
                return False
            # The recording with the fewest windows in flight, so that a clip never waits behind an archive.
            task = min(ready, key=lambda task: busy.count(task.transcriber))
            slot = self.engine.admit(task.transcriber.options)
            if slot is None:
                return False
            self._waiting.remove(task)
        assert task.window is not None
        self._running[slot] = task, task.transcriber.transcribe(task.window, slot, task.stop_if_cancelled)
        self._resume(slot, None)
        return True

    def _resume(self, slot: int, decoded: Decoded | None) -> None:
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
            self._changed.notify_all()
        if task.on_end is not None:
            task.on_end(task)
