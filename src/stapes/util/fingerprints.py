"""Telling one recording from another without reading all of it."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from stapes.util.storage import Url, location_of, resolved, stamp_of

# Resume keys hold these checksums, so the numbers are part of their format.
_WHOLE_BYTES = 1 << 20
_BLOCKS, _BLOCK_BYTES = 17, 1 << 14


def full_stamp(name: str | Path) -> tuple[str, int | None, int | str] | None:
    """Return a file's full name, size and version, or None if a change of it would not show."""
    try:
        size, version = stamp_of(location := location_of(name))
    except OSError:
        return None
    return None if version is None else (str(resolved(location)), size, version)


def fingerprint(names: Iterable[str | Path]) -> str | None:
    """Return text that differs for other files, or None if one of them is a pipe or cannot be read.

    It covers some of the content, as a recorder with no clock repeats a path, a size and a date.
    """
    parts = []
    for name in names:
        if (stamp := full_stamp(name)) is None:
            return None
        try:
            parts.append([*stamp, None if isinstance(name, Url) else _checksum(Path(name), stamp[1] or 0)])
        except OSError:
            return None
    return json.dumps(parts)


def _checksum(path: Path, size: int) -> int:
    """Return the CRC of a small file, or of blocks that are spread from a large one's start to its end."""
    with path.open("rb") as file:
        if size <= _WHOLE_BYTES:
            return zlib.crc32(file.read(size))
        crc = 0
        for number in range(_BLOCKS):
            file.seek((size - _BLOCK_BYTES) * number // (_BLOCKS - 1))
            crc = zlib.crc32(file.read(_BLOCK_BYTES), crc)
        return crc
