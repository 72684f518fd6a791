"""From an uploaded form to a running job, which ends when the client has its answer or has left."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData
from starlette.requests import Request

from stapes.options import Task
from stapes.serve.bodies import form_of
from stapes.serve.errors import Refusal
from stapes.serve.jobs import Job, Upload, started
from stapes.serve.params import OFFERED, read_choices, read_flag, settle
from stapes.serve.service import Service
from stapes.writers import SUBTITLE_FORMATS

RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "tsv", "verbose_json", "diarized_json")
_GRANULARITIES = ("segment", "word")
_IMPOSSIBLE = {
    "include": "tokens' log probabilities are not available; verbose_json has each word's probability",
    "known_speaker_references": "speakers are told apart by channel, track or file, and not by their voices",
}
_MOST_NAMED = 5  # of the fields that a warning lists


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a client asked for."""

    model: str
    uploads: list[Upload]
    options: dict[str, Any]
    format: str
    granularities: list[str]
    stream: bool
    notes: list[str]


@asynccontextmanager
async def taken(service: Service, request: Request, task: Task | None) -> AsyncIterator[tuple[Order, Job]]:
    """`task` is None if the form chooses it."""
    with service.requests.place():
        async with form_of(request, service.limits) as form:
            order = _read_order(service, form, task)
            async with started(service, order.model, order.uploads, order.options) as job:
                job.notes += order.notes
                watching = asyncio.create_task(_cancel_when_left(request, job))
                try:
                    yield order, job
                finally:
                    watching.cancel()


async def _cancel_when_left(request: Request, job: Job) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel.set()


def _read_order(service: Service, form: FormData, task: Task | None) -> Order:
    uploads, texts = _sort_fields(form)
    for param, reason in _IMPOSSIBLE.items():
        if param in texts:
            raise Refusal(400, "unsupported_parameter", f"{param}: {reason}", param)
    model = service.name_of(texts.pop("model", [None])[-1])
    format = _one_of("response_format", texts.pop("response_format", ["json"])[-1], RESPONSE_FORMATS)
    granularities = [
        _one_of("timestamp_granularities", text.strip(), _GRANULARITIES)
        for value in texts.pop("timestamp_granularities", ["segment"])
        for text in value.split(",")
    ]
    stream = read_flag("stream", texts.pop("stream", ["false"])[-1])
    chosen: dict[str, Any] = {"task": task or texts.pop("task", ["transcribe"])[-1]}
    if format in SUBTITLE_FORMATS:  # cues are timed by their words
        chosen["word_timestamps"] = True
    chosen |= read_choices({param: values for param, values in texts.items() if param in OFFERED})
    if format == "verbose_json" and "word" in granularities:
        chosen["word_timestamps"] = True
    if format == "diarized_json":
        chosen["dialogue"] = True
    if len(uploads) > 1 and not chosen.get("dialogue"):
        raise Refusal.invalid("file", "send one file, or one for each speaker with dialogue=true")
    return Order(
        model=model,
        uploads=uploads,
        options=settle(service.defaults, chosen),
        format=format,
        granularities=granularities,
        stream=stream,
        notes=_without_effect(texts, format, granularities),
    )


def _sort_fields(form: FormData) -> tuple[list[Upload], dict[str, list[str]]]:
    uploads, texts = [], defaultdict(list)
    for key, value in form.multi_items():
        param = key.partition("[")[0]  # a list's items come as name[] or name[0]
        if not isinstance(value, str):
            if param != "file":
                raise Refusal.invalid(param, "only the field `file` may be a file")
            uploads.append(Upload(value.file, value.filename or "the file"))
        elif param == "file":
            raise Refusal.invalid("file", "file must be the recording itself, with a file name, and not text")
        elif value.strip():  # many clients send every field, filled or not
            texts[param].append(value.strip())
    if not uploads:
        raise Refusal(400, "missing_required_parameter", "the form has no field `file`", "file")
    return uploads, dict(texts)


def _one_of(param: str, text: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise Refusal.invalid(param, f"{param} must be one of {', '.join(choices)}, not {text!r:.40}")
    return text


def _without_effect(texts: Mapping[str, object], format: str, granularities: list[str]) -> list[str]:
    """Clients of other servers send fields of their own, which is no reason to refuse them."""
    # A recording is always cut at its pauses, which is all that chunking_strategy asks for.
    unknown = [param[:40] for param in texts if param not in OFFERED and param != "chunking_strategy"]
    notes = [f"these fields have no effect here: {', '.join(unknown[:_MOST_NAMED])}"] if unknown else []
    if "word" in granularities and format != "verbose_json":
        notes.append("the times of words are given only with response_format=verbose_json")
    return notes
