"""Writing the files that users ask for, and losing none that was there.

A file in the way is replaced only if it holds nothing of its own: it is empty, or the same, or stapes's
unedited output from the same origin. Any other is first moved into a hidden folder beside it.
"""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from stat import S_ISREG
from typing import BinaryIO, NamedTuple

from stapes.util import output_record
from stapes.util.files import whole_draft
from stapes.util.notices import notify
from stapes.util.permissions import copy_permissions
from stapes.util.storage import Location, Url, shortened

KEPT_FOLDER = ".stapes-replaced"
_LONGEST_NAME_BYTES = 230  # file systems allow 255, and a kept file's name grows
_UNREADABLE = "unread"


class Provenance(NamedTuple):
    """What shows that a file in the way is an earlier version of the new one. By default, nothing does."""

    origin: str | None = None
    """What the file is made from, such as a recording's fingerprint, if it could be made from that again."""
    previous: str | None = None
    """The digest of a version that the new file supersedes."""
    any_origin: bool = False
    """Whether the user has asked to replace what stapes made from something else."""


def write_bytes(location: Location, data: bytes, provenance: Provenance) -> str:
    """Write a file, whole or not at all, and return its digest. Raises OSError."""
    digest = digest_of(data)
    if isinstance(location, Url):
        _upload(location, data, digest, provenance)
    else:
        path = Path(os.path.realpath(location))  # write through a link, not over it
        with whole_draft(path, lambda draft: _publish(draft, path, digest, provenance)) as file:
            file.write(data)
    return digest


@contextmanager
def open_output(path: Path, provenance: Provenance) -> Iterator[BinaryIO]:
    """Yield a new file that takes the name `path` if the block succeeds."""
    path = Path(os.path.realpath(path))
    with whole_draft(path, lambda draft: _publish(draft, path, _file_digest(draft), provenance)) as file:
        yield file


def move_output(draft: Path, path: Path, provenance: Provenance) -> None:
    """Give a finished file or folder its name. In a folder that exists, other files stay."""
    path = Path(os.path.realpath(path.parent), path.name)  # a link among a model's files may lead to a cache
    if not draft.is_dir():
        digest = _file_digest(draft)
        if path.is_file():
            with suppress(FileNotFoundError):
                copy_permissions(path, draft)
        _publish(draft, path, digest, provenance)
    elif path.exists():
        for one in sorted(draft.iterdir()):
            move_output(one, path / one.name, provenance)
    else:
        for file in filter(Path.is_file, draft.rglob("*")):
            _record(path / file.relative_to(draft), _file_digest(file), None, provenance)
        draft.rename(path)


def is_own_output(path: Path) -> bool:
    """Return whether stapes is known to have written this file, just as it is now."""
    path = Path(os.path.realpath(path))
    return output_record.holds(path, _file_digest(path), None)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _publish(draft: Path, path: Path, digest: str, provenance: Provenance) -> None:
    """Rename a draft. It takes no lock, so it looks again whenever another run gets in between."""
    kept = []
    try:
        while True:
            seen = _version(path)
            old = _file_digest(path) if seen and S_ISREG(seen[0]) else None
            _record(path, digest, old, provenance)
            if seen is None:
                if _rename_unless_taken(draft, path):
                    return
                continue
            if old is not None and not _is_spare(path, old, digest, provenance):
                try:
                    kept.append(_keep(path, old))
                except FileNotFoundError:
                    continue
            if _version(path) == seen:
                draft.replace(path)
                return
    finally:
        for copy in dict.fromkeys(kept):
            _say_kept(path, copy)


def _upload(url: Url, data: bytes, digest: str, provenance: Provenance) -> None:
    before, old = _stored(url)
    if old is not None and not _is_spare(url, old, digest, provenance):
        copies = (url.parent / KEPT_FOLDER / name for name in _kept_names(url.path, old))
        copy = next(one for one in copies if _stored(one)[1] in (None, old))
        copy.write_bytes(before)
    else:
        copy = None
    _record(url, digest, old, provenance)
    url.write_bytes(data)
    if copy is not None:
        _say_kept(url, copy)


def _stored(url: Url) -> tuple[bytes, str | None]:
    try:
        data = url.read_bytes()
    except FileNotFoundError:
        return b"", None
    return data, digest_of(data)


def _is_spare(location: Location, old: str, new: str, provenance: Provenance) -> bool:
    if old == _UNREADABLE:
        return False
    if old in (new, provenance.previous, digest_of(b"")):
        return True
    if provenance.any_origin:
        return output_record.holds(location, old, None)
    return provenance.origin is not None and output_record.holds(location, old, provenance.origin)


def _record(location: Location, digest: str, old: str | None, provenance: Provenance) -> None:
    # A user's corrections stay the user's, even once a better model has come to the same text.
    if provenance.origin is not None and digest != old:
        output_record.add(location, digest, provenance.origin)


def _keep(path: Path, digest: str) -> Path:
    """Move a file into the hidden folder, unless its copy is there already, and return where that is."""
    folder = path.with_name(KEPT_FOLDER)
    with suppress(FileExistsError):
        folder.mkdir()
        copy_permissions(path.parent, folder)  # whoever may replace files here needs it too
    if folder.is_symlink() or not folder.is_dir():
        raise OSError(f"the file that is there cannot be kept, as {folder} is not a folder")
    copies = (folder / name for name in _kept_names(path, digest))
    while True:
        copy = next(copies)
        try:
            copy.touch(0o600, exist_ok=False)  # reserves the name, as renaming would replace a file
        except FileExistsError:
            if digest != _UNREADABLE and copy.is_file() and _file_digest(copy) == digest:
                return copy
            continue
        try:
            return path.replace(copy)
        except OSError:
            copy.unlink()
            raise


def _kept_names(path: PurePath, digest: str) -> Iterator[str]:
    """Yield names that follow from the content, so that a file is kept once however often it returns."""
    stem, suffix = (path.stem, path.suffix) if len(path.suffix) < 16 else (path.name, "")
    while len(os.fsencode(stem + suffix)) > _LONGEST_NAME_BYTES:
        stem = stem[:-1]
    yield f"{stem}.{digest[:8]}{suffix}"
    yield from (f"{stem}.{digest[:8]}-{number}{suffix}" for number in itertools.count(2))


def _say_kept(location: Location, copy: Location) -> None:
    notify(f"{shortened(location)}: the file that was there is kept as {shortened(copy)}")


def _rename_unless_taken(draft: Path, path: Path) -> bool:
    try:
        # Renaming refuses a name that is taken only on Windows.
        (os.rename if os.name == "nt" else os.link)(draft, path)
    except FileExistsError:
        return False
    except OSError:  # FAT has no links
        draft.replace(path)
    draft.unlink(missing_ok=True)
    return True


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (PermissionError, FileNotFoundError):
        return _UNREADABLE
