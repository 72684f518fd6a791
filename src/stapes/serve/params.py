"""The options that a client may choose: the library's own, within bounds, and OpenAI's names for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from stapes.errors import OptionError
from stapes.options import Options
from stapes.serve.errors import Refusal

MAX_TERMS, MAX_TERM_BYTES = 1000, 100
_PROMPT_TAIL = 4000
"""Characters: far more than the tokens that the model sees, and quick to encode."""
_CEILINGS = {"beam_size": 10, "best_of": 10, "patience": 2}
"""These multiply the work, and a wide search keeps others out of the batch."""
_MAX_LANGUAGE_LENGTH = 2000  # room for the name of every one

_OPENAI_NAMES = {"keywords": "glossary", "known_speaker_names": "speakers"}
_HINTS = get_type_hints(Options)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
OFFERED = frozenset({*(one.name for one in fields(Options)), *_OPENAI_NAMES, "languages"} - {"task"})


def read_choices(texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Options from a form's fields, each of which is in OFFERED and may have come several times."""
    if texts.get("language") and texts.get("languages"):
        raise Refusal.invalid("languages", "send language or languages, not both")
    chosen = {}
    for param, values in texts.items():
        if param == "languages":
            chosen["language"] = ",".join(values)
        else:
            name = _OPENAI_NAMES.get(param, param)
            chosen[name] = _read(param, values, float if name == "temperature" else _HINTS[name])
    return chosen


def settle(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for the library: a client's choices, checked, over the operator's defaults."""
    options = {**defaults, **chosen}
    if "vad" in chosen and "vad_threshold" not in chosen:
        options.pop("vad_threshold", None)  # that belongs to the operator's detector
    _check_bounds(defaults, chosen)
    if chosen.get("temperature") == 0:  # OpenAI's way to ask for one that rises while the text is doubtful
        options["temperature"] = defaults.get("temperature", Options.temperature)
    if "glossary" in chosen:
        options["glossary"] = (*defaults.get("glossary", ()), *chosen["glossary"])
    if options.get("prompt"):
        options["prompt"] = options["prompt"][-_PROMPT_TAIL:]
    try:
        Options(**options)
    except OptionError as error:
        words = str(error).split()
        raise Refusal.invalid(next((word for word in words if word in chosen), None), str(error)) from None
    return options


def fits(term: str) -> bool:
    return len(term.encode(errors="replace")) <= MAX_TERM_BYTES


def _check_bounds(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> None:
    if not 0 <= chosen.get("temperature", 0) <= 1:
        raise Refusal.invalid("temperature", f"temperature must be from 0 to 1, not {chosen['temperature']}")
    if len(str(chosen.get("language"))) > _MAX_LANGUAGE_LENGTH:
        raise Refusal.invalid("language", "language is too long to be a list of languages")
    for name, ceiling in _CEILINGS.items():
        if chosen.get(name, 0) > (most := max(ceiling, defaults.get(name, 0))):
            raise Refusal.invalid(name, f"{name} must be at most {most} on this server, not {chosen[name]}")
    for name in ("glossary", "speakers"):
        if len(terms := chosen.get(name, ())) > MAX_TERMS or not all(map(fits, terms)):
            raise Refusal.invalid(
                name, f"{name} may have {MAX_TERMS} entries of {MAX_TERM_BYTES} bytes at most"
            )


def read_flag(param: str, text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise Refusal.invalid(param, f"{param} must be true or false, not {text!r:.40}")
    return _TRUTH[text.lower()]


def _read(param: str, values: Sequence[str], hint: Any) -> Any:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kind, text = kinds[0], values[-1]
    if get_origin(kind) is Sequence:
        if get_args(kind) == (str,):
            return tuple(values)
        return tuple(_number(param, part, int) for value in values for part in value.split(","))
    if kind is bool:
        return read_flag(param, text)
    if kind not in (int, float):
        return text
    return None if NoneType in kinds and text.lower() == "none" else _number(param, text, kind)


def _number(param: str, text: str, kind: Callable[[str], float]) -> float:
    try:
        float(number := kind(text))
    except (ValueError, OverflowError):
        wanted = "a whole number" if kind is int else "a number"
        raise Refusal.invalid(param, f"{param} must be {wanted}, not {text!r:.40}") from None
    return number
