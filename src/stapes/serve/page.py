"""The web page's files, and the routes under /page that only it uses."""

import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from importlib import resources
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.responses import PlainTextResponse

from stapes.languages import LANGUAGES
from stapes.options import Options
from stapes.results import Progress, Result, Segment
from stapes.serve import rendering
from stapes.serve.bodies import body_chunks
from stapes.serve.jobs import JobUpdate, TranscriptionJob
from stapes.serve.requests import handle_upload
from stapes.serve.service import Service
from stapes.serve.sse import event_stream

# Not from `mimetypes`: on Windows that reads the registry, where scripts are often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_TRANSCRIPT_BYTES = 32_000_000  # over a day of talk, with every word's time


def page_files() -> dict[str, tuple[bytes, str]]:
    """Return each file's content and type by its path. All are read now, so no request opens a file."""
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
        known = {name: await service.models.languages(name) for name in service.names.sources}
        return {
            "models": [{"name": name, "languages": codes} for name, codes in known.items()],
            "languages": LANGUAGES,
            "language": Options(language=service.defaults.get("language")).language,
            "max_upload_bytes": service.limits.upload_bytes,
        }

    async def running_job(request: Request) -> AsyncIterator[TranscriptionJob]:
        async with handle_upload(service, request, None) as (_, job):
            yield job

    @router.post("/page/transcribe")
    async def transcribe(
        request: Request, job: Annotated[TranscriptionJob, Depends(running_job)]
    ) -> Response:
        return await event_stream(request, job, lambda update: _events(update, job.warnings))

    @router.post("/page/render/{format}")
    async def render(request: Request, format: str) -> Response:
        with service.requests.acquire():
            parts = [
                part
                async for part in body_chunks(request, _MAX_TRANSCRIPT_BYTES, service.limits.client_timeout)
            ]

            def write(cancel: threading.Event) -> Response:
                """Write a transcript that the page has corrected, with the writers that the command uses."""
                result = rendering.parse_transcript(b"".join(parts))
                return PlainTextResponse(rendering.render(result, format, cancel))

            return await rendering.while_connected(service, request, write)

    return router


def _events(update: JobUpdate, warnings: list[str]) -> Iterator[dict[str, Any]]:
    match update:
        case Segment():
            yield {"type": "segment", "segment": update}
        case Progress():
            yield {"type": "progress", "done": update.done_s, "total": update.total_s}
        case Result():
            summary = {
                key: value for key, value in vars(update).items() if key not in ("segments", "warnings")
            }
            yield {"type": "done", "summary": summary, "warnings": warnings}
