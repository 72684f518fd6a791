"""Which files in the Hugging Face cache stapes downloaded, as other programs keep theirs there too.

The receipt lies in the repository's folder, so it goes with that folder, whoever removes it.
"""

import json
from pathlib import Path

from stapes.util.files import write_atomically

FORMAT_VERSION = 1
_RECEIPT = ".stapes-downloads.json"


def add_to_receipt(folder: Path, file: Path) -> None:
    """Note a file of a snapshot that was just downloaded into this repository's folder."""
    files = sorted(_received(folder) | {file.relative_to(folder).as_posix()})
    with write_atomically(folder / _RECEIPT) as receipt:
        receipt.write(json.dumps({"format_version": FORMAT_VERSION, "files": files}).encode())


def is_own_download(folder: Path) -> bool:
    """Return whether stapes downloaded every file of this repository's folder."""
    files = (path for path in folder.glob("snapshots/**/*") if not path.is_dir())
    received = _received(folder)
    return bool(received) and all(file.relative_to(folder).as_posix() in received for file in files)


def _received(folder: Path) -> set[str]:
    try:
        document = json.loads((folder / _RECEIPT).read_bytes())
        return set(map(str, document["files"])) if document["format_version"] == FORMAT_VERSION else set()
    except (OSError, ValueError, LookupError, TypeError):
        return set()
