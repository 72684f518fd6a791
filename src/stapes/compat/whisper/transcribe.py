"""A whole recording, as a dictionary."""

from collections.abc import Sequence
from typing import Any

from stapes.audio import Audio
from stapes.compat import arguments
from stapes.compat.samples import format_timestamp, read_mono
from stapes.compat.spans import FRAMES_PER_S, segments_of, with_progress
from stapes.compat.whisper.base import WhisperBase
from stapes.compat.whisper.decoding import DecodingOptions, language_probs, stapes_options
from stapes.languages import LANGUAGES, language_code
from stapes.results import Segment, Word
from stapes.units import SAMPLE_RATE

_UNHONOURED = ("prepend_punctuations", "append_punctuations", "hallucination_silence_threshold")


def transcribe(
    model: WhisperBase,
    audio: Audio,
    *,
    verbose: bool | None = None,
    temperature: float | Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    compression_ratio_threshold: float | None = 2.4,
    logprob_threshold: float | None = -1.0,
    no_speech_threshold: float | None = 0.6,
    condition_on_previous_text: bool = True,
    initial_prompt: str | None = None,
    carry_initial_prompt: bool = False,
    word_timestamps: bool = False,
    prepend_punctuations: str = arguments.PREPEND_PUNCTUATIONS,
    append_punctuations: str = arguments.APPEND_PUNCTUATIONS,
    clip_timestamps: str | Sequence[float] = "0",
    hallucination_silence_threshold: float | None = None,
    **decode_options: Any,
) -> dict[str, Any]:
    """Return `text`, `segments` and `language`. `verbose` prints each segment if True, and a bar if False."""
    arguments.warn_if_changed(transcribe, locals(), _UNHONOURED)
    options = stapes_options(model._model, DecodingOptions(**decode_options)) | {
        **arguments.thresholds(compression_ratio_threshold, logprob_threshold, no_speech_threshold),
        "temperature": arguments.temperatures(temperature),
        "condition_on_previous_text": bool(condition_on_previous_text),
        "word_timestamps": bool(word_timestamps),
    }
    options["prompt"] = arguments.prompt_text(model._model, initial_prompt) or options["prompt"]
    spans, samples = arguments.clip_spans(clip_timestamps), read_mono(audio)
    if options["language"] is None:
        options["language"] = language = next(iter(language_probs(model._model, samples)))
        if verbose is not None:
            print(f"Detected language: {LANGUAGES[language]}")

    decoded, segments = segments_of(model._model, samples, spans, options), []
    for one in with_progress(decoded, len(samples) / SAMPLE_RATE) if verbose is False else decoded:
        if verbose:
            print(f"[{format_timestamp(one.start)} --> {format_timestamp(one.end)}] {one.text}")
        segments.append(_fields(one))
    text = "".join(segment["text"] for segment in segments)
    return {"text": text, "segments": segments, "language": language_code(str(options["language"]))}


def _fields(segment: Segment) -> dict[str, Any]:
    return {
        "id": segment.id,
        "seek": round(segment.start * FRAMES_PER_S),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": list(segment.tokens),
        "temperature": segment.temperature,
        "avg_logprob": float(segment.avg_logprob),
        "compression_ratio": segment.compression_ratio,
        "no_speech_prob": float(segment.no_speech_prob),
        **({} if segment.words is None else {"words": [*map(_word_fields, segment.words)]}),
    }


def _word_fields(word: Word) -> dict[str, Any]:
    return {"word": word.word, "start": word.start, "end": word.end, "probability": word.probability}
