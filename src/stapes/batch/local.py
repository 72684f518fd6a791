"""The executor for one model in this process. Its jobs share batches, and are saved as they go."""

import contextvars
import threading
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stapes.api import Clip, Model
from stapes.batch.jobs import BatchJob
from stapes.batch.resume import PendingJob, SpanCutter
from stapes.batch.run import BatchWork, Outcomes
from stapes.errors import AudioError
from stapes.options import Options
from stapes.pipeline.recipe import chosen_options
from stapes.pipeline.stream import Stream
from stapes.results import Progress, Result, Segment
from stapes.util.notices import notify, redirect
from stapes.util.storage import as_audio

if TYPE_CHECKING:
    from stapes.batch.journal import SavedSpan


class LocalExecutor:
    def __init__(self, model: Model, work: BatchWork, cancel: threading.Event | None) -> None:
        self._model, self._work, self._cancel = model, work, cancel
        self._options = Options(**work.plan.options)
        self._cutter = SpanCutter(self._options.start)

    def outcomes(self) -> Outcomes:
        pending, reporter = [], self._work.reporter
        for one in self._work.pending:
            if one.job.namesakes and one.saved is None and self._is_written(one.job):
                yield one.job, None
            else:
                pending.append(one)
        streams = self._model.stream_many(
            map(self._item, pending), progress=self._progress, cancel=self._cancel, **self._work.plan.options
        )
        with closing(streams):
            for one in pending:
                reporter.started(one.job, one.saved.to_s if one.saved else None)
                try:
                    result = self._transcribe(one, next(streams))
                except AudioError as error:
                    yield one.job, error
                else:
                    yield one.job, result

    def _is_written(self, job: BatchJob) -> bool:
        from stapes.batch.existing import is_heard_to_be_written

        self._work.reporter.started(job, None)
        return is_heard_to_be_written(self._model, job, self._work.plan.options, self._cancel)

    def _item(self, pending: PendingJob) -> Any:
        """Return what `stream_many` takes for a job: its audio, from where an earlier run stopped."""
        job, saved = pending
        self._work.state.fingerprint(job)  # now, so that it is of the recording that is about to be read
        audio = [*map(as_audio, job.speaker_files)] or as_audio(job.audio)
        if saved is None:
            return audio
        # The speakers of a dialogue need not share a language.
        was_detected = self._options.language is None and not self._options.dialogue
        # State with no probability is from 0.1.0, where a recording kept its language to the end.
        language = saved.language if saved.language_probability is None else f"auto,{saved.language}"
        expected = {"language": language} if was_detected and saved.language else {}
        return Clip(audio, start=saved.to_s, **expected)

    def _progress(self, progress: Progress) -> None:
        self._work.reporter.progress(progress)
        self._cutter.add_window_end(progress.done_s)

    def _transcribe(self, pending: PendingJob, stream: Stream) -> Result:
        """Run a stream to its end, saving it as it goes. The result includes what earlier runs saved."""
        job, saved = pending
        self._cutter = SpanCutter(saved.to_s if saved else self._options.start)
        warnings: list[str] = []
        while (segment := _next_segment(stream, warnings)) is not None:
            self._work.reporter.segment(job, segment)
            if span := self._cutter.add_segment(segment):
                from_s, to_s, segments = span
                probability = _probability(stream, saved)
                self._work.state.save_span(
                    job, from_s, to_s, stream.language, segments, warnings, probability
                )
                warnings = []
        result = stream.result()
        if saved is None:
            return result
        unrepeated = [message for message in saved.warnings if message not in result.warnings]
        for message in unrepeated:
            notify(message)
        joined = [replace(one, id=n) for n, one in enumerate([*saved.segments, *result.segments])]
        if _seconds_in(saved.language, joined) > _seconds_in(result.language, joined):
            result = replace(result, language=saved.language, language_probability=saved.language_probability)
        else:
            result = replace(result, language_probability=_probability(stream, saved))
        # The options are the run's, and not those with which it was continued.
        made_with = result.made_with and {**result.made_with, "options": chosen_options(self._options)}
        return replace(
            result, segments=tuple(joined), warnings=(*unrepeated, *result.warnings), made_with=made_with
        )


def _probability(stream: Stream, saved: "SavedSpan | None") -> float | None:
    """Return the language's probability. A continued recording keeps that of its start."""
    if saved and saved.language_probability is not None and saved.language == stream.language:
        return saved.language_probability
    return stream.language_probability


def _seconds_in(language: str | None, segments: list[Segment]) -> float:
    return sum(one.end - one.start for one in segments if one.language == language)


def _next_segment(stream: Stream, warnings: list[str]) -> Segment | None:
    """Return the next segment, if any, adding to `warnings` those that the stream gives on the way."""
    outside = contextvars.copy_context()

    def keep_and_pass_on(message: str) -> None:
        warnings.append(message)
        outside.run(notify, message)

    with redirect(keep_and_pass_on):
        return next(stream, None)
