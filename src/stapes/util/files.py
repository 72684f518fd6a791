"""Files: writing one so that nobody ever sees half of it, and the room that they take."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stapes.errors import OutputError


def draft_name() -> str:
    """Return a fresh hidden name for a file or folder that is renamed into place once it is whole."""
    return f".stapes-{os.urandom(6).hex()}.part"


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` if the block succeeds, and is removed if it does not."""
    path = Path(os.path.realpath(path))  # write through a link, not over it
    draft = path.with_name(draft_name())
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode & 0o777)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write there into our own error."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error


def size_on_disk(path: Path) -> int:
    """Return the bytes of a file or a folder. Links are not counted, as their targets may be there too."""
    if not path.is_dir():
        return path.stat().st_size
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file() and not file.is_symlink())
