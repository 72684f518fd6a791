"""The record of the files that stapes wrote for this user, since a transcript bears no mark of its maker.

A line is two hashes: of a file's path and content, and of its origin. So it gives away no name and no text.
Lines are only appended, to one of 256 files by their first byte, and runs need no lock. A line that is
lost, torn or never written costs nothing but a needless copy.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from stapes.errors import OutputError
from stapes.util.dirs import state_folder
from stapes.util.files import open_private, write_atomically
from stapes.util.storage import Location

FORMAT_VERSION = 1
_LINE_BYTES = 50
_MOST_LINES = 2000  # in each file, which then loses its older half: 25 MB in all, and 256,000 lines at least


def holds(location: Location, digest: str, origin: str | None) -> bool:
    """Return whether stapes wrote this content there, from this origin, or from any if that is None."""
    key = _key(location, digest)
    with suppress(OSError, OutputError):
        return (key if origin is None else _line(key, origin)).encode() in _path(key).read_bytes()
    return False


def add(location: Location, digest: str, origin: str) -> None:
    key = _key(location, digest)
    with suppress(OSError, OutputError):
        path = _path(key)
        with open_private(path) as file:
            file.write(_line(key, origin).encode())
            is_full = file.tell() > _MOST_LINES * _LINE_BYTES
        if is_full:
            with write_atomically(path, private=True) as file:
                file.write(path.read_bytes()[-(_MOST_LINES // 2) * _LINE_BYTES :])


def _key(location: Location, digest: str) -> str:
    return _hash(f"{os.path.normcase(location)}\0{digest}")[:32]


def _line(key: str, origin: str) -> str:
    return f"{key} {_hash(origin)[:16]}\n"


def _path(key: str) -> Path:
    return state_folder() / f"outputs-v{FORMAT_VERSION}" / key[:2]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
