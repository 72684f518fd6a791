"""OpenAI's routes for audio and for models."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from stapes.serve.events import event_stream
from stapes.serve.jobs import Job
from stapes.serve.requests import Order, taken
from stapes.serve.responses import StreamedReply, whole_reply
from stapes.serve.service import Service


def audio_routes(service: Service) -> APIRouter:
    router = APIRouter()

    # As a dependency, the job lasts until the whole answer has been sent.
    async def work(request: Request) -> AsyncIterator[tuple[Order, Job]]:
        translating = request.scope["path"].endswith("/translations")
        async with taken(service, request, "translate" if translating else "transcribe") as running:
            yield running

    @router.post("/v1/audio/transcriptions")
    @router.post("/v1/audio/translations")
    async def transcribe(request: Request, running: Annotated[tuple[Order, Job], Depends(work)]) -> Response:
        order, job = running
        if order.stream:
            return await event_stream(request, job, StreamedReply(order, job.notes))
        result = await job.result()
        # Laying out hours of subtitles would hold up the live sessions.
        return await asyncio.wrap_future(service.threads.submit(whole_reply, order, result, job.notes))

    def describe(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": service.created, "owned_by": "stapes"}

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        names = dict.fromkeys([*service.sources, "whisper-1"])
        return {"object": "list", "data": [describe(name) for name in names]}

    @router.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        service.name_of(name)
        return describe(name)

    return router
