"""The recordings in a folder and in the folders below it."""

import os
import stat
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from stapes.errors import AudioError
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.util.storage import Url
from stapes.writers import format_of


@dataclass
class FolderContents:
    recordings: dict[str, Path] = field(default_factory=dict)
    """By name, each one's path within the folder."""
    others: list[Path] = field(default_factory=list)
    """The paths within it of the files that are not recordings, transcripts or hidden."""
    errors: dict[str, AudioError] = field(default_factory=dict)
    """By folder, why it cannot be listed."""


def search(root: str) -> FolderContents:
    found = _search_store(root) if isinstance(root, Url) else _search_disk(Path(root))
    found.recordings = dict(sorted(found.recordings.items(), key=lambda item: item[1]))
    return found


def _search_store(root: Url) -> FolderContents:
    try:
        files = root.files()
    except OSError as error:
        return FolderContents(errors={root: AudioError(f"{root}: {error.strerror}")})
    return FolderContents(
        {name: path for name, path in files.items() if path.suffix.lower() in MEDIA_SUFFIXES},
        [
            path
            for path in files.values()
            if path.suffix.lower() not in MEDIA_SUFFIXES and not format_of(path)
        ],
    )


def _search_disk(root: Path) -> FolderContents:
    """Walk a folder, following links, but reading no folder twice, and none above the root at all."""
    found = FolderContents()
    real = Path(os.path.realpath(root))
    seen, waiting = set(real.parents), deque([root])
    while waiting:
        folder = waiting.popleft()
        if (real := Path(os.path.realpath(folder))) in seen:
            continue
        seen.add(real)
        try:
            paths = sorted(path for path in folder.iterdir() if not _is_hidden(path))
        except OSError as error:
            found.errors[str(folder)] = AudioError(f"{folder}: {error.strerror}")
            continue
        for path in paths:
            # os.path's tests never raise. A broken link counts as a file, so that it is reported later.
            if os.path.isdir(path):  # noqa: PTH112
                # Links wait until last, so that a folder with two names goes by its own.
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif path.suffix.lower() in MEDIA_SUFFIXES and (os.path.isfile(path) or not os.path.exists(path)):  # noqa: PTH110, PTH113
                found.recordings[str(path)] = path.relative_to(root)
            elif not format_of(path):
                found.others.append(path.relative_to(root))
    return found


def _is_hidden(path: Path) -> bool:
    if path.name.startswith("."):
        return True
    return os.name == "nt" and bool(
        getattr(path.lstat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
    )
