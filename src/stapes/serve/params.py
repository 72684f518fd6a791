"""The options that a client may choose: the library's own, within bounds, and OpenAI's names for them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, get_type_hints

from stapes.errors import OptionError
from stapes.options import Options
from stapes.serve.errors import ApiError
from stapes.util.option_text import OptionType
from stapes.util.term_lists import parse_terms

MAX_TERMS, MAX_TERM_BYTES = 1000, 100
_PROMPT_TAIL = 4000
"""Characters: far more than the tokens that the model sees, and quick to encode."""
_CEILINGS = {"beam_size": 10, "best_of": 10, "patience": 2}
"""These multiply the work, and a wide search keeps others out of the batch."""
_MAX_LANGUAGE_LENGTH = 2000  # room for the name of every one

_OPENAI_NAMES = {"keywords": "glossary", "known_speaker_names": "speakers"}
_HINTS = get_type_hints(Options)
OPTION_PARAMS = frozenset({*(one.name for one in fields(Options)), *_OPENAI_NAMES, "languages"} - {"task"})


def parse_params(texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the options in a form's fields, which are in OPTION_PARAMS and may come several times."""
    if texts.get("language") and texts.get("languages"):
        raise ApiError.invalid("languages", "send language or languages, not both")
    requested: dict[str, Any] = {}
    for param, values in texts.items():
        if param == "languages":
            requested["language"] = ",".join(values)
        else:
            name = _OPENAI_NAMES.get(param, param)
            requested[name] = _parse(param, values, float if name == "temperature" else _HINTS[name])
            if name == "glossary":
                requested[name] = keyword_terms(param, values)
    return requested


def keyword_terms(param: str, entries: Sequence[str]) -> tuple[str, ...]:
    """Return a request's terms. A lone entry is a list as somebody typed it, such as the page's box."""
    if len(entries) != 1 or not re.search(r"[\s,;，、；]", entries[0].strip()):
        return tuple(entries)
    if len(entries[0]) > MAX_TERMS * MAX_TERM_BYTES:
        raise _too_many(param)
    try:
        return parse_terms(entries[0], param)
    except OptionError as error:
        raise ApiError.invalid(param, str(error)) from None


def resolve_options(defaults: Mapping[str, Any], requested: Mapping[str, Any]) -> dict[str, Any]:
    """Check a client's options, and return them over the operator's defaults."""
    options = {**defaults, **requested}
    if "vad" in requested and "vad_threshold" not in requested:
        options.pop("vad_threshold", None)  # that belongs to the operator's detector
    _check_bounds(defaults, requested)
    if requested.get("temperature") == 0:  # OpenAI's way to ask for one that rises while the text is doubtful
        options["temperature"] = defaults.get("temperature", Options.temperature)
    if "glossary" in requested:
        options["glossary"] = (*defaults.get("glossary", ()), *requested["glossary"])
    if options.get("prompt"):
        options["prompt"] = options["prompt"][-_PROMPT_TAIL:]
    try:
        Options(**options)
    except OptionError as error:
        words = str(error).replace("`", "").split()
        raise ApiError.invalid(
            next((word for word in words if word in requested), None), str(error)
        ) from None
    return options


def term_fits(term: str) -> bool:
    return len(term.encode(errors="replace")) <= MAX_TERM_BYTES


def _check_bounds(defaults: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
    if not 0 <= requested.get("temperature", 0) <= 1:
        raise ApiError.invalid(
            "temperature", f"temperature must be from 0 to 1, not {requested['temperature']}"
        )
    if len(str(requested.get("language"))) > _MAX_LANGUAGE_LENGTH:
        raise ApiError.invalid("language", "language is too long to be a list of languages")
    for name, ceiling in _CEILINGS.items():
        if requested.get(name, 0) > (most := max(ceiling, defaults.get(name, 0))):
            raise ApiError.invalid(
                name, f"{name} must be at most {most} on this server, not {requested[name]}"
            )
    for name in ("glossary", "speakers"):
        if len(terms := requested.get(name, ())) > MAX_TERMS or not all(map(term_fits, terms)):
            raise _too_many(name)


def _too_many(param: str) -> ApiError:
    return ApiError.invalid(param, f"{param} may have {MAX_TERMS} entries of {MAX_TERM_BYTES} bytes at most")


def parse_bool(param: str, text: str) -> bool:
    return bool(_parse(param, [text], bool))


def _parse(param: str, values: Sequence[str], hint: Any) -> Any:
    """Return a field's value. A list adds up over the field's repeats; otherwise the last one counts."""
    kind = OptionType.of(hint)
    if kind.is_list and kind.scalar is str:  # a term may have a comma in it
        return tuple(values)
    text = ",".join(values) if kind.is_list else values[-1]
    try:
        return kind.parse(text)
    except ValueError:
        raise ApiError.invalid(param, f"{param} must be {kind.expected}, not {text!r:.40}") from None
