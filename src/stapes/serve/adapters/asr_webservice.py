"""The routes of whisper-asr-webservice, which Bazarr uses. Its options come in the query."""

import io
import struct
import threading
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO, Any, cast
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse

import stapes
from stapes.audio.recording import BeyondEndError
from stapes.errors import CancelledError
from stapes.languages import LANGUAGES
from stapes.serve.errors import ApiError
from stapes.serve.jobs import Upload, describe_upload
from stapes.serve.params import COUNT_PARAMS, parse_bool
from stapes.serve.rendering import while_connected
from stapes.serve.repeats import RepeatableRequests
from stapes.serve.requests import Form, one_of, parse_request, receive_form, renamed, text_fields
from stapes.serve.responses import Transcript, file_response
from stapes.serve.service import Service
from stapes.serve.speakers import without_extras
from stapes.units import SAMPLE_RATE
from stapes.util import notices
from stapes.writers import FORMATS

STATUS_PATH = "/status"
"""Bazarr's button "Test Connection" asks here, and leaves out the key of its endpoint."""

_FILE_FIELD = "audio_file"
_SAMPLED_PARTS, _LEAST_PART_S = 4, 60.0
_MAX_WAV_BYTES = 0xFFFFFF00


def asr_routes(service: Service, requests: RepeatableRequests) -> APIRouter:
    router = APIRouter()

    @router.post("/asr")
    async def asr(request: Request) -> Response:
        async with receive_form(service, request, _FILE_FIELD) as form:
            form = _in_openai_fields(request, form)
            output = one_of("output", form.texts.pop("output", ["txt"])[-1], FORMATS)
            form.texts["response_format"] = ["stapes_json" if output == "json" else output]
            respond = partial(_attachment, f"{form.uploads[0].name}.{output}")
            return await requests.answer(request, form, parse_request(service, form), respond)

    @router.post("/detect-language")
    async def detect_language(request: Request) -> Response:
        async with receive_form(service, request, _FILE_FIELD) as form:
            form = _in_openai_fields(request, form)
            params = parse_request(service, form)
            if len(form.uploads) > 1:
                raise ApiError.invalid(_FILE_FIELD, "send one file")
            async with service.models.use(params.model) as model:
                detect = partial(_detect, model, form.uploads[0], params.options, service.limits.max_duration)
                code, confidence = await while_connected(service, request, detect)
        name = LANGUAGES.get(code, "unknown").lower()
        return JSONResponse({"detected_language": name, "language_code": code, "confidence": confidence})

    @router.get(STATUS_PATH)
    async def status() -> Response:
        return JSONResponse({"version": "stapes"})

    return router


def _in_openai_fields(request: Request, form: Form) -> Form:
    texts = renamed(
        form.texts | text_fields(request.query_params.multi_items()), {"initial_prompt": "prompt"}
    )
    texts.pop("video_file", None)  # a path on Bazarr's machine, for other servers' logs
    if not parse_bool("diarize", texts.get("diarize", ["false"])[-1]):  # the original ignores them then
        texts = renamed(texts, {param: f"{param} (without diarize)" for param in COUNT_PARAMS})
    if parse_bool("encode", texts.pop("encode", ["true"])[-1]):
        return replace(form, texts=texts)
    uploads = [Upload(cast(IO[bytes], _RawPcm(upload)), upload.name) for upload in form.uploads]
    return replace(form, texts=texts, uploads=uploads)


def _attachment(name: str, transcript: Transcript, cancel: threading.Event) -> Response:
    response = file_response(transcript, cancel)
    response.headers["Content-Disposition"] = f'attachment; filename="{quote(name, errors="replace")}"'
    response.headers["Asr-Engine"] = "stapes"
    return response


def _detect(
    model: stapes.Model, upload: Upload, options: dict[str, Any], limit_s: float, cancel: threading.Event
) -> tuple[str, float]:
    """Return the likeliest language and its probability, or "und" if there is no speech.

    A film opens with music, so a long recording is judged by the first speech in each quarter of it.
    """
    duration_s = describe_upload(upload, limit_s).duration_s or 0.0
    count = max(1, min(int(duration_s / _LEAST_PART_S), _SAMPLED_PARTS))
    edges = [*(duration_s * part / count for part in range(count)), limit_s]
    totals: defaultdict[str, float] = defaultdict(float)
    for start, end in pairwise(edges):
        if cancel.is_set():
            raise CancelledError
        span: dict[str, Any] = {"start": start, "end": end, "dialogue": False, "speakers": ()}
        try:
            with notices.muted():  # they may name the client's file
                probs = model.detect_language(upload.rewound(), **without_extras(options) | span)
        except BeyondEndError:  # the header overstates
            break
        for code, probability in probs.items():
            totals[code] += probability
    if not totals:
        return "und", 0.0
    code = max(totals, key=totals.__getitem__)
    return code, totals[code] / sum(totals.values())


class _RawPcm(io.RawIOBase):
    """Samples with no header, 16-bit mono at 16 kHz, read as a WAV file without a copy."""

    def __init__(self, samples: Upload) -> None:
        size = min(samples.seek(0, io.SEEK_END), _MAX_WAV_BYTES)
        shape = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
        riff, data = struct.pack("<I", size + 36), struct.pack("<I", size)
        self._header = b"RIFF" + riff + b"WAVEfmt " + shape + b"data" + data
        self._samples, self._position, self._end = samples, 0, len(self._header) + size

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._end)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        data = self._header[self._position : self._position + len(buffer)]
        self._samples.seek(max(0, self._position - len(self._header)))
        data += self._samples.read(len(buffer) - len(data))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
