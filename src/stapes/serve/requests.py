"""From an uploaded form to what a client asks for, in OpenAI's fields. Other protocols are put into those."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from starlette.datastructures import UploadFile
from starlette.requests import Request

from stapes.options import Task
from stapes.serve.bodies import read_form
from stapes.serve.errors import ApiError
from stapes.serve.jobs import TranscriptionJob, Upload, start_job
from stapes.serve.params import (
    LAYOUT_PARAMS,
    OPTION_PARAMS,
    parse_bool,
    parse_layout,
    parse_params,
    resolve_options,
)
from stapes.serve.rendering import on_disconnect
from stapes.serve.service import Service
from stapes.serve.speakers import KNOWN_VOICES, OR_DIARIZE, take_known_voices
from stapes.util import notices
from stapes.writers import FORMATS, needs_word_timestamps

Fields: TypeAlias = dict[str, list[str]]
"""The values of each text field, by its name."""

OPENAI_DOCUMENTS = ("json", "verbose_json", "diarized_json")
RESPONSE_FORMATS = (*dict.fromkeys((*OPENAI_DOCUMENTS, "text", *FORMATS, "stapes_json")),)
NEED_SPEAKERS = ("diarized_json", "rttm")
_GRANULARITIES = ("segment", "word")
_UNSUPPORTED = {
    "include": "tokens' log probabilities are not available; verbose_json has each word's probability",
}
_MOST_NAMED = 5  # of the fields that a warning lists


@dataclass(frozen=True, kw_only=True)
class Form:
    uploads: list[Upload]
    texts: Fields
    files: AsyncExitStack
    """Closes the uploads. Work that outlives the request takes them over with `pop_all`."""
    upload_s: float
    """How long it took to arrive."""


@dataclass(frozen=True, kw_only=True)
class Output:
    """How a client wants its transcript written."""

    format: str = "json"
    granularities: tuple[str, ...] = ("segment",)
    layout: dict[str, Any] = field(default_factory=dict)
    """Fields of `FormatOptions`."""


@dataclass(frozen=True, kw_only=True)
class TranscriptionRequest:
    """What a client asked for."""

    model: str
    options: dict[str, Any]
    output: Output
    stream: bool = False
    warnings: list[str] = field(default_factory=list)


@asynccontextmanager
async def receive_form(service: Service, request: Request, file_field: str = "file") -> AsyncIterator[Form]:
    """Take a place in the queue and read the form. Both last until the block ends."""
    with service.requests.acquire():
        async with AsyncExitStack() as files:
            began = time.monotonic()
            items = (await files.enter_async_context(read_form(request, service.limits))).multi_items()
            uploads = _uploads(items, file_field)
            texts = text_fields((key, value) for key, value in items if isinstance(value, str))
            yield Form(uploads=uploads, texts=texts, files=files, upload_s=time.monotonic() - began)


@asynccontextmanager
async def follow_job(
    service: Service, request: Request, form: Form, params: TranscriptionRequest
) -> AsyncIterator[TranscriptionJob]:
    """Run a job whose updates are streamed. It ends with the block, or as soon as the client leaves."""
    async with start_job(service, params.model, form.uploads, params.options) as job:
        job.warnings += params.warnings
        try:
            with on_disconnect(request, job.cancel.set):
                yield job
        finally:
            request.state.record.audio_s = job.audio_s


@asynccontextmanager
async def handle_upload(
    service: Service, request: Request, task: Task | None
) -> AsyncIterator[tuple[TranscriptionRequest, TranscriptionJob]]:
    """Read the form and follow its job until the block ends."""
    async with receive_form(service, request) as form:
        params = parse_request(service, form, task)
        async with follow_job(service, request, form, params) as job:
            yield params, job


def parse_request(service: Service, form: Form, task: Task | None = None) -> TranscriptionRequest:
    """Return a form's fields over the operator's defaults. Without `task`, the form chooses it."""
    texts = dict(form.texts)
    for param, reason in _UNSUPPORTED.items():
        if param in texts:
            raise ApiError(400, "unsupported_parameter", f"{param}: {reason}", param)
    model = service.names.resolve(texts.pop("model", [None])[-1])
    output = take_output(texts, Output())
    stream = parse_bool("stream", texts.pop("stream", ["false"])[-1])
    if stream and output.format == "docx":
        raise ApiError.invalid("stream", "docx is not text, so it cannot be streamed")
    requested: dict[str, Any] = {"task": task or texts.pop("task", ["transcribe"])[-1]}
    known_voices = take_known_voices(texts)
    if needs_word_timestamps(output.format):
        requested["word_timestamps"] = True
    # A recording is always cut at its pauses, which is all that chunking_strategy asks for.
    warnings = unused_field_warnings(texts.keys() - {*OPTION_PARAMS, "chunking_strategy"})
    with notices.redirect(warnings.append):
        requested |= parse_params({param: given for param, given in texts.items() if param in OPTION_PARAMS})
    if output.format == "verbose_json" and "word" in output.granularities:
        requested["word_timestamps"] = True
    extras: dict[str, Any] = {KNOWN_VOICES: known_voices} if known_voices else {}
    if known_voices or "num_speakers" in requested:
        requested.setdefault("diarize", True)
    if output.format in NEED_SPEAKERS and not (requested.get("diarize") or requested.get("dialogue")):
        # Channels tell speakers apart best, where the recording has them.
        extras[OR_DIARIZE] = len(form.uploads) == 1 and "diarize" not in requested
        requested["dialogue"] = True
    if len(form.uploads) > 1 and not requested.get("dialogue"):
        raise ApiError.invalid("file", "send one file, or one for each speaker with dialogue=true")
    options = resolve_options(service.defaults_for(model), requested) | extras
    return TranscriptionRequest(model=model, options=options, output=output, stream=stream, warnings=warnings)


def take_output(texts: Fields, usual: Output) -> Output:
    """Remove the fields that say how a transcript is written, and return `usual` as they change it."""
    format = one_of("response_format", texts.pop("response_format", [usual.format])[-1], RESPONSE_FORMATS)
    granularities = [
        one_of("timestamp_granularities", text.strip(), _GRANULARITIES)
        for value in texts.pop("timestamp_granularities", usual.granularities)
        for text in value.split(",")
    ]
    layout = parse_layout({param: texts.pop(param) for param in LAYOUT_PARAMS if param in texts})
    return Output(format=format, granularities=(*sorted({*granularities}),), layout=usual.layout | layout)


def text_fields(items: Iterable[tuple[str, str]]) -> Fields:
    """Return the fields of a form or a query."""
    texts = defaultdict(list)
    for key, value in items:
        if value.strip():  # many clients send every field, filled or not
            texts[_param(key)].append(value.strip())
    return dict(texts)


def renamed(texts: Fields, names: Mapping[str, str]) -> Fields:
    return {names.get(param, param): values for param, values in texts.items()}


def one_of(param: str, text: str, choices: Iterable[str]) -> str:
    if text not in choices:
        raise ApiError.invalid(param, f"{param} must be one of {', '.join(choices)}, not {text!r:.40}")
    return text


def unused_field_warnings(params: Iterable[str]) -> list[str]:
    """Return a warning for fields without effect. Other servers' clients send some, so it is no error."""
    named = [param[:40] for param in sorted(params)[:_MOST_NAMED]]
    return [f"these fields have no effect here: {', '.join(named)}"] if named else []


def _uploads(items: Iterable[tuple[str, UploadFile | str]], file_field: str) -> list[Upload]:
    uploads = []
    for key, value in items:
        if not isinstance(value, str):
            if _param(key) != file_field:
                raise ApiError.invalid(_param(key), f"only the field `{file_field}` may be a file")
            uploads.append(Upload(value.file, value.filename or "the file"))
        elif _param(key) == file_field:
            message = f"{file_field} must be the recording itself, with a file name, and not text"
            raise ApiError.invalid(file_field, message)
    if not uploads:
        raise ApiError(400, "missing_required_parameter", f"the form has no field `{file_field}`", file_field)
    return uploads


def _param(key: str) -> str:
    return key.partition("[")[0]  # a list's items come as name[] or name[0]
