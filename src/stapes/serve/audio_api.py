"""OpenAI's routes for audio and for models."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from stapes.serve.repeats import RepeatableRequests
from stapes.serve.requests import follow_job, parse_request, receive_form
from stapes.serve.responses import TranscriptEvents
from stapes.serve.service import Service
from stapes.serve.sse import event_stream


def audio_routes(service: Service, requests: RepeatableRequests) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/audio/transcriptions")
    @router.post("/v1/audio/translations")
    async def transcribe(request: Request, held: Annotated[AsyncExitStack, Depends(_until_sent)]) -> Response:
        form = await held.enter_async_context(receive_form(service, request))
        translating = request.scope["path"].endswith("/translations")
        params = parse_request(service, form, "translate" if translating else "transcribe")
        if not params.stream:
            return await requests.answer(request, form, params)
        job = await held.enter_async_context(follow_job(service, request, form, params))
        return await event_stream(request, job, TranscriptEvents(params, job.warnings))

    def describe(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": service.created, "owned_by": "stapes"}

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [*map(describe, service.names.listed)]}

    @router.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        service.names.resolve(name)
        return describe(name)

    return router


async def _until_sent() -> AsyncIterator[AsyncExitStack]:
    """Give a stack that, as a dependency, lasts until the whole response has been sent."""
    async with AsyncExitStack() as stack:
        yield stack
