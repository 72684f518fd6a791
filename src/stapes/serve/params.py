"""The options that a client may choose: the library's own, within bounds, and OpenAI's names for them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, get_type_hints

from stapes.errors import OptionError
from stapes.options import MAX_DIARIZED_SPEAKERS, Options
from stapes.serve.errors import ApiError
from stapes.util.option_text import OptionType
from stapes.util.term_lists import parse_terms
from stapes.writers import FormatOptions

MAX_TERMS, MAX_TERM_BYTES = 1000, 100
_PROMPT_TAIL = 4000
"""Characters: far more than the tokens that the model sees, and quick to encode."""
_CEILINGS = {"beam_size": 10, "best_of": 10, "patience": 2}
"""These multiply the work, and a wide search keeps others out of the batch."""
_MAX_LANGUAGE_LENGTH = 2000  # room for the name of every one

_LAYOUT_CEILINGS = {"max_line_width": 200, "max_line_count": 4, "max_cue_duration": 60}
"""The cost of laying out a word grows with the square of what a cue may hold."""

_OPENAI_NAMES = {"keywords": "glossary", "known_speaker_names": "speakers"}
_HINTS = get_type_hints(Options)
_LAYOUT_HINTS = get_type_hints(FormatOptions)
# Beside OpenAI's `languages`, these are faster-whisper's and whisper-asr-webservice's.
COUNT_PARAMS = ("min_speakers", "max_speakers")
_OTHER_PARAMS = ("languages", "hotwords", "vad_filter", *COUNT_PARAMS)
_NOT_FOR_CLIENTS = {"task", "voices", "speaker_model"}  # the last two are paths
OPTION_PARAMS = frozenset(
    {*(one.name for one in fields(Options)), *_OPENAI_NAMES, *_OTHER_PARAMS} - _NOT_FOR_CLIENTS
)
LAYOUT_PARAMS = tuple(_LAYOUT_HINTS)


def parse_params(texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the options in a form's fields, which are in OPTION_PARAMS and may come several times."""
    if texts.get("language") and texts.get("languages"):
        raise ApiError.invalid("languages", "send language or languages, not both")
    if texts.get("vad") and texts.get("vad_filter"):
        raise ApiError.invalid("vad_filter", "send vad or vad_filter, not both")
    requested: dict[str, Any] = {}
    for param, values in texts.items():
        if param == "languages":
            requested["language"] = ",".join(values)
        elif param == "vad_filter":
            requested[param] = parse_bool(param, values[-1])
        elif param in COUNT_PARAMS:
            ends = zip(COUNT_PARAMS, (1, MAX_DIARIZED_SPEAKERS), strict=True)
            requested["num_speakers"] = [_parse(one, texts.get(one, [str(end)]), int) for one, end in ends]
        elif param != "hotwords":
            name = _OPENAI_NAMES.get(param, param)
            requested[name] = _parse(param, values, float if name == "temperature" else _HINTS[name])
            if name == "glossary":
                requested[name] = keyword_terms(param, values)
    if hotwords := texts.get("hotwords"):
        # faster-whisper takes any text, and most clients put only spaces between the words.
        are_listed = len(hotwords) > 1 or re.search(r"[\n,;，、；]", hotwords[0])
        terms = keyword_terms("hotwords", hotwords) if are_listed else hotwords[0].split()
        requested["glossary"] = (*requested.get("glossary", ()), *terms)
    return requested


def parse_layout(texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the options of the formats in fields that are in LAYOUT_PARAMS."""
    layout = {param: _parse(param, values, _LAYOUT_HINTS[param]) for param, values in texts.items()}
    _check(FormatOptions, layout, layout)
    _check_ceilings(_LAYOUT_CEILINGS, {}, layout)
    return layout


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
    requested = dict(requested)
    if (filters := requested.pop("vad_filter", None)) is False:
        requested["vad"] = "off"
    elif filters and defaults.get("vad") == "off":
        requested["vad"] = Options.vad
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
    _check(Options, options, requested)
    return options


def term_fits(term: str) -> bool:
    return len(term.encode(errors="replace")) <= MAX_TERM_BYTES


def _check(declaration: type, options: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
    try:
        declaration(**options)
    except OptionError as error:
        words = str(error).replace("`", "").split()
        raise ApiError.invalid(
            next((word for word in words if word in requested), None), str(error)
        ) from None


def _check_ceilings(
    ceilings: Mapping[str, int], defaults: Mapping[str, Any], requested: Mapping[str, Any]
) -> None:
    for name, ceiling in ceilings.items():
        if (requested.get(name) or 0) > (most := max(ceiling, defaults.get(name, 0))):
            raise ApiError.invalid(
                name, f"{name} must be at most {most} on this server, not {requested[name]}"
            )


def _check_bounds(defaults: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
    if not 0 <= requested.get("temperature", 0) <= 1:
        raise ApiError.invalid(
            "temperature", f"temperature must be from 0 to 1, not {requested['temperature']}"
        )
    if len(str(requested.get("language"))) > _MAX_LANGUAGE_LENGTH:
        raise ApiError.invalid("language", "language is too long to be a list of languages")
    _check_ceilings(_CEILINGS, defaults, requested)
    for name in ("glossary", "speakers"):
        if len(terms := requested.get(name, ())) > MAX_TERMS or not all(map(term_fits, terms)):
            raise _too_many(name)


def _too_many(param: str) -> ApiError:
    return ApiError.invalid(param, f"{param} may have {MAX_TERMS} entries of {MAX_TERM_BYTES} bytes at most")


def parse_bool(param: str, text: str) -> bool:
    return bool(_parse(param, [text], bool))


def take_number(texts: dict[str, list[str]], param: str) -> float | None:
    """Remove a field, and return its number if it was there."""
    if (values := texts.pop(param, None)) is None:
        return None
    if not math.isfinite(number := float(_parse(param, values, float))):
        raise ApiError.invalid(param, f"{param} must be a finite number, not {number}")
    return number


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
