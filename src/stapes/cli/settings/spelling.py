"""A setting's value, spelled as its flag would take it."""

import argparse
import datetime
import os
import re
from pathlib import Path

from stapes.cli.flags import Parser
from stapes.cli.settings.sources import Setting
from stapes.errors import OptionError

_TRUTH = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_MAY_BE_NAMES = ("model", "adapter")


def flags_for(setting: Setting, parser: Parser) -> list[str]:
    """Return the words that set it, or raise OptionError, which says where it stands."""
    flag, action = f"--{setting.key}", parser.action_of(f"--{setting.key}")
    assert action is not None
    try:
        words = [f"{flag}={text}" for text in _texts(setting, action, parser.repeats(flag))]
        parsed = getattr(parser.parse(words)[0], action.dest, None)
        if isinstance(setting.value, float) and isinstance(parsed, str | Path):  # 1.10 would become 1.1
            raise OptionError("expected text in quotes")
    except OptionError as error:
        cause = re.sub(r"^-[-\w/]+: ", "", str(error))
        raise OptionError(f"{setting.origin}: {setting.key}: {cause}") from None
    return words


def _texts(setting: Setting, action: argparse.Action, repeats: bool) -> list[str]:
    value = setting.value
    if action.nargs == 0:
        return [_TRUTH.get(text := str(value).lower(), text)]
    items = [_text(one, setting, action) for one in (value if isinstance(value, list) else [value])]
    if not isinstance(value, list) or repeats:
        return items
    if "..." not in str(action.metavar) and action.metavar != "LANGUAGE":
        one = "the name of one file" if action.metavar == "FILE" else "one value"
        raise OptionError(f"expected {one}, not a list")
    if joined := [item for item in items if "," in item]:
        raise OptionError(f"an item of the list cannot hold a comma, as {joined[0]!r} does")
    return [",".join(items)]


def _text(value: object, setting: Setting, action: argparse.Action) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | datetime.time):
        raise OptionError(f"expected {action.metavar}, not {str(value).lower():.40}")
    text, key = str(value), action.option_strings[-1].lstrip("-")
    if action.metavar not in ("FILE", "DIR", "MODEL", "MANIFEST|DIR", "PATH", "PATTERN"):
        return text
    if re.search(r"[\x00-\x1f]", text):  # as "C:\temp\names.txt" has, between double quotes
        raise OptionError(f"{text!r} has a control character: put a Windows path in single quotes")
    text = os.path.expanduser(text)  # noqa: PTH111 (Path would drop a slash of a URL)
    is_input = key != "output-dir" and action.metavar != "PATTERN" and text
    is_path = text.startswith(".") or not (key in _MAY_BE_NAMES or action.metavar == "MODEL")
    return str(setting.folder / text) if setting.folder and is_input and is_path else text
