"""From an uploaded form to a running job, which ends when the client has its response or has left."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData
from starlette.requests import Request

from stapes.options import Task
from stapes.serve.bodies import read_form
from stapes.serve.errors import ApiError
from stapes.serve.jobs import TranscriptionJob, Upload, start_job
from stapes.serve.params import OPTION_PARAMS, parse_bool, parse_params, resolve_options
from stapes.serve.service import Service
from stapes.util import notices
from stapes.writers import needs_word_timestamps

RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "tsv", "verbose_json", "diarized_json")
_GRANULARITIES = ("segment", "word")
_UNSUPPORTED = {
    "include": "tokens' log probabilities are not available; verbose_json has each word's probability",
    "known_speaker_references": "speakers are told apart by channel, track or file, and not by their voices",
}
_MOST_NAMED = 5  # of the fields that a warning lists


@dataclass(frozen=True, kw_only=True)
class TranscriptionRequest:
    """What a client asked for."""

    model: str
    uploads: list[Upload]
    options: dict[str, Any]
    format: str
    granularities: list[str]
    stream: bool
    warnings: list[str]


@asynccontextmanager
async def handle_upload(
    service: Service, request: Request, task: Task | None
) -> AsyncIterator[tuple[TranscriptionRequest, TranscriptionJob]]:
    """Read the form and run its job until the block ends. `task` is None if the form chooses it."""
    with service.requests.acquire():
        async with read_form(request, service.limits) as form:
            params = _parse_request(service, form, task)
            async with start_job(service, params.model, params.uploads, params.options) as job:
                job.warnings += params.warnings
                watching = asyncio.create_task(_cancel_on_disconnect(request, job))
                try:
                    yield params, job
                finally:
                    watching.cancel()


async def _cancel_on_disconnect(request: Request, job: TranscriptionJob) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel.set()


def _parse_request(service: Service, form: FormData, task: Task | None) -> TranscriptionRequest:
    uploads, texts = _split_fields(form)
    for param, reason in _UNSUPPORTED.items():
        if param in texts:
            raise ApiError(400, "unsupported_parameter", f"{param}: {reason}", param)
    model = service.name_of(texts.pop("model", [None])[-1])
    format = _one_of("response_format", texts.pop("response_format", ["json"])[-1], RESPONSE_FORMATS)
    granularities = [
        _one_of("timestamp_granularities", text.strip(), _GRANULARITIES)
        for value in texts.pop("timestamp_granularities", ["segment"])
        for text in value.split(",")
    ]
    stream = parse_bool("stream", texts.pop("stream", ["false"])[-1])
    requested: dict[str, Any] = {"task": task or texts.pop("task", ["transcribe"])[-1]}
    if needs_word_timestamps(format):
        requested["word_timestamps"] = True
    warnings = _unused_field_warnings(texts, format, granularities)
    with notices.redirect(warnings.append):
        requested |= parse_params({param: given for param, given in texts.items() if param in OPTION_PARAMS})
    if format == "verbose_json" and "word" in granularities:
        requested["word_timestamps"] = True
    if format == "diarized_json":
        requested["dialogue"] = True
    if len(uploads) > 1 and not requested.get("dialogue"):
        raise ApiError.invalid("file", "send one file, or one for each speaker with dialogue=true")
    return TranscriptionRequest(
        model=model,
        uploads=uploads,
        options=resolve_options(service.defaults, requested),
        format=format,
        granularities=granularities,
        stream=stream,
        warnings=warnings,
    )


def _split_fields(form: FormData) -> tuple[list[Upload], dict[str, list[str]]]:
    uploads, texts = [], defaultdict(list)
    for key, value in form.multi_items():
        param = key.partition("[")[0]  # a list's items come as name[] or name[0]
        if not isinstance(value, str):
            if param != "file":
                raise ApiError.invalid(param, "only the field `file` may be a file")
            uploads.append(Upload(value.file, value.filename or "the file"))
        elif param == "file":
            raise ApiError.invalid(
                "file", "file must be the recording itself, with a file name, and not text"
            )
        elif value.strip():  # many clients send every field, filled or not
            texts[param].append(value.strip())
    if not uploads:
        raise ApiError(400, "missing_required_parameter", "the form has no field `file`", "file")
    return uploads, dict(texts)


def _one_of(param: str, text: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise ApiError.invalid(param, f"{param} must be one of {', '.join(choices)}, not {text!r:.40}")
    return text


def _unused_field_warnings(texts: Mapping[str, object], format: str, granularities: list[str]) -> list[str]:
    """Return warnings for fields without effect. Other servers' clients send some, so it is no error."""
    # A recording is always cut at its pauses, which is all that chunking_strategy asks for.
    unknown = [param[:40] for param in texts if param not in OPTION_PARAMS and param != "chunking_strategy"]
    warnings = [f"these fields have no effect here: {', '.join(unknown[:_MOST_NAMED])}"] if unknown else []
    if "word" in granularities and format != "verbose_json":
        warnings.append("the times of words are given only with response_format=verbose_json")
    return warnings
