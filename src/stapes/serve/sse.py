"""A job's updates as server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import StreamingResponse

from stapes.results import Result
from stapes.serve.errors import CLIENT_LEFT, ApiError
from stapes.serve.jobs import JobUpdate, TranscriptionJob

_HEARTBEAT_S = 15  # proxies and clients give up on a silent connection


async def event_stream(
    request: Request, job: TranscriptionJob, to_events: Callable[[JobUpdate], Iterable[dict[str, Any]]]
) -> StreamingResponse:
    """Return a response that streams the job. It waits for the first update, so a bad file gets a 400."""

    async def lines(update: JobUpdate | None) -> AsyncIterator[bytes]:
        # The status that was sent is 200 whatever happens, so the metrics get another.
        request.state.outcome = CLIENT_LEFT
        try:
            while True:
                yield b":\n\n" if update is None else b"".join(map(_line, to_events(update)))
                if isinstance(update, Result):
                    request.state.outcome = 200
                    return
                update = await _next_or_heartbeat(job)
        except ApiError as error:
            request.state.outcome = error.status
            yield _line({"type": "error", "error": error.fields()})

    return StreamingResponse(
        lines(await _next_or_heartbeat(job)),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


async def _next_or_heartbeat(job: TranscriptionJob) -> JobUpdate | None:
    try:
        async with asyncio.timeout(_HEARTBEAT_S):
            return await job.next_update()
    except TimeoutError:
        return None


def _line(event: dict[str, Any]) -> bytes:
    return b"data: " + to_json(event, inf_nan_mode="strings") + b"\n\n"
