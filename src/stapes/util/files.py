"""Files: writing one so that nobody ever sees half of it, and the room that they take.

These replace whatever is there, so they are for stapes's own files. A user's go through `output_files`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stapes.errors import OutputError


def write_atomically(path: Path, *, private: bool = False) -> AbstractContextManager[BinaryIO]:
    """Open a new file that replaces `path` if the block succeeds, and is removed if it does not."""
    path = Path(os.path.realpath(path))  # write through a link, not over it
    return whole_draft(path, lambda draft: draft.replace(path), private=private)


@contextmanager
def whole_draft(
    path: Path, publish: Callable[[Path], object], *, private: bool = False
) -> Iterator[BinaryIO]:
    """Yield a draft of `path`. If the block succeeds, `publish` gets it, on disk and with its permissions."""
    from stapes.util.drafts import draft_file

    with draft_file(path.parent, private=private or path.exists()) as draft:
        yield draft.file
        draft.file.flush()
        os.fsync(draft.file.fileno())
        if not private and path.exists():
            from stapes.util.permissions import copy_permissions

            with suppress(FileNotFoundError):  # another run has just moved it, so the draft stays private
                copy_permissions(path, draft.path)
        elif os.name == "posix":
            with suppress(OSError):  # FAT has no modes
                os.chmod(draft.file.fileno(), draft.usual_mode)  # noqa: PTH101
        if os.name == "nt":  # an open file cannot be renamed there; elsewhere closing would unlock it
            draft.file.close()
        publish(draft.path)


def open_private(path: Path) -> BinaryIO:
    """Open a file to append to. If it or its folder is new, only this user can read it."""

    def opener(name: str, flags: int) -> int:
        for _ in range(2):  # another run may remove the folder while it is empty
            with suppress(FileNotFoundError):
                return os.open(name, flags, 0o600)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
        return os.open(name, flags, 0o600)

    return open(path, "ab", opener=opener)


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
