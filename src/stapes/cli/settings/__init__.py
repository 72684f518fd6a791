"""Defaults for flags, from `STAPES_<OPTION>` and from a TOML file. The library knows nothing of them.

`sources` reads them, and `defaults` turns those that apply into flags before the typed ones. This module only
finds out whether there are any, as most starts have none.
"""

import os
from contextvars import ContextVar
from pathlib import Path

from stapes.util.dirs import config_folder

PREFIX = "STAPES_"
FILE_VARIABLE = "STAPES_CONFIG"
_NO_OPTIONS = {"API_KEY", "CACHE", "CONFIG", "ISA", "REQUIRE_KERNELS", "STRICT", "VARIANTS"}

remembered: ContextVar[frozenset[str]] = ContextVar("remembered", default=frozenset())
"""The options of the running command that are set by a default, as its words alone cannot show that."""


def config_file() -> Path | None:
    """Return where the file is looked for, unless it is switched off."""
    if not (chosen := os.environ.get(FILE_VARIABLE)):
        return config_folder() / "config.toml"
    return None if chosen.lower() == "none" else Path(os.path.expanduser(chosen))  # noqa: PTH111 (Path's may raise)


def file_to_read() -> Path | None:
    """Return the file, if it is there or was asked for by name."""
    path = config_file()
    return path if path and (os.environ.get(FILE_VARIABLE) or os.path.lexists(path)) else None


def option_variables() -> list[str]:
    """Return the names of the variables that may be options. An empty one counts as not set."""
    names = (name for name in os.environ if name.startswith(PREFIX))
    return [
        name for name in names if name.removeprefix(PREFIX) not in _NO_OPTIONS and os.environ[name].strip()
    ]
