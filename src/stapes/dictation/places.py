"""The folders of dictation, which only this user can enter."""

import os
import stat
import sys
from pathlib import Path

from stapes.errors import OutputError


def runtime_folder() -> Path:
    """Return the folder for locks, keys and sockets."""
    if sys.platform == "win32":
        return undelivered_folder()
    # Without this variable, platformdirs would warn at each press, and choose another folder.
    if base := os.environ.get("XDG_RUNTIME_DIR"):
        return _private(Path(base, "stapes"))
    return _private(Path(os.environ.get("TMPDIR") or "/tmp", f"stapes-{os.getuid()}"))


def undelivered_folder() -> Path:
    """Return the folder for dictations that could not be delivered."""
    from platformdirs import user_state_path

    return _private(user_state_path("stapes", appauthor=False) / "dictation")


def _private(folder: Path) -> Path:
    """Make the folder, and refuse one that another user owns or can enter."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":  # there, a user's application data is private already
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OutputError(f"{folder}: must be a folder that is yours and closed to others; remove it")
    return folder
