"""How a transcript was made, as its `made_with` says. People pass transcripts on, so it names no path."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from stapes.options import Options
from stapes.version import __version__

# Options whose text says nothing of the user or of the recording. Of any other, only its use is recorded.
_PUBLIC_TEXTS = ("language", "task", "vad", "track")


def made_with(model: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return the version, what `model` says of the model, and the options that are not defaults."""
    return {"stapes": __version__, **model, "options": chosen_options(options)}


def chosen_options(options: Options) -> dict[str, Any]:
    chosen = {}
    for field in fields(Options):
        value, default = _listed(getattr(options, field.name)), _listed(field.default)
        if value != default:
            items = value if isinstance(value, list) else [value]
            is_numeric = all(one is None or hasattr(one, "__float__") for one in items)
            chosen[field.name] = value if is_numeric or field.name in _PUBLIC_TEXTS else True
    return chosen


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
