"""The executor for one model in this process. Its jobs share batches, and are saved as they go."""

import threading
from contextlib import closing
from functools import partial
from typing import Any

from stapes.api import Clip, Model
from stapes.batch.continuation import Continuation
from stapes.batch.jobs import BatchJob
from stapes.batch.resume import PendingJob
from stapes.batch.run import BatchWork, Outcomes
from stapes.errors import AudioError
from stapes.options import Options
from stapes.pipeline.stream import Stream
from stapes.results import Progress, Result
from stapes.util.storage import as_audio


class LocalExecutor:
    def __init__(self, model: Model, work: BatchWork, cancel: threading.Event | None) -> None:
        self._model, self._work, self._cancel = model, work, cancel
        self._options = Options(**work.plan.options)
        self._current = Continuation(self._options, None)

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
        """Return what `stream_many` takes for a job."""
        job, saved = pending
        self._work.state.fingerprint(job)  # now, so that it is of the recording that is about to be read
        overrides = saved and Continuation(self._options, saved).overrides
        return Clip(_audio_of(job), **overrides) if overrides else _audio_of(job)

    def _progress(self, progress: Progress) -> None:
        self._work.reporter.progress(self._current.follow(progress))

    def _transcribe(self, pending: PendingJob, stream: Stream) -> Result:
        job, saved = pending
        self._current = Continuation(self._options, saved)
        reporter, state = self._work.reporter, self._work.state

        def reopen(overrides: dict[str, Any]) -> Stream:
            options = self._work.plan.options | overrides
            return self._model.stream(_audio_of(job), progress=self._progress, cancel=self._cancel, **options)

        return self._current.run(
            stream, reopen, partial(reporter.segment, job), partial(state.save_span, job)
        )


def _audio_of(job: BatchJob) -> Any:
    return [*map(as_audio, job.speaker_files)] or as_audio(job.audio)
