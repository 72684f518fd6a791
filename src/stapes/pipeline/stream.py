"""A recording's segments, as they become ready."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Self

from stapes.errors import CancelledError
from stapes.options import is_replacement
from stapes.pipeline.read_ahead import ReadAhead
from stapes.pipeline.scheduler import FORKED, Scheduler
from stapes.pipeline.sources import WindowSource
from stapes.results import Progress, Result, Segment
from stapes.util import log
from stapes.util.notices import notify

_LOG_EVERY_S = 60.0  # of audio


class Stream:
    """An iterator of segments. Closing it, or dropping it, cancels the rest of the work."""

    def __init__(
        self,
        source: WindowSource,
        read_ahead: ReadAhead,
        scheduler: Scheduler,
        progress: Callable[[Progress], None] | None,
        cancel: threading.Event | None,
    ) -> None:
        self._source, self._read_ahead, self._scheduler = source, read_ahead, scheduler
        self._progress, self._cancel = progress, cancel
        self._segments: list[Segment] = []
        self._replacer = None
        if any(map(is_replacement, source.options.glossary)):
            from stapes.writers.replacing import Replacer  # few starts need it

            self._replacer = Replacer(source.options.glossary)
        self._given = self._warned = 0
        self._languages: set[str | None] = set()
        self._log_at_s = 0.0
        self._diarized_s: float | None = None
        self._complete = self._closed = self._reported = self._drained = False

    @property
    def name(self) -> str:
        """The recording, as messages name it."""
        return self._source.name

    @property
    def language(self) -> str | None:
        """The spoken language, from the first segment on. In a dialogue, that of whoever has spoken most."""
        decoder = self._source.decoder
        return decoder.language if decoder else None

    @property
    def language_probability(self) -> float | None:
        """Not public: it is for the resume state."""
        decoder = self._source.decoder
        return decoder.language_probability if decoder else None

    def skip_windows_before(self, time_s: float) -> None:
        """Decode no window that ends sooner. Not public: it is for a continuation, before the first read."""
        self._source.skips_before_s = time_s

    def result(self) -> Result:
        """Finish the work, and return the whole transcript, with the segments that were already read."""
        for _ in self:
            pass
        if not self._complete:
            raise self._source.error or CancelledError(f"{self.name}: the stream was closed before its end")
        return Result(
            segments=tuple(self._segments),
            language=self.language,
            language_probability=self.language_probability,
            duration=self._source.duration_s or 0.0,
            speakers=self._source.speakers,
            turns=self._source.turns,
            warnings=tuple(self._source.warnings),
            task=self._source.options.task,
            made_with=self._source.made_with,
        )

    def close(self) -> None:
        self._closed = True
        self._source.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Segment:
        try:
            while not self._closed:
                if self._cancel is not None and self._cancel.is_set():
                    self._read_ahead.cancel()
                    raise CancelledError(f"{self.name}: the transcription was cancelled")
                while self._warned < len(self._source.warnings):
                    self._warned += 1
                    notify(self._source.warnings[self._warned - 1])
                if self._given < len(self._segments):
                    self._given += 1
                    return self._segments[self._given - 1]
                self._work()
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def _work(self) -> None:
        source = self._source
        if self._scheduler.is_inherited:  # reading on would also move the parent's place in the file
            raise CancelledError(f"{self.name}: the stream cannot go on: {FORKED}")
        if source.queue and source.queue[0].task.done:
            segments, done_s = source.take(source.queue.popleft())
            self._add(segments)
            if source.queue or not source.finished:
                self._report(done_s)
        elif source.finished and not source.queue and not self._drained:
            self._drained = True
            self._add(source.take_rest())
            source.warn_about(self._segments)
        elif source.finished and not source.queue:
            if source.error is not None:
                raise source.error
            self._report(source.duration_s or 0.0)
            self._complete = self._closed = True
            log.info(
                "%s: finished, %.1f s in %d segments", self.name, source.duration_s or 0, len(self._segments)
            )
        elif source.diarized_s != self._diarized_s:
            self._diarized_s = source.diarized_s
            self._report(source.options.start)
        elif not self._read_ahead.read_more(source):
            if not self._reported:  # so that a bar knows its length before the first batch ends
                self._report(source.options.start)
            self._scheduler.wait(source.queue[0].task)

    def _add(self, segments: list[Segment]) -> None:
        if self._replacer is not None:
            segments = self._replacer.add(segments) + (self._replacer.finish() if self._drained else [])
        for segment in segments:
            if segment.language not in self._languages:
                self._languages.add(segment.language)
                log.info("%s: language %s, from %.1f s", self.name, segment.language, segment.start)
        self._segments += [
            dataclasses.replace(one, id=n) for n, one in enumerate(segments, len(self._segments))
        ]

    def _report(self, done_s: float) -> None:
        self._reported = True
        if done_s >= self._log_at_s:
            self._log_at_s, total_s = done_s + _LOG_EVERY_S, self._source.duration_s
            log.info("%s: at %.0f s%s", self.name, done_s, f" of {total_s:.0f} s" if total_s else "")
        if self._progress is not None:
            total_s = self._source.duration_s
            total_s = None if total_s is None else max(total_s, done_s)
            self._progress(Progress(done_s=done_s, total_s=total_s, diarized_s=self._source.diarized_s))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
