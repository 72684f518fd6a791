"""A transcript in the shapes that OpenAI's clients know."""

import json
import math
from collections.abc import Iterator
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

import stapes
from stapes.languages import LANGUAGES
from stapes.results import Result, Segment
from stapes.serve.jobs import Update
from stapes.serve.requests import Order
from stapes.writers import new_writer

WARNINGS_HEADER = "Stapes-Warnings"
_MAX_HEADER_NOTES, _MAX_HEADER_NOTE = 3, 200  # a proxy refuses an answer whose headers pass 4 KB


def whole_reply(order: Order, result: Result, notes: list[str]) -> Response:
    brief = [note[-_MAX_HEADER_NOTE:] for note in notes[:_MAX_HEADER_NOTES]]
    headers = {WARNINGS_HEADER: json.dumps(brief)} if notes else {}
    if order.format.endswith("json"):
        return JSONResponse(_document(order, result, notes), headers=headers)
    written = _written_format(order)
    return PlainTextResponse(
        stapes.render(result, written) if written else result.text + "\n", headers=headers
    )


class StreamedReply:
    """The events for each update. The deltas join into the text of the last event."""

    def __init__(self, order: Order, notes: list[str]) -> None:
        self._order, self._notes = order, notes
        written = _written_format(order)
        self._writer = new_writer(written) if written else None
        self._unsent = self._writer.begin() if self._writer else ""
        self._sent: list[str] = []

    def __call__(self, update: Update) -> Iterator[dict[str, Any]]:
        if isinstance(update, Segment):
            diarized = self._order.format == "diarized_json"
            for delta in self._delta(self._writer.add(update) if self._writer else update.text):
                yield delta | ({"segment_id": _turn(update)["id"]} if diarized else {})
            if diarized:
                yield _turn(update)
        elif isinstance(update, Result):
            if self._writer:
                yield from self._delta(self._writer.end(update))
            document = _document(self._order, update, self._notes)
            del document["usage"]  # in this event it could only be a count of tokens
            yield document | {"type": "transcript.text.done", "text": "".join(self._sent)}

    def _delta(self, text: str) -> Iterator[dict[str, Any]]:
        text, self._unsent = self._unsent + text, ""
        if text := text if self._sent else text.lstrip():
            self._sent.append(text)
            yield {"type": "transcript.text.delta", "delta": text}


def usage(seconds: float) -> dict[str, Any]:
    return {"type": "duration", "seconds": math.ceil(seconds)}


def _written_format(order: Order) -> str | None:
    """Which of our writers makes the reply. OpenAI's text is one line, which has no room for speakers."""
    if order.format == "text":
        return "txt" if order.options.get("dialogue") else None
    return None if order.format.endswith("json") else order.format


def _document(order: Order, result: Result, notes: list[str]) -> dict[str, Any]:
    task = order.options["task"]
    document: dict[str, Any] = {"text": result.text}
    if order.format == "verbose_json":
        language = "en" if task == "translate" else result.language
        document |= {"task": task, "language": LANGUAGES[language].lower() if language else "unknown"}
        document |= _details(result, order.granularities)
    elif order.format == "diarized_json":
        document |= {"task": task, "duration": result.duration, "segments": [*map(_turn, result.segments)]}
    else:
        spoken = dict.fromkeys(segment.language for segment in result.segments if segment.language)
        document["languages"] = [{"code": code} for code in spoken]
    document["usage"] = usage(result.duration - order.options.get("start", 0.0))
    return document | ({"warnings": notes} if notes else {})


def _details(result: Result, granularities: list[str]) -> dict[str, Any]:
    ours = json.loads(stapes.render(result, "json"))
    details = {key: ours[key] for key in ("duration", "speakers") if key in ours}
    if "segment" in granularities:
        details["segments"] = ours["segments"]
    if "word" in granularities:
        words = (word for segment in ours["segments"] for word in segment.get("words", ()))
        details["words"] = [word | {"word": word["word"].strip()} for word in words]
    return details


def _turn(segment: Segment) -> dict[str, Any]:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{segment.id}",
        "start": round(segment.start, 3),
        "end": round(segment.end, 3),
        "speaker": segment.speaker,
        "text": segment.text,
    }
