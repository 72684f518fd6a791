"""A transcript in the shapes that OpenAI's clients know."""

import json
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, PlainTextResponse, Response

from stapes.errors import OptionError
from stapes.languages import LANGUAGES
from stapes.results import Result, Segment
from stapes.serve.jobs import JobUpdate
from stapes.serve.rendering import render
from stapes.serve.requests import OPENAI_DOCUMENTS, TranscriptionRequest
from stapes.util import notices
from stapes.writers import MEDIA_TYPES, check_options_apply, new_writer

WARNINGS_HEADER = "Stapes-Warnings"
_MAX_HEADER_WARNINGS, _MAX_WARNING_LENGTH = 3, 200  # a proxy refuses a response whose headers pass 4 KB


class Transcript(NamedTuple):
    """All that a response is made from."""

    request: TranscriptionRequest
    result: Result
    warnings: list[str]


def complete_response(transcript: Transcript, cancel: threading.Event) -> Response:
    request, result, warnings = transcript
    if request.output.format in OPENAI_DOCUMENTS:
        warnings = [*warnings, *_output_warnings(request)]
        return JSONResponse(_document(request, result, warnings), headers=warning_headers(warnings))
    if _written_format(request, bool(result.speakers)) is None:
        headers = warning_headers([*warnings, *_output_warnings(request)])
        return PlainTextResponse(result.text + "\n", headers=headers)
    # OpenAI sends subtitles as plain text.
    is_plain = request.output.format in ("srt", "vtt", "tsv")
    return file_response(transcript, cancel, "text/plain" if is_plain else None)


def file_response(transcript: Transcript, cancel: threading.Event, media_type: str | None = None) -> Response:
    """Return the file that the command would write."""
    request, result, warnings = transcript
    format, warnings = _written_format(request, True) or "json", [*warnings, *_output_warnings(request)]
    content = render(result, format, cancel, warnings.append, **request.output.layout)
    return Response(content, media_type=media_type or MEDIA_TYPES[format], headers=warning_headers(warnings))


def warning_headers(warnings: list[str]) -> dict[str, str]:
    brief = [warning[-_MAX_WARNING_LENGTH:] for warning in warnings[:_MAX_HEADER_WARNINGS]]
    return {WARNINGS_HEADER: json.dumps(brief)} if warnings else {}


class TranscriptEvents:
    """Turns each update of a job into OpenAI's events. The deltas join into the text of the last event."""

    def __init__(self, request: TranscriptionRequest, warnings: list[str]) -> None:
        self._request, self._warnings = request, warnings
        warnings += _output_warnings(request)
        written = _written_format(request, any(map(request.options.get, ("dialogue", "diarize"))))
        self._writer = new_writer(written, **request.output.layout) if written else None
        self._unsent = self._writer.begin() if self._writer else ""
        self._sent: list[str] = []

    def __call__(self, update: JobUpdate) -> Iterator[dict[str, Any]]:
        if isinstance(update, Segment):
            diarized = self._request.output.format == "diarized_json"
            for delta in self._delta(self._writer.add(update) if self._writer else update.text):
                yield delta | ({"segment_id": _diarized_segment(update)["id"]} if diarized else {})
            if diarized:
                yield _diarized_segment(update)
        elif isinstance(update, Result):
            if self._writer:
                with notices.redirect(self._warnings.append):
                    ending = self._writer.end(update)
                yield from self._delta(ending)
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


def _written_format(request: TranscriptionRequest, has_speakers: bool) -> str | None:
    """Return the format of the writer to use, if any. OpenAI's one-line text has no room for speakers."""
    format = request.output.format
    if format == "text":
        return "txt" if has_speakers else None
    return None if format in OPENAI_DOCUMENTS else format.removeprefix("stapes_")


def _output_warnings(request: TranscriptionRequest) -> list[str]:
    output, written, warnings = request.output, _written_format(request, True), []
    if "word" in output.granularities and output.format != "verbose_json":
        warnings.append("the times of words are given only with response_format=verbose_json")
    for name in output.layout:
        try:
            check_options_apply([written or "txt"], [name])
        except OptionError:
            warnings.append(f"{name} has no effect with response_format={output.format}")
    return warnings


def _document(request: TranscriptionRequest, result: Result, warnings: list[str]) -> dict[str, Any]:
    task = request.options["task"]
    document: dict[str, Any] = {"text": result.text}
    if request.output.format == "verbose_json":
        language = "en" if task == "translate" else result.language
        document |= {"task": task, "language": LANGUAGES[language].lower() if language else "unknown"}
        document |= _details(result, request.output.granularities)
    elif request.output.format == "diarized_json":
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


def _details(result: Result, granularities: tuple[str, ...]) -> dict[str, Any]:
    ours = result.to_dict()
    details: dict[str, Any] = {key: ours[key] for key in ("duration", "speakers") if key in ours}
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
