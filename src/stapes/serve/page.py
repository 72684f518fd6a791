"""The web page's files, and the routes under /page that only it uses."""

import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import PurePath
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from pydantic_core import to_json

from stapes.languages import LANGUAGES
from stapes.options import Options
from stapes.results import Progress, Result, Segment
from stapes.serve import rendering
from stapes.serve.bodies import body_chunks
from stapes.serve.jobs import JobUpdate, TranscriptionJob
from stapes.serve.playback import playback_routes
from stapes.serve.requests import handle_upload
from stapes.serve.service import Service
from stapes.serve.sse import event_stream
from stapes.util import notices
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.writers import FORMATS
from stapes.writers.kept_cues import with_cue_in_step
from stapes.writers.saved import read_bytes

# Not from `mimetypes`: on Windows that reads the registry, where scripts are often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_TRANSCRIPT_BYTES = 32_000_000  # over a day of talk, with every word's time
_MAX_NAME = 255


def page_files() -> dict[str, tuple[bytes, str]]:
    """Return each file's content and type by its path. All are read now, so no request opens a file."""
    return {
        "/" if file.name == "index.html" else f"/static/{file.name}": (file.read_bytes(), kind)
        for file in (resources.files("stapes.serve") / "static").iterdir()
        if (kind := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    }


def page_routes(service: Service, files: Mapping[str, tuple[bytes, str]]) -> APIRouter:
    router = APIRouter()
    router.include_router(playback_routes(service))

    async def file(request: Request) -> Response:
        content, kind = files[request.scope["route"].path]
        return Response(content, media_type=kind)

    for path in files:
        router.add_api_route(path, file, methods=["GET", "HEAD"])

    @router.get("/page/settings")
    async def settings() -> dict[str, Any]:
        models = [
            {
                "name": name,
                "languages": await service.models.languages(name),
                "detects_language": service.models.abilities[name].detects_language,
                "translates": service.models.abilities[name].translates,
            }
            for name in service.names.sources
        ]
        return {
            "models": models,
            "languages": LANGUAGES,
            "language": Options(language=service.defaults.get("language")).language,
            "max_upload_bytes": service.limits.upload_bytes,
            "formats": FORMATS,
            "media_suffixes": sorted(MEDIA_SUFFIXES),
        }

    async def running_job(request: Request) -> AsyncIterator[TranscriptionJob]:
        async with handle_upload(service, request, None) as (_, job):
            yield job

    @router.post("/page/transcribe")
    async def transcribe(
        request: Request, job: Annotated[TranscriptionJob, Depends(running_job)]
    ) -> Response:
        return await event_stream(request, job, lambda update: _events(update, job.warnings))

    async def body_of(request: Request) -> bytes:
        parts = body_chunks(request, _MAX_TRANSCRIPT_BYTES, service.limits.client_timeout)
        return b"".join([part async for part in parts])

    @router.post("/page/render/{format}")
    async def render(request: Request, format: str) -> Response:
        with service.requests.acquire():
            work = partial(_written, await body_of(request), format, _name_in(request))
            return await rendering.while_connected(service, request, work)

    @router.post("/page/read")
    async def read(request: Request) -> Response:
        with service.requests.acquire():
            work = partial(_opened, await body_of(request), _name_in(request))
            return await rendering.while_connected(service, request, work)

    return router


def _name_in(request: Request) -> str:
    """Return the file's name or title. It comes in a header, since proxies log addresses."""
    return unquote(request.headers.get("stapes-name", ""))[-_MAX_NAME:]


def _written(document: bytes, format: str, title: str, cancel: threading.Event) -> Response:
    """Write a transcript that the page has corrected, with the writers that the command uses."""
    result = rendering.parse_transcript(document)
    if format == "json":
        result = replace(result, segments=tuple(map(with_cue_in_step, result.segments)))
    content = rendering.render(result, format, cancel, title=title or None)
    return Response(content, media_type="application/octet-stream")  # never to be shown as this site's page


def _opened(content: bytes, name: str, cancel: threading.Event) -> Response:
    warnings: list[str] = []
    with notices.redirect(warnings.append):
        result = read_bytes(content, name or "the file")
    fields = {"segments": result.segments, "summary": _summary(result), "warnings": warnings}
    return Response(to_json(fields, inf_nan_mode="strings"), media_type="application/json")


def _events(update: JobUpdate, warnings: list[str]) -> Iterator[dict[str, Any]]:
    match update:
        case Segment():
            yield {"type": "segment", "segment": update}
        case Progress(diarized_s=float() as diarized_s):
            yield {"type": "diarizing", "done": diarized_s, "total": update.total_s}
        case Progress():
            yield {"type": "progress", "done": update.done_s, "total": update.total_s}
        case Result():
            yield {"type": "done", "summary": _summary(update), "warnings": warnings}


def _summary(result: Result) -> dict[str, Any]:
    return {key: value for key, value in vars(result).items() if key not in ("segments", "warnings")}
