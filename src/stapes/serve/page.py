"""The web page's files, and the routes under /page that only it uses."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from importlib import resources
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.responses import PlainTextResponse

import stapes
from stapes.languages import LANGUAGES
from stapes.results import Progress, Result, Segment
from stapes.serve.bodies import chunks
from stapes.serve.errors import Refusal
from stapes.serve.events import event_stream
from stapes.serve.jobs import Job, Update
from stapes.serve.requests import taken
from stapes.serve.service import Service

# Not from `mimetypes`: on Windows that reads the registry, where scripts are often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_TRANSCRIPT_BYTES = 32_000_000  # over a day of talk, with every word's time
_LATEST_S = 1e9
_TRANSCRIPT = TypeAdapter(Result)


def page_files() -> dict[str, tuple[bytes, str]]:
    """The content and the type of each, by its path. All are read now, so no request ever opens a file."""
    return {
        "/" if file.name == "index.html" else f"/static/{file.name}": (file.read_bytes(), kind)
        for file in (resources.files("stapes.serve") / "static").iterdir()
        if (kind := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    }


def page_routes(service: Service, files: Mapping[str, tuple[bytes, str]]) -> APIRouter:
    router = APIRouter()

    async def file(request: Request) -> Response:
        content, kind = files[request.scope["route"].path]
        return Response(content, media_type=kind)

    for path in files:
        router.add_api_route(path, file, methods=["GET", "HEAD"])

    @router.get("/page/settings")
    async def settings() -> dict[str, Any]:
        known = {name: (await service.model(name)).languages for name in service.sources}
        return {
            "models": [{"name": name, "languages": codes} for name, codes in known.items()],
            "languages": LANGUAGES,
            "language": service.defaults.get("language"),
            "max_upload_bytes": service.limits.upload_bytes,
        }

    async def work(request: Request) -> AsyncIterator[Job]:
        async with taken(service, request, None) as (_, job):
            yield job

    @router.post("/page/transcribe")
    async def transcribe(request: Request, job: Annotated[Job, Depends(work)]) -> Response:
        return await event_stream(request, job, lambda update: _events(update, job.notes))

    @router.post("/page/render/{format}")
    async def render(request: Request, format: str) -> Response:
        with service.requests.place():
            parts = [
                part async for part in chunks(request, _MAX_TRANSCRIPT_BYTES, service.limits.client_timeout)
            ]
            return await asyncio.wrap_future(service.threads.submit(_render, b"".join(parts), format))

    return router


def _events(update: Update, notes: list[str]) -> Iterator[dict[str, Any]]:
    match update:
        case Segment():
            yield {"type": "segment", "segment": update}
        case Progress():
            yield {"type": "progress", "done": update.done_s, "total": update.total_s}
        case Result():
            summary = {key: value for key, value in vars(update).items() if key != "segments"}
            yield {"type": "done", "summary": summary, "warnings": notes}


def _render(document: bytes, format: str) -> Response:
    """A transcript that the page has corrected, through the writers that the command uses."""
    try:
        result = _TRANSCRIPT.validate_json(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise Refusal.invalid(None, f"this is no transcript: {place or 'the body'}: {first['msg']}") from None
    times = [result.duration]
    for segment in result.segments:
        times += [segment.start, segment.end]
        times += [time for word in segment.words or () for time in (word.start, word.end)]
    if not all(0 <= time <= _LATEST_S for time in times):
        raise Refusal.invalid(None, "the transcript has a time that no recording could have")
    return PlainTextResponse(stapes.render(result, format))
