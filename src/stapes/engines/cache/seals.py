"""Checksums for folders of the cache, whose files other runtimes read without checking them."""

import json
from pathlib import Path

from stapes.ops.checksum import file_checksum
from stapes.util.files import write_atomically

FORMAT_VERSION = 1
SEAL = "stapes_checksums.json"


def seal(folder: Path) -> None:
    """Record what the folder's files hold now."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != SEAL)
    checksums = {path.relative_to(folder).as_posix(): file_checksum(path) for path in files}
    with write_atomically(folder / SEAL) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, "checksums": checksums}).encode())


def is_intact(folder: Path) -> bool:
    """Return whether the folder was sealed, and every file that it had then is unchanged."""
    try:
        document = json.loads((folder / SEAL).read_bytes())
        return document["format_version"] == FORMAT_VERSION and all(
            file_checksum(folder / name) == checksum for name, checksum in document["checksums"].items()
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
