"""A job's life: it waits for its turn, runs, and is kept until it expires or is deleted."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field, replace

from stapes.batch.journal import SavedSpan
from stapes.results import Result
from stapes.serve.background.store import Job, JobStore
from stapes.serve.bodies import no_storage
from stapes.serve.errors import CLIENT_LEFT, ApiError, log
from stapes.serve.jobs import TranscriptionJob, Upload, describe_upload
from stapes.serve.requests import Form, TranscriptionRequest
from stapes.serve.service import RequestRecord, Service
from stapes.serve.speakers import without_extras

_RUNNING_PER_KEY = 4
"""Enough to fill a batch, and for a short job to pass a long one. More would only hold audio in memory."""
_SUSPECT_CRASHES, _MOST_CRASHES = 2, 4
"""Jobs that ran in this many crashes run one at a time, so that only the one which causes them fails."""


@dataclass
class _Unfinished:
    """What a job holds until it has an outcome."""

    job: Job
    uploads: Sequence[Upload] = ()
    """Empty if the store has the recordings."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Its place in the queue, and its uploads."""
    task: "asyncio.Task[None] | None" = None
    work: TranscriptionJob | None = None
    cancelled: bool = False
    """By its owner. A job that is only interrupted, as the server stops, stays in the store as it was."""
    saves_spans: bool = True
    crashes: int = 0

    @property
    def is_suspect(self) -> bool:
        return self.crashes >= _SUSPECT_CRASHES


class JobRunner:
    """It is used only on the event loop's thread."""

    def __init__(self, service: Service, store: JobStore) -> None:
        self._service, self.store = service, store
        self._jobs = {job.id: job for job in store.found}
        self._unfinished: dict[str, _Unfinished] = {}
        self._arriving = Counter[str | None]()
        store.found = []
        for job in self._jobs.values():
            if job.finished_at is None:
                self._enqueue(_Unfinished(job, crashes=store.crashes[job.id]))

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    def owned_by(self, owner: str | None) -> list[Job]:
        return [self._current(job) for job in self._jobs.values() if job.owner == owner]

    def get(self, owner: str | None, id: str) -> Job:
        """Return a job of this owner's. Another's is answered just as one that never was."""
        if (job := self._jobs.get(id)) is None or job.owner != owner:
            raise no_such_job()
        return self._current(job)

    async def submit(self, owner: str | None, form: Form, request: TranscriptionRequest) -> Job:
        if len(self.owned_by(owner)) + self._arriving[owner] >= (most := self._service.limits.max_jobs):
            message = f"this server keeps {most} jobs for a key (--max-jobs); delete some that have ended"
            raise ApiError(429, "too_many_jobs", message)
        job = Job(
            id=f"job_{secrets.token_hex(16)}",
            owner=owner,
            request=request,
            file_names=[upload.name for upload in form.uploads],
            created_at=time.time(),
            warnings=request.warnings,
        )
        self._arriving[owner] += 1
        try:
            await asyncio.wrap_future(self._service.threads.submit(self._admit, job, form.uploads))
        finally:
            self._arriving -= Counter([owner])
        if self._service.stopping.is_set() and not self.store.folder:
            raise ApiError.shutting_down()
        self._jobs[job.id] = job
        self._enqueue(
            _Unfinished(job) if self.store.folder else _Unfinished(job, form.uploads, form.files.pop_all())
        )
        self.start_waiting()
        return job

    async def cancel(self, job: Job) -> None:
        """Stop a job, unless it has ended, and wait until it has."""
        if entry := self._unfinished.get(job.id):
            entry.cancelled = True
            await asyncio.shield(self._stop(entry))

    async def delete(self, job: Job) -> None:
        await self.cancel(job)
        try:
            await asyncio.to_thread(self.store.delete, job)
        except OSError as error:
            raise _store_failed(error) from None
        self._jobs.pop(job.id, None)

    def expires_at(self, job: Job) -> float | None:
        return None if job.finished_at is None else job.finished_at + self._service.limits.keep_results

    async def delete_expired(self) -> None:
        now = time.time()
        for job in [job for job in self._jobs.values() if (self.expires_at(job) or now) < now]:
            self._jobs.pop(job.id, None)
            try:
                await asyncio.to_thread(self.store.delete, job)
            except OSError as error:  # the next server tries again
                _store_failed(error)

    def start_waiting(self) -> None:
        """Start the jobs whose turn has come, or interrupt them all if the server is stopping."""
        running = Counter(entry.job.owner for entry in self._unfinished.values() if entry.task)
        suspect_runs = any(entry.is_suspect and entry.task for entry in self._unfinished.values())
        for entry in self._unfinished.values():
            if self._service.stopping.is_set():
                self._stop(entry)
                continue
            has_room = running[entry.job.owner] < _RUNNING_PER_KEY and not (entry.is_suspect and suspect_runs)
            if self._service.models.ready and not entry.task and has_room:
                running[entry.job.owner] += 1
                suspect_runs |= entry.is_suspect
                entry.task = asyncio.create_task(self._run(entry))

    def _admit(self, job: Job, uploads: Sequence[Upload]) -> None:
        """Refuse at once what is plainly no recording or too long, and store the rest."""
        limit_s = self._service.limits.max_duration
        lengths = [describe_upload(upload, limit_s).duration_s for upload in uploads]
        job.total_s = max(filter(None, lengths), default=None)
        try:
            self.store.add(job, uploads)
        except OSError as error:
            raise no_storage(error) from None

    def _enqueue(self, entry: _Unfinished) -> None:
        entry.held.enter_context(self._service.requests.occupy())
        self._unfinished[entry.job.id] = entry

    def _current(self, job: Job) -> Job:
        """Return the job, with the progress that its thread has made."""
        if (entry := self._unfinished.get(job.id)) and entry.work:
            _note_progress(job, entry.work)
        return job

    def _stop(self, entry: _Unfinished) -> "asyncio.Task[None]":
        if entry.work:
            entry.work.cancel.set()
        entry.task = entry.task or asyncio.create_task(self._run(entry))
        return entry.task

    async def _run(self, entry: _Unfinished) -> None:
        job, record = entry.job, RequestRecord()
        async with entry.held:
            try:
                outcome = await self._transcribe(entry)
            except Exception as error:
                outcome = _store_failed(error) if isinstance(error, OSError) else ApiError.of(error)
            if entry.work:
                _note_progress(job, entry.work)
                record.audio_s = entry.work.audio_s
            status = 200 if isinstance(outcome, Result) else outcome.status
            if status != CLIENT_LEFT or entry.cancelled:
                await self._finish(job, outcome)
                self._service.record("job", status, record)
            else:
                await _note(self.store.end_runs, job)
            del self._unfinished[job.id]
        self.start_waiting()

    async def _transcribe(self, entry: _Unfinished) -> Result | ApiError:
        job, service = entry.job, self._service
        spans = await asyncio.to_thread(self.store.spans, job)
        await _note(self.store.begin_run, job)
        if entry.cancelled or service.stopping.is_set():
            return ApiError.cancelled()
        if entry.crashes >= _MOST_CRASHES:
            message = f"the server died {entry.crashes} times while running this job; it may lack memory"
            log.error("a job was given up: %s", message)
            return ApiError(500, "job_crashed", message)

        def save(span: SavedSpan) -> None:
            try:
                if entry.saves_spans:
                    self.store.add_span(job, span)
            except OSError as error:  # no reason to lose the transcript, but later spans would follow a gap
                entry.saves_spans = False
                _store_failed(error)

        with ExitStack() as files:
            uploads = entry.uploads or self.store.open_recordings(job, files)
            model = service.names.resolve(job.request.model)  # an earlier server may have had other models
            entry.work = TranscriptionJob(
                service, model, uploads, job.request.options, spans=spans, on_span=save
            )
            job.status = "running"
            return await entry.work.run()

    async def _finish(self, job: Job, outcome: Result | ApiError) -> None:
        """Store the outcome, and only then show it."""
        ended = _ended(job, outcome)
        try:
            await asyncio.to_thread(
                self.store.finish, ended, outcome if isinstance(outcome, Result) else None
            )
        except OSError as error:
            ended = _ended(job, _store_failed(error))
        vars(job).update(vars(ended))


def no_such_job() -> ApiError:
    return ApiError(404, "job_not_found", "there is no such job; it may have expired")


async def _note(write: Callable[[Job], None], job: Job) -> None:
    """Write to the store what a job can do without."""
    try:
        await asyncio.to_thread(write, job)
    except OSError as error:
        _store_failed(error)


def _note_progress(job: Job, work: TranscriptionJob) -> None:
    job.done_s, job.total_s = work.progress.done_s, work.progress.total_s or job.total_s
    job.warnings = [*dict.fromkeys([*job.warnings, *work.warnings])]


def _ended(job: Job, outcome: Result | ApiError) -> Job:
    request = replace(job.request, options=without_extras(job.request.options))  # no voice outlasts its use
    job = replace(job, request=request, finished_at=time.time())
    if isinstance(outcome, Result):
        return replace(job, status="completed")
    if outcome.status == CLIENT_LEFT:
        return replace(job, status="cancelled")
    return replace(job, status="failed", error=(outcome.status, outcome.code, str(outcome), outcome.param))


def _store_failed(error: OSError) -> ApiError:
    log.error("the store of jobs failed: %s", error.strerror)
    return ApiError(507, "insufficient_storage", f"the server's store of jobs failed: {error.strerror}")
