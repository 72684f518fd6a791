"""The folders that stapes keeps its own files in."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stapes.errors import OutputError
from stapes.util import model_store


def cache_folder() -> Path:
    """Return `STAPES_CACHE`, or else a folder in `cache_dir`, or else this user's. It may not exist yet."""
    if chosen := os.environ.get("STAPES_CACHE"):
        return Path(chosen)
    # A store of models that many share is often read-only.
    if (store := model_store.current.get().folder) and (os.access(store, os.W_OK) or not store.exists()):
        return store / ".stapes"
    if folder := _on_linux("XDG_CACHE_HOME", ".cache"):
        return folder
    from platformdirs import user_cache_path

    return _at_home(lambda: user_cache_path("stapes", appauthor=False, opinion=False), "cache")


def state_folder() -> Path:
    """Return this user's folder for what stapes remembers between runs. It may not exist yet."""
    if folder := _on_linux("XDG_STATE_HOME", ".local/state"):
        return folder
    from platformdirs import user_state_path

    return _at_home(lambda: user_state_path("stapes", appauthor=False), "state")


def config_folder() -> Path:
    """Return this user's folder for settings. It may not exist."""
    if folder := _on_linux("XDG_CONFIG_HOME", ".config"):
        return folder
    from platformdirs import user_config_path

    return _at_home(lambda: user_config_path("stapes", appauthor=False), "config")


def temporary_folder() -> Path:
    """Return this user's own folder among the temporary files. Not for Windows."""
    user = "" if sys.platform == "win32" else os.getuid()
    return private_folder(Path(os.environ.get("TMPDIR") or "/tmp", f"stapes-{user}"))


def private_folder(folder: Path) -> Path:
    """Make the folder, and refuse one that another user owns or can enter."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":  # there, a user's application data is private already
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OutputError(f"{folder}: must be a folder that is yours and closed to others; remove it")
    return folder


def _on_linux(variable: str, usual: str) -> Path | None:
    """Return what platformdirs would in the plain case, as importing it adds 3% to the start."""
    setting = os.environ.get
    base, below = (chosen, "") if (chosen := setting(variable)) else (setting("HOME", ""), usual)
    return Path(base, below, "stapes") if sys.platform == "linux" and base.startswith("/") else None


def _at_home(find: Callable[[], Path], name: str) -> Path:
    """Return the folder that `find` gives; or a temporary one to a user with no home, as in containers."""
    with suppress(RuntimeError):
        if (folder := find()).parts[0] != "~":  # some versions of platformdirs raise, and some leave this
            return folder
    try:
        return temporary_folder() / name
    except OSError:  # no folder can be made there, which callers will find and report in their own way
        return Path(os.devnull, name)
