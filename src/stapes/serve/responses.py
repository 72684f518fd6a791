"""A transcript in the shapes that OpenAI's clients know."""

import json
import math
from collections.abc import Iterator
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

import stapes
from stapes.languages import LANGUAGES
from stapes.results import Result, Segment
from stapes.serve.jobs import JobUpdate
from stapes.serve.requests import TranscriptionRequest
from stapes.writers import new_writer

WARNINGS_HEADER = "Stapes-Warnings"
_MAX_HEADER_WARNINGS, _MAX_WARNING_LENGTH = 3, 200  # a proxy refuses a response whose headers pass 4 KB


def complete_response(request: TranscriptionRequest, result: Result, warnings: list[str]) -> Response:
    brief = [warning[-_MAX_WARNING_LENGTH:] for warning in warnings[:_MAX_HEADER_WARNINGS]]
    headers = {WARNINGS_HEADER: json.dumps(brief)} if warnings else {}
    if request.format.endswith("json"):
        return JSONResponse(_document(request, result, warnings), headers=headers)
    written = _written_format(request)
    return PlainTextResponse(
        stapes.render(result, written) if written else result.text + "\n", headers=headers
    )


class TranscriptEvents:
    """Turns each update of a job into OpenAI's events. The deltas join into the text of the last event."""

    def __init__(self, request: TranscriptionRequest, warnings: list[str]) -> None:
        self._request, self._warnings = request, warnings
        written = _written_format(request)
        self._writer = new_writer(written) if written else None
        self._unsent = self._writer.begin() if self._writer else ""
        self._sent: list[str] = []

    def __call__(self, update: JobUpdate) -> Iterator[dict[str, Any]]:
        if isinstance(update, Segment):
            diarized = self._request.format == "diarized_json"
            for delta in self._delta(self._writer.add(update) if self._writer else update.text):
                yield delta | ({"segment_id": _diarized_segment(update)["id"]} if diarized else {})
            if diarized:
                yield _diarized_segment(update)
        elif isinstance(update, Result):
            if self._writer:
                yield from self._delta(self._writer.end(update))
            document = _document(self._request, update, self._warnings)
            del document["usage"]  # in this event it could only be a count of tokens
            yield document | {"type": "transcript.text.done", "text": "".join(self._sent)}

    def _delta(self, text: str) -> Iterator[dict[str, Any]]:
        text, self._unsent = self._unsent + text, ""
        if text := text if self._sent else text.lstrip():
            self._sent.append(text)
            yield {"type": "transcript.text.delta", "delta": text}


def usage(seconds: float) -> dict[str, Any]:
    return {"type": "duration", "seconds": math.ceil(seconds)}


def _written_format(request: TranscriptionRequest) -> str | None:
    """Return the format of the writer to use, if any. OpenAI's one-line text has no room for speakers."""
    if request.format == "text":
        return "txt" if request.options.get("dialogue") else None
    return None if request.format.endswith("json") else request.format


def _document(request: TranscriptionRequest, result: Result, warnings: list[str]) -> dict[str, Any]:
    task = request.options["task"]
    document: dict[str, Any] = {"text": result.text}
    if request.format == "verbose_json":
        language = "en" if task == "translate" else result.language
        document |= {"task": task, "language": LANGUAGES[language].lower() if language else "unknown"}
        document |= _details(result, request.granularities)
    elif request.format == "diarized_json":
        document |= {
            "task": task,
            "duration": result.duration,
            "segments": [*map(_diarized_segment, result.segments)],
        }
    else:
        spoken = dict.fromkeys(segment.language for segment in result.segments if segment.language)
        document["languages"] = [{"code": code} for code in spoken]
    document["usage"] = usage(result.duration - request.options.get("start", 0.0))
    return document | ({"warnings": warnings} if warnings else {})


def _details(result: Result, granularities: list[str]) -> dict[str, Any]:
    ours = json.loads(stapes.render(result, "json"))
    details = {key: ours[key] for key in ("duration", "speakers") if key in ours}
    if "segment" in granularities:
        details["segments"] = ours["segments"]
    if "word" in granularities:
        words = (word for segment in ours["segments"] for word in segment.get("words", ()))
        details["words"] = [word | {"word": word["word"].strip()} for word in words]
    return details


def _diarized_segment(segment: Segment) -> dict[str, Any]:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{segment.id}",
        "start": round(segment.start, 3),
        "end": round(segment.end, 3),
        "speaker": segment.speaker,
        "text": segment.text,
    }
