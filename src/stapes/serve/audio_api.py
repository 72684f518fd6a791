"""OpenAI's routes for audio and for models."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from stapes.serve.jobs import TranscriptionJob
from stapes.serve.requests import TranscriptionRequest, handle_upload
from stapes.serve.responses import TranscriptEvents, complete_response
from stapes.serve.service import Service
from stapes.serve.sse import event_stream


def audio_routes(service: Service) -> APIRouter:
    router = APIRouter()

    # As a dependency, the job lasts until the whole response has been sent.
    async def running_job(request: Request) -> AsyncIterator[tuple[TranscriptionRequest, TranscriptionJob]]:
        translating = request.scope["path"].endswith("/translations")
        async with handle_upload(service, request, "translate" if translating else "transcribe") as running:
            yield running

    @router.post("/v1/audio/transcriptions")
    @router.post("/v1/audio/translations")
    async def transcribe(
        request: Request,
        running: Annotated[tuple[TranscriptionRequest, TranscriptionJob], Depends(running_job)],
    ) -> Response:
        params, job = running
        if params.stream:
            return await event_stream(request, job, TranscriptEvents(params, job.warnings))
        result = await job.result()
        # Laying out hours of subtitles would hold up the live sessions.
        return await asyncio.wrap_future(
            service.threads.submit(complete_response, params, result, job.warnings)
        )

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
