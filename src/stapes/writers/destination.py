"""Files are replaced whole; pipes, devices and open descriptors are written in place."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from stapes.util.storage import Location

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


def put(
    location: Location, data: bytes, origin: str | None = None, previous: str | None = None
) -> str | None:
    """Write a transcript, and return its digest if it went to a file. See `Provenance` for the rest."""
    if isinstance(location, Path) and is_stream(location):
        with open_stream(location) as stream:
            stream.write(data)
        return None
    from stapes.util.output_files import Provenance, write_bytes

    return write_bytes(location, data, Provenance(origin, previous))
