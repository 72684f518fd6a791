"""The folders of dictation, which only this user can enter."""

import os
import sys
from pathlib import Path

from stapes.util.dirs import private_folder, state_folder, temporary_folder


def runtime_folder() -> Path:
    """Return the folder for locks, keys and sockets."""
    if sys.platform == "win32":
        return undelivered_folder()
    # Without this variable, platformdirs would warn at each press, and choose another folder.
    if base := os.environ.get("XDG_RUNTIME_DIR"):
        return private_folder(Path(base, "stapes"))
    return temporary_folder()


def undelivered_folder() -> Path:
    """Return the folder for dictations that could not be delivered."""
    return private_folder(state_folder() / "dictation")
