"""From the arguments that the two libraries share to our options, and warnings for those left over."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from stapes.api import Model
from stapes.errors import OptionError
from stapes.languages import language_code, language_tag
from stapes.util.notices import notify

PREPEND_PUNCTUATIONS = "\"'“¿([{-"
APPEND_PUNCTUATIONS = "\"'.。,，!！?？:：”)]}、"

Span = tuple[float, float | None]
"""A start and perhaps an end, in seconds."""

_UNREACHABLE = 1e9  # programs switch a threshold off with an infinity, which our options refuse


def warn_ignored(name: str, value: object, reason: str = "stapes has no such setting") -> None:
    notify(f"{name}={value!r:.60} is ignored: {reason}")


def warn_if_changed(
    declaration: Callable[..., object], given: Mapping[str, Any], names: Iterable[str]
) -> None:
    """Of the settings that stapes lacks, warn of each that differs from the default in `declaration`."""
    parameters = inspect.signature(declaration).parameters
    for name in names:
        if name in given and given[name] != parameters[name].default:
            warn_ignored(name, given[name])


def language_and_task(model: Model, language: str | None, task: str) -> dict[str, Any]:
    """Return those two options. An English model overrules them in both libraries, so here it only warns."""
    tag = language_tag(language) if language and language != "auto" else None
    if len(model.languages) > 1:
        return {"language": tag, "task": task}
    if tag and language_code(tag) != "en":
        warn_ignored("language", language, "this model knows only English")
    if task != "transcribe":
        warn_ignored("task", task, "this model only transcribes")
    return {"language": "en", "task": "transcribe"}


def thresholds(
    compression_ratio: float | None, logprob: float | None, no_speech: float | None
) -> dict[str, Any]:
    return {
        "compression_ratio_threshold": _within(compression_ratio, 0, _UNREACHABLE),
        "logprob_threshold": _within(logprob, -_UNREACHABLE, _UNREACHABLE),
        "no_speech_threshold": _within(no_speech, 0, 1),
    }


def _within(value: float | None, low: float, high: float) -> float | None:
    return None if value is None else min(max(value, low), high)


def temperatures(temperature: Any) -> list[float]:
    return [float(one) for one in ([temperature] if isinstance(temperature, Real) else temperature)]


def prompt_text(model: Model, prompt: str | Iterable[int] | None) -> str:
    if prompt is None or isinstance(prompt, str):
        return (prompt or "").strip()
    return model.spec.tokenizer.decode(prompt).strip()


def numbers(name: str, value: str | Iterable[float] | None) -> list[float]:
    """Parse a list of numbers, which may be text with commas between them."""
    items = [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value
    try:
        return [] if items is None else [float(item) for item in items]
    except (TypeError, ValueError):
        raise OptionError(f"{name} must be a list of numbers, not {value!r:.60}") from None


def token_ids(suppress_tokens: str | Iterable[int] | None) -> list[int]:
    return [int(token) for token in numbers("suppress_tokens", suppress_tokens)]


def clip_spans(clip_timestamps: str | Sequence[float]) -> list[Span]:
    """Pair up `clip_timestamps`, which are starts and ends in turn. The last end may be left out."""
    times = numbers("clip_timestamps", clip_timestamps) or [0.0]
    return list(zip(times[::2], [*times[1::2], None], strict=False))
