"""Requests that wait for a whole transcript. One that repeats a dropped request takes up its work.

A client that times out sends the same request again within seconds. So a dropped job runs on for a moment,
and the repeat follows it. Then it stops, and only its text is kept, from which a later repeat continues.
"""

import asyncio
import hashlib
import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from starlette.requests import Request
from starlette.responses import Response

from stapes.batch.journal import SavedSpan
from stapes.errors import CancelledError
from stapes.results import Result
from stapes.serve.errors import ApiError
from stapes.serve.jobs import TranscriptionJob
from stapes.serve.rendering import on_disconnect, while_connected
from stapes.serve.requests import Form, TranscriptionRequest
from stapes.serve.responses import Transcript, complete_response
from stapes.serve.service import Service

Responder: TypeAlias = Callable[[Transcript, threading.Event], Response]

_KEPT_S = 600.0
# OpenAI's clients wait 0.5 s before the first repeat, and twice as long each time, up to 8 s.
_LEAST_GRACE_S, _MOST_GRACE_S = 2.0, 10.0
_BLOCK_BYTES = 1 << 20


@dataclass
class _Work:
    job: TranscriptionJob
    outcome: "asyncio.Task[Result | ApiError]"
    began: float = field(default_factory=time.monotonic)
    timers: tuple[asyncio.TimerHandle, ...] = ()

    def stop_timers(self) -> None:
        for timer in self.timers:
            timer.cancel()


class RepeatableRequests:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._dropped: dict[bytes, _Work] = {}
        """By the digest of the request and its key, the oldest first."""
        self._running: set[asyncio.Task[Result | ApiError]] = set()

    async def answer(
        self,
        request: Request,
        form: Form,
        params: TranscriptionRequest,
        respond: Responder = complete_response,
    ) -> Response:
        """Transcribe a form, and return what `respond` makes of that on a thread."""
        digest = partial(_digest, request.state.owner, form, params)
        key = await while_connected(self._service, request, digest)
        work = await self._take_up(key, form, params)
        left: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        try:
            with on_disconnect(request, partial(left.set_result, None)):
                await asyncio.wait({work.outcome, left}, return_when=asyncio.FIRST_COMPLETED)
            if left.done():
                raise CancelledError
            if isinstance(result := work.outcome.result(), ApiError):
                raise result
            transcript = Transcript(params, result, [*params.warnings, *work.job.warnings])
            return await while_connected(self._service, request, partial(respond, transcript))
        except CancelledError:
            self._keep(key, work, form.upload_s)
            raise
        finally:
            request.state.record.audio_s = work.job.audio_s

    async def stop(self) -> None:
        """Forget the dropped requests, and wait until their work has ended."""
        for key in [*self._dropped]:
            self._forget(key)
        await asyncio.gather(*self._running)

    async def _take_up(self, key: bytes, form: Form, params: TranscriptionRequest) -> _Work:
        spans: Sequence[SavedSpan] = ()
        if dropped := self._dropped.pop(key, None):
            dropped.stop_timers()
            is_running = not (dropped.job.cancel.is_set() or dropped.outcome.done())
            if is_running or isinstance(await dropped.outcome, Result):
                return dropped
            spans = dropped.job.spans
        job = TranscriptionJob(self._service, params.model, form.uploads, params.options, spans=spans)
        self._running.add(outcome := asyncio.create_task(_run(job, form.files.pop_all())))
        outcome.add_done_callback(self._running.discard)
        return _Work(job, outcome)

    def _keep(self, key: bytes, work: _Work, upload_s: float) -> None:
        if key in self._dropped:
            self._forget(key)
        elif len(self._dropped) == self._service.limits.max_queue:
            self._forget(next(iter(self._dropped)))
        grace_s = min(max((time.monotonic() - work.began) / 2, _LEAST_GRACE_S), _MOST_GRACE_S) + upload_s
        later = asyncio.get_running_loop().call_later
        work.timers = later(grace_s, work.job.cancel.set), later(_KEPT_S, self._forget, key)
        self._dropped[key] = work

    def _forget(self, key: bytes) -> None:
        work = self._dropped.pop(key)
        work.stop_timers()
        work.job.cancel.set()


async def _run(job: TranscriptionJob, files: AsyncExitStack) -> Result | ApiError:
    async with files:
        return await job.run()


def _digest(owner: str | None, form: Form, params: TranscriptionRequest, cancel: threading.Event) -> bytes:
    """Return a digest of all that a transcript depends on. With the owner in it, keys share nothing."""
    files = [(upload.name, upload.seek(0, 2)) for upload in form.uploads]
    digest = hashlib.sha256(json.dumps([owner, params.model, params.options, files], sort_keys=True).encode())
    for upload in form.uploads:
        for block in iter(partial(upload.rewound().read, _BLOCK_BYTES), b""):
            if cancel.is_set():
                raise CancelledError
            digest.update(block)
    return digest.digest()
