"""Arrays that are slow to make, kept in files that are mapped and used as they lie.

A file is arrays at multiples of 64 bytes, then an index in JSON, the index's size and a mark.
It can always be made again, so anything wrong with it only means making it anew.
"""

import contextlib
import io
import json
import mmap
import os
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from stapes.checkpoints import ModelSource
from stapes.ops.buffers import Block
from stapes.util.dirs import cache_folder
from stapes.util.files import write_atomically
from stapes.util.notices import notify

LAYOUT_VERSION = 7
"""Raise it with any change to this format, to what is stored in it, or to how a kernel set packs."""

_refused: set[tuple[Path, str]] = set()
_MARK = b"stapespk"
_ALIGNMENT = 64
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)
_Value = TypeVar("_Value")


class ArrayWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.facts: dict[str, Any] = {}
        """Values other than arrays, which are stored as JSON."""
        self._file = file
        self._spans: dict[str, tuple[int, int]] = {}

    def add(self, name: str, pieces: Iterable[bytes | memoryview]) -> None:
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        begin = self._file.tell()
        self._file.writelines(pieces)
        self._spans[name] = begin, self._file.tell()

    def finish(self, key: dict[str, Any]) -> None:
        index = json.dumps({"key": key, "facts": self.facts, "spans": self._spans}).encode()
        self._file.write(index + len(index).to_bytes(8, "little") + _MARK)


class ArrayReader:
    def __init__(self, data: Block) -> None:
        if data[-8:].tobytes() != _MARK:
            raise ValueError("the file is not whole")
        index = json.loads(data[-16 - int.from_bytes(data[-16:-8].tobytes(), "little") : -16].tobytes())
        self.key, self.facts, self._spans = index["key"], index["facts"], index["spans"]
        self._data = data

    @classmethod
    def map(cls, path: Path) -> "ArrayReader":
        with path.open("rb") as file:
            return cls(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8))

    def __getitem__(self, name: str) -> Block:
        begin, end = self._spans[name]
        if not 0 <= begin <= end <= len(self._data):
            raise ValueError(f"{name} lies outside the file")
        return self._data[begin:end]


def cached(
    source: ModelSource,
    variant: str,
    write: Callable[[ArrayWriter], None],
    read: Callable[[ArrayReader], _Value],
) -> _Value:
    """Read what was made from this source in this variant, first writing it if need be."""
    origin = str(source.path.resolve())
    key = {"layout": LAYOUT_VERSION, "origin": origin, "fingerprint": source.fingerprint, "variant": variant}
    path = cache_folder() / "packed" / f"{zlib.crc32(os.fsencode(origin)):08x}-{variant}.bin"
    with contextlib.suppress(*_UNREADABLE):
        if (reader := ArrayReader.map(path)).key == key:
            return read(reader)
        del reader  # Windows cannot replace a file that is mapped

    def fill(file: BinaryIO) -> None:
        writer = ArrayWriter(file)
        write(writer)
        writer.finish(key)

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_orphans()
        with write_atomically(path) as file:
            fill(file)
        return read(ArrayReader.map(path))
    except OSError as error:
        if (path.parent, origin) not in _refused:  # a model has two files, and needs one warning
            _refused.add((path.parent, origin))
            notify(
                f"{path.parent}: cannot keep the packed weights there ({error.strerror}), so each start will "
                "pack them again; set STAPES_CACHE to a folder that can be written"
            )
    memory = io.BytesIO()
    fill(memory)
    return read(ArrayReader(np.frombuffer(memory.getbuffer(), np.uint8)))


def packed_files() -> dict[Path, Path]:
    """Map each file in the cache to the model that it was made from."""
    origins = {}
    for path in (cache_folder() / "packed").glob("*.bin"):
        with contextlib.suppress(*_UNREADABLE):
            origins[path] = Path(ArrayReader.map(path).key["origin"])
    return origins


def _remove_orphans() -> None:
    """Delete what was made from models that are gone."""
    for path, origin in packed_files().items():
        with contextlib.suppress(OSError):
            if not origin.exists():
                path.unlink()
