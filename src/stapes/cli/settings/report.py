"""The settings as `doctor` shows them."""

import os
from collections.abc import Callable
from typing import Any

from stapes.cli.command_names import DEFAULT_COMMAND
from stapes.cli.flags import Parser, given
from stapes.cli.settings import config_file
from stapes.cli.settings.defaults import TRANSCRIBING, defaults_for, with_defaults
from stapes.cli.settings.sources import Setting, read_settings
from stapes.errors import OptionError
from stapes.options import LoadOptions, Options
from stapes.util.notices import redirect
from stapes.writers import FormatOptions


def settings_report(parser_of: Callable[[str], Parser]) -> dict[str, Any]:
    """Return the file, each setting with its origin, the weakest first, and what is wrong with them."""
    problems, settings = list[str](), list[Setting]()
    try:
        with redirect(problems.append):
            settings = read_settings()
            for command in dict.fromkeys([*TRANSCRIBING, *(one.command for one in settings if one.command)]):
                defaults_for(command, parser_of(command), parser_of)
            with with_defaults(DEFAULT_COMMAND, ["--verbose=false"], parser_of) as words:
                values = parser_of(DEFAULT_COMMAND).parse(words)[0]
                for options in (LoadOptions, Options, FormatOptions):
                    given(options, values)
    except OptionError as error:
        problems.append(str(error))
    path = config_file()
    return {
        "file": path and str(path),
        "file_exists": path is not None and os.path.isfile(path),  # noqa: PTH113 (it never raises)
        "settings": [
            {"key": one.key, "value": _shown(one), "command": one.command, "origin": one.origin}
            for one in settings
            if one.folder or any(parser_of(name).key_of(f"--{one.key}") for name in TRANSCRIBING)
        ],
        "problems": [*dict.fromkeys(problems)],
    }


def _shown(setting: Setting) -> str:
    """Return the value. The report goes into bug reports, where a prompt's words do not belong."""
    value = setting.value
    if setting.key.endswith(("prompt", "token")):
        return f"({len(str(value))} characters)"
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
