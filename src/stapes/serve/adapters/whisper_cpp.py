"""The route /inference of whisper.cpp's server."""

import math
import threading
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse, PlainTextResponse

from stapes.languages import LANGUAGES
from stapes.serve.errors import ApiError
from stapes.serve.params import take_number
from stapes.serve.repeats import RepeatableRequests
from stapes.serve.requests import Fields, one_of, parse_request, receive_form, renamed
from stapes.serve.responses import Transcript, file_response, warning_headers
from stapes.serve.service import Service
from stapes.writers.formats import label

_SUBTITLES = ("srt", "vtt")
_FORMATS = ("json", "text", *_SUBTITLES, "verbose_json")
_TRUE = ("true", "1", "yes", "y")
_NAMES = {
    "logprob_thold": "logprob_threshold",
    "no_speech_thold": "no_speech_threshold",
    "vad_threshold": "vad_threshold (Silero's)",  # ours is a level, so this one must be left without effect
}
_USUAL_TEMPERATURE_STEP = 0.2
_LEAST_TEMPERATURE_STEP = 0.1  # each step may decode a window again


def whisper_cpp_routes(service: Service, requests: RepeatableRequests) -> APIRouter:
    router = APIRouter()

    @router.post("/inference")
    async def inference(request: Request) -> Response:
        async with receive_form(service, request) as form:
            texts = _in_openai_fields(form.texts)
            step = take_number(texts, "temperature_inc")
            params = parse_request(service, replace(form, texts=texts))
            if "max_line_width" in texts and params.output.format in _SUBTITLES:
                # Clients ask for a cue for each word with max_len=1.
                layout = params.output.layout | {"whole_words": True}
                params = replace(params, output=replace(params.output, layout=layout))
            if step is not None or "temperature" in texts:
                rising = _rising(float(texts.get("temperature", ["0"])[-1]), step)
                params = replace(params, options=params.options | {"temperature": rising})
            return await requests.answer(request, form, params, _response)

    return router


def _in_openai_fields(sent: Fields) -> Fields:
    texts = renamed(sent, _NAMES)

    def take_flag(param: str) -> bool:
        return texts.pop(param, [""])[-1].lower() in _TRUE

    format = one_of("response_format", texts.get("response_format", ["json"])[-1], _FORMATS)
    if format == "verbose_json":
        texts["timestamp_granularities"] = ["segment", "word"]
    if take_flag("translate"):
        texts["task"] = ["translate"]
    if take_flag("detect_language"):
        texts["language"] = ["auto"]
    if "vad" in texts:
        texts["vad_filter"] = [str(take_flag("vad"))]
    if (start_ms := take_number(texts, "offset_t") or 0) > 0:
        texts["start"] = [str(start_ms / 1000)]
    if (duration_ms := take_number(texts, "duration") or 0) > 0:
        texts["end"] = [str((max(0, start_ms) + duration_ms) / 1000)]
    if format in _SUBTITLES and (length := take_number(texts, "max_len") or 0) > 0:
        texts |= {"max_line_width": [f"{length:g}"], "max_line_count": ["1"]}
    for param in ("beam_size", "best_of"):
        if (count := take_number(texts, param) or 0) > 0:  # -1 leaves it to the server
            texts[param] = [f"{count:g}"]
    texts.pop("model", None)  # it has one model, so its clients may send any name
    return texts


def _rising(first: float, step: float | None) -> tuple[float, ...]:
    """Return the temperatures to try in turn. Unlike OpenAI's, whisper.cpp's rises from any first one."""
    step = _USUAL_TEMPERATURE_STEP if step is None else step
    if step <= 0:
        return (first,)
    if step < _LEAST_TEMPERATURE_STEP:
        message = f"temperature_inc must be 0, or {_LEAST_TEMPERATURE_STEP} or more, not {step:g}"
        raise ApiError.invalid("temperature_inc", message)
    return tuple(round(first + n * step, 6) for n in range(math.floor((1 - first) / step + 1e-6) + 1))


def _response(transcript: Transcript, cancel: threading.Event) -> Response:
    format, result = transcript.request.output.format, transcript.result
    if format in _SUBTITLES:
        return file_response(transcript, cancel)
    text = "".join(f"{label(segment.speaker)}{segment.text}\n" for segment in result.segments)
    headers = warning_headers(transcript.warnings)
    if format == "text":
        return PlainTextResponse(text, headers=headers)
    document: dict[str, Any] = {"text": text}
    if format == "verbose_json":
        ours, language = result.to_dict(), LANGUAGES.get(result.language or "", "unknown").lower()
        probability = 1.0 if ours["language_probability"] is None else ours["language_probability"]
        document |= {
            "task": result.task,
            "language": language,
            "duration": ours["duration"],
            "segments": ours["segments"],
            "detected_language": language,
            "detected_language_probability": probability if result.language else 0.0,
            "language_probabilities": {result.language: probability} if result.language else {},
        }
    return JSONResponse(document, headers=headers)
