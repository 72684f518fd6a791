"""One window at a time: `detect_language` and `decode`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stapes.api import Model
from stapes.audio.chunks import Samples
from stapes.compat import arguments
from stapes.compat.models import whisper_spec
from stapes.compat.spans import WINDOW_SAMPLES
from stapes.compat.whisper.base import WhisperBase
from stapes.errors import OptionError
from stapes.languages import language_code

_UNHONOURED = ("sample_len", "prefix", "suppress_blank", "max_initial_timestamp")


@dataclass(frozen=True)
class DecodingOptions:
    task: str = "transcribe"
    language: str | None = None
    temperature: float = 0.0
    sample_len: int | None = None
    best_of: int | None = None
    beam_size: int | None = None
    patience: float | None = None
    length_penalty: float | None = None
    prompt: str | list[int] | None = None
    prefix: str | list[int] | None = None
    suppress_tokens: str | Iterable[int] | None = "-1"
    suppress_blank: bool = True
    without_timestamps: bool = False
    max_initial_timestamp: float | None = 1.0
    fp16: bool = True


@dataclass(frozen=True)
class DecodingResult:
    audio_features: None
    """The encoder's output stays in the engine."""
    language: str
    language_probs: dict[str, float] | None = None
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    avg_logprob: float = math.nan
    no_speech_prob: float = math.nan
    temperature: float = math.nan
    compression_ratio: float = math.nan


def stapes_options(model: Model, options: DecodingOptions) -> dict[str, Any]:
    arguments.warn_if_changed(DecodingOptions, vars(options), _UNHONOURED)
    # On a CPU, programs pass this only to quiet a warning of openai-whisper's.
    if not options.fp16 and model.precision == "f16":
        arguments.warn_ignored("fp16", options.fp16, "the precision is set when a model is loaded")
    return {
        **arguments.language_and_task(model, options.language, options.task),
        "vad": "off",
        "temperature": options.temperature,
        "beam_size": options.beam_size or 1,
        "best_of": options.best_of or 1,
        "patience": options.patience or 1.0,
        "length_penalty": options.length_penalty,
        "prompt": arguments.prompt_text(model, options.prompt),
        "suppress_tokens": arguments.token_ids(options.suppress_tokens),
        "timestamps": not options.without_timestamps,
    }


def language_probs(model: Model, samples: Samples) -> dict[str, float]:
    """Detect the first window's language, the likeliest first. Even an empty recording is given one."""
    return model.detect_language(samples[:WINDOW_SAMPLES], vad="off") or {"en": 0.0}


def detect_language(
    model: WhisperBase, mel: object, tokenizer: object = None
) -> tuple[int, dict[str, float]]:
    """Return the likeliest language's token, and the probability of each language."""
    if not model.is_multilingual:
        raise OptionError("this model knows only English, so it cannot detect a language")
    probs = language_probs(model._model, _samples_behind(mel))
    return whisper_spec(model._model).tokenizer.language_token(next(iter(probs))), probs


def decode(
    model: WhisperBase,
    mel: object,
    options: DecodingOptions = DecodingOptions(),
    **kwargs: Any,
) -> DecodingResult:
    """Decode up to 30 s at one temperature, with no fallback and no checks."""
    samples, settings = _samples_behind(mel), stapes_options(model._model, replace(options, **kwargs))
    probs = None if settings["language"] else language_probs(model._model, samples)
    if probs:
        settings["language"] = next(iter(probs))
    result = model._model.transcribe(samples, **settings, **arguments.thresholds(None, None, None))
    scores = ("avg_logprob", "no_speech_prob", "temperature", "compression_ratio")
    return DecodingResult(
        audio_features=None,
        language=language_code(settings["language"]),
        language_probs=probs,
        tokens=[token for segment in result.segments for token in segment.tokens],
        text=result.text,
        **{name: float(getattr(segment, name)) for segment in result.segments[:1] for name in scores},
    )


def _samples_behind(mel: object) -> Samples:
    samples = getattr(mel, "samples", None)
    if samples is None:
        raise OptionError(
            "mel must be one result of this module's log_mel_spectrogram, changed by nothing but pad_or_trim"
        )
    # The engine has its own, faster, way with the zeros that pad_or_trim added.
    return np.asarray(np.trim_zeros(samples[:WINDOW_SAMPLES], "b"))
