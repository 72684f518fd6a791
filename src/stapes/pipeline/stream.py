"""A recording's segments, as they become ready."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Self

from stapes.errors import CancelledError
from stapes.pipeline.scheduler import Scheduler
from stapes.pipeline.sources import ReadAhead, WindowSource
from stapes.results import Progress, Result, Segment

_CANCEL_POLL_S = 0.05


class Stream:
    """An iterator of segments. Closing it, or dropping it, cancels the rest of the work."""

    def __init__(
        self,
        reading: WindowSource,
        read_ahead: ReadAhead,
        scheduler: Scheduler,
        progress: Callable[[Progress], None] | None,
        cancel: threading.Event | None,
    ) -> None:
        self._reading, self._read_ahead, self._scheduler = reading, read_ahead, scheduler
        self._progress, self._cancel = progress, cancel
        self._segments: list[Segment] = []
        self._given = 0
        self._complete = self._closed = self._reported = self._drained = False

    @property
    def name(self) -> str:
        """The recording, as messages name it."""
        return self._reading.name

    @property
    def language(self) -> str | None:
        """Known from the first segment on. In a dialogue, the language of whoever has spoken most."""
        transcriber = self._reading.transcriber
        return transcriber.language if transcriber else None

    def result(self) -> Result:
        """Finish the work, and give the whole transcript, with the segments that were already read."""
        for _ in self:
            pass
        if not self._complete:
            raise self._reading.error or CancelledError(f"{self.name}: the stream was closed before its end")
        transcriber = self._reading.transcriber
        return Result(
            segments=tuple(self._segments),
            language=self.language,
            language_probability=transcriber.language_probability if transcriber else None,
            duration=self._reading.duration_s or 0.0,
            speakers=self._reading.speakers,
        )

    def close(self) -> None:
        self._closed = True
        self._reading.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Segment:
        try:
            while not self._closed:
                if self._cancel is not None and self._cancel.is_set():
                    self._read_ahead.cancel()
                    raise CancelledError(f"{self.name}: the transcription was cancelled")
                if self._given < len(self._segments):
                    self._given += 1
                    return self._segments[self._given - 1]
                self._work()
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def _work(self) -> None:
        reading = self._reading
        if reading.tasks and (outcome := reading.tasks[0].outcome) is not None:
            task = reading.tasks.popleft()
            if isinstance(outcome, BaseException):
                raise outcome
            segments, done_s = reading.take(task, outcome)
            self._add(segments)
            if reading.tasks or not reading.finished:
                self._report(done_s)
        elif reading.finished and not reading.tasks and not self._drained:
            self._drained = True
            self._add(reading.take_rest())
        elif reading.finished and not reading.tasks:
            if reading.error is not None:
                raise reading.error
            self._report(reading.duration_s or 0.0)
            self._complete = self._closed = True
        elif not self._read_ahead.read_more(reading):
            if not self._reported:  # so that a bar knows its length before the first batch ends
                self._report(reading.options.start)
            self._scheduler.wait(reading.tasks[0], _CANCEL_POLL_S)

    def _add(self, segments: list[Segment]) -> None:
        self._segments += [
            dataclasses.replace(one, id=n) for n, one in enumerate(segments, len(self._segments))
        ]

    def _report(self, done_s: float) -> None:
        self._reported = True
        if self._progress is not None:
            total_s = self._reading.duration_s
            self._progress(Progress(done_s=done_s, total_s=None if total_s is None else max(total_s, done_s)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
