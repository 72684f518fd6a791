"""Reading settings from the file and the environment, each with where it stands."""

import os
import re
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from stapes.cli.command_names import COMMANDS
from stapes.cli.settings import PREFIX, file_to_read, option_variables
from stapes.errors import OptionError

_MAX_BYTES = 1 << 20
_QUOTES = "text goes in straight quotes, as in model = 'small'; and a switch is true or false"
_ADVICE = {
    "Invalid value": _QUOTES,
    "Expected newline": _QUOTES,
    "Unescaped": "put a Windows path in single quotes",
    "Invalid hex": "put a Windows path in single quotes",
    "Cannot overwrite": "a key may be set only once",
    "Expected '='": "write each setting as key = value",
    "Invalid statement": "write each setting as key = value, and begin a comment with #",
}


class Rank(IntEnum):
    """A higher one beats a lower."""

    FILE = 0
    TABLE = 1
    ENVIRONMENT = 2
    COMMAND_LINE = 3


class Setting(NamedTuple):
    key: str
    """As it was spelled."""
    value: object
    origin: str
    """The variable, or the file and the line."""
    rank: Rank
    command: str | None = None
    """Whose table it is in."""
    folder: Path | None = None
    """That of the file, from which its relative paths start."""


def read_settings() -> list[Setting]:
    """Return them all, the weakest first. Raises OptionError for a file that cannot be read."""
    found = _read_file(path) if (path := file_to_read()) else []
    for name in sorted(option_variables()):
        key = name.removeprefix(PREFIX).lower()
        found.append(Setting(key, os.environ[name].strip(), name, Rank.ENVIRONMENT))
    return sorted(found, key=lambda setting: setting.rank)


def _read_file(path: Path) -> list[Setting]:
    import tomllib

    text = _text_of(path)
    lines = text.split("\n")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        number = int(found[1]) if (found := re.match(r"line (\d+)", place)) else _first_bad_line(lines)
        advice = next((f": {_ADVICE[start]}" for start in _ADVICE if cause.startswith(start)), "")
        shown = lines[number - 1].strip(" \t")[:60]
        if re.search(r"[^\S \t]|\u200b", shown):
            advice = ": it has a special space, as text from a web page may; type the line again"
        raise OptionError(f"{path}, line {number}: {shown!r} is not TOML ({cause}){advice}") from None

    def origin(table: str | None, key: str) -> str:
        return f"{path}, line {number}" if (number := _line_of(lines, table, key)) else str(path)

    settings, folder = [], path.absolute().parent
    for key, value in document.items():
        if not isinstance(value, dict):
            settings.append(Setting(key, value, origin(None, key), Rank.FILE, None, folder))
        elif key in COMMANDS:
            settings += (Setting(*one, origin(key, one[0]), Rank.TABLE, key, folder) for one in value.items())
        else:
            raise OptionError(
                f"{origin(None, key)}: unknown table [{key}]; a table is named for a command, such as "
                "[serve], and the settings of all commands come before the first table"
            )
    return settings


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if len(data := file.read(_MAX_BYTES + 1)) <= _MAX_BYTES and b"\0" not in data:
                return _with_plain_line_ends(data.decode("utf-8-sig"))
    except (OSError, UnicodeDecodeError):
        pass
    from stapes.util.text_files import read_verbatim  # it would slow every start of those who have a file

    return _with_plain_line_ends(read_verbatim(path, "the file of settings", "save it as UTF-8", _MAX_BYTES))


def _with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text)


def _first_bad_line(lines: list[str]) -> int:
    """Return the last line with an `=`, where a value that is never closed most likely began."""
    return max((number for number, line in enumerate(lines, 1) if "=" in line), default=len(lines))


def _line_of(lines: list[str], table: str | None, key: str) -> int | None:
    """Return where a key or a table is written, which tomllib does not tell."""
    current = None
    for number, line in enumerate(lines, 1):
        if header := re.match(r"""\s*\[+\s*["']?([\w-]+)""", line):
            current = header[1]
            if (table, key) == (None, current):
                return number
        elif written := re.match(r"([^=#]+)=", line):
            parts = [current, *(part.strip(" \t\"'") for part in written[1].split("."))]
            wanted = [name for name in (table, key) if name is not None]
            if [part for part in parts if part is not None][: len(wanted)] == wanted:
                return number
    return None
