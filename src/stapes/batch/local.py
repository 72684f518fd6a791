"""The executor for one model in this process. Its jobs share batches, and are saved as they go."""

import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from stapes.batch.resume import PendingJob, SpanCutter
from stapes.batch.run import BatchWork, Outcomes
from stapes.errors import AudioError
from stapes.options import Options
from stapes.results import Progress, Result
from stapes.util.storage import as_audio

if TYPE_CHECKING:
    from stapes.api import Model
    from stapes.pipeline.stream import Stream


class LocalExecutor:
    def __init__(self, model: "Model", work: BatchWork, cancel: threading.Event | None) -> None:
        self._model, self._work, self._cancel = model, work, cancel
        self._options = Options(**work.plan.options)
        self._cutter = SpanCutter(self._options.start)

    def outcomes(self) -> Outcomes:
        pending, reporter = self._work.pending, self._work.reporter
        with closing(self._streams()) as streams:
            for number, one in enumerate(pending, 1):
                reporter.started(one.job, number, len(pending), one.saved.to_s if one.saved else None)
                try:
                    result = self._transcribe(one, next(streams))
                except AudioError as error:
                    yield one.job, error
                else:
                    yield one.job, result

    def _streams(self) -> Generator["Stream", None, None]:
        for own, group in groupby(self._work.pending, self._own_options):
            audios = ([*map(as_audio, job.speaker_files)] or as_audio(job.audio) for job, _ in list(group))
            options = self._work.plan.options | own
            yield from self._model.stream_many(
                audios, progress=self._progress, cancel=self._cancel, **options
            )

    def _own_options(self, pending: PendingJob) -> dict[str, Any]:
        """Return the options with which a job continues where an earlier run stopped."""
        if (saved := pending.saved) is None:
            return {}
        # The speakers of a dialogue need not share a language.
        was_detected = self._options.language is None and not self._options.dialogue
        return {"start": saved.to_s} | ({"language": saved.language} if was_detected else {})

    def _progress(self, progress: Progress) -> None:
        self._work.reporter.progress(progress)
        self._cutter.add_window_end(progress.done_s)

    def _transcribe(self, pending: PendingJob, stream: "Stream") -> Result:
        """Run a stream to its end, saving it as it goes. The result includes what earlier runs saved."""
        job, saved = pending
        self._cutter = SpanCutter(saved.to_s if saved else self._options.start)
        for segment in stream:
            self._work.reporter.segment(job, segment)
            if span := self._cutter.add_segment(segment):
                from_s, to_s, segments = span
                self._work.state.save_span(job, from_s, to_s, stream.language, segments)
        result = stream.result()
        if saved is None:
            return result
        joined = (replace(one, id=n) for n, one in enumerate([*saved.segments, *result.segments]))
        return replace(result, segments=tuple(joined))
