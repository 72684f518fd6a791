"""The folders of dictation, which only this user can enter."""

import os
import stat
import sys
from pathlib import Path

from stapes.errors import OutputError


def runtime_folder() -> Path:
    """For locks, keys and sockets."""
    if sys.platform == "win32":
        return kept_folder()
    if base := os.environ.get("XDG_RUNTIME_DIR"):
        return _private(Path(base, "stapes"))
    return _private(Path(os.environ.get("TMPDIR") or "/tmp", f"stapes-{os.getuid()}"))


def kept_folder() -> Path:
    """For dictations that could not be delivered."""
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    usual = "Library/Application Support" if sys.platform == "darwin" else ".local/state"
    return _private(Path(base or Path.home() / usual, "stapes", "dictation"))


def _private(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":  # there, a user's application data is private already
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OutputError(f"{folder}: must be a folder that is yours and closed to others; remove it")
    return folder
