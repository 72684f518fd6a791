"""Drafts: private, hidden files and folders that take their real names once they are whole.

A draft is locked while its process lives, so any other can tell which ones a killed process left behind.
"""

import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

_NAME = r"\.stapes-[0-9a-f]{12}\.part"
_FOLDER_SUFFIX = ".d"
_SWEEPING_SHARE = 0.005  # of the time, at most, however many files a folder holds
_MOST_FOLDERS_NOTED = 1024

_next_sweep: dict[Path, float] = {}


class Draft(NamedTuple):
    path: Path
    file: BinaryIO
    usual_mode: int
    """What a new file gets here, by the umask or the folder's access list."""


@contextmanager
def draft_file(folder: Path, *, private: bool) -> Iterator[Draft]:
    """Yield an empty file that only this user can read, and remove it unless the block has renamed it.

    If it is to stay `private`, there is no instant at which another user could open it.
    """
    if time.monotonic() >= _next_sweep.get(folder, 0):
        remove_stale_drafts(folder)
    mode = 0o600 if private else 0o666
    while True:
        path = folder / f".stapes-{os.urandom(6).hex()}.part"
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                usual_mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
                _claim(file.fileno())
                if path.exists():  # or else it was swept away just before it was locked
                    yield Draft(path, file, usual_mode)
                    return
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder within a private one, and remove whatever the block leaves there."""
    import shutil

    with draft_file(parent, private=True) as lock:  # network file systems lock only files
        private = lock.path.with_name(lock.path.name + _FOLDER_SUFFIX)
        try:
            private.mkdir(0o700)
            (private / "draft").mkdir()
            yield private / "draft"
        finally:
            shutil.rmtree(private, ignore_errors=True)


def remove_stale_drafts(folder: Path, pattern: str = _NAME) -> None:
    """Remove the drafts in a folder whose processes have gone. Whatever cannot be removed stays."""
    began = time.monotonic()
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 (a Path for each is ten times slower)
            if name.endswith(".part") and re.fullmatch(pattern, name):
                with suppress(OSError):
                    _remove_unless_locked(folder / name)
    if len(_next_sweep) >= _MOST_FOLDERS_NOTED:
        _next_sweep.clear()
    _next_sweep[folder] = began + (time.monotonic() - began) / _SWEEPING_SHARE


def _remove_folder(path: Path) -> None:
    import shutil

    shutil.rmtree(path, ignore_errors=True)


if sys.platform == "win32":

    def _claim(descriptor: int) -> None:
        """Do nothing: a file that is open cannot be removed here."""

    def _remove_unless_locked(path: Path) -> None:
        (_remove_folder if path.is_dir() else Path.unlink)(path)
        _remove_folder(path.with_name(path.name + _FOLDER_SUFFIX))

else:
    import fcntl

    def _claim(descriptor: int) -> None:
        with suppress(OSError):  # where nothing can be locked, nothing is swept either
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with suppress(OSError):  # FAT has no modes
            os.fchmod(descriptor, 0o600)

    def _remove_unless_locked(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            _remove_folder(path.with_name(path.name + _FOLDER_SUFFIX))
            (_remove_folder if path.is_dir() else Path.unlink)(path)  # 0.1.0 left folders of this name
        finally:
            os.close(descriptor)
