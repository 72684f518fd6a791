"""Files are replaced whole; pipes, devices and open descriptors are written in place."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from stapes.util.files import write_atomically

_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd")


def descriptor_of(path: Path) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout stands for."""
    if str(path.parent) in _DESCRIPTOR_FOLDERS and path.name.isdecimal():
        return int(path.name)
    return _STANDARD_DESCRIPTORS.get(str(path))


def is_stream(path: Path) -> bool:
    """Whether renaming a new file over `path` would destroy it instead of writing to it."""
    if descriptor_of(path) is not None:
        return True  # even when it leads to a regular file, which the shell may be appending to
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def open_stream(path: Path) -> BinaryIO:
    descriptor = descriptor_of(path)
    # Opening /dev/stdout by name would truncate the file behind it, and fails if it is a socket.
    return path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")


def put(path: Path, data: bytes) -> None:
    with open_stream(path) if is_stream(path) else write_atomically(path) as file:
        file.write(data)
