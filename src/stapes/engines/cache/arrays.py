"""Arrays that are slow to make, kept in files that are mapped and used as they lie.

A file is arrays at multiples of 64 bytes, the CRC-32 of an index, that index in JSON, its size and a mark.
The index has a checksum for each chunk of the arrays, so every byte is checked before any is used.
A file can always be made again, so anything wrong with it only means making it anew.
"""

import contextlib
import errno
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
from stapes.ops.checksum import Checksum
from stapes.util import log
from stapes.util.dirs import cache_folder
from stapes.util.drafts import remove_stale_drafts
from stapes.util.files import write_atomically
from stapes.util.notices import notify

LAYOUT_VERSION = 9
"""Raise it with any change to this format, to what is stored in it, or to how a kernel set packs."""

_refused: set[tuple[Path, str]] = set()
_MARK = b"stapespk"
_ALIGNMENT = 64
_CHUNK = 16 << 20  # enough to share among threads, and little to hold while writing
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)
_Value = TypeVar("_Value")


class ArrayWriter:
    def __init__(self, file: BinaryIO, checksum: Checksum) -> None:
        self.facts: dict[str, Any] = {}
        """Values other than arrays, which are stored as JSON."""
        self._file, self._checksum = file, checksum
        self._spans: dict[str, tuple[int, int]] = {}
        self._chunk, self._size = np.empty(_CHUNK, np.uint8), 0
        self._checksums: list[int] = []

    def add(self, name: str, pieces: Iterable[bytes | memoryview]) -> None:
        self._append(bytes(-self._size % _ALIGNMENT))
        begin = self._size
        for piece in pieces:
            self._append(piece)
        self._spans[name] = begin, self._size

    def finish(self, key: dict[str, Any]) -> None:
        if rest := self._size % _CHUNK:
            self._write(self._chunk[:rest])
        fields = {"key": key, "facts": self.facts, "spans": self._spans, "checksums": self._checksums}
        index = json.dumps(fields).encode()
        self._file.write(_crc(index) + index + len(index).to_bytes(8, "little") + _MARK)

    def _append(self, piece: bytes | memoryview) -> None:
        data = np.frombuffer(piece, np.uint8)
        while len(data):
            room = self._chunk[self._size % _CHUNK :]
            count = min(len(room), len(data))
            room[:count], data = data[:count], data[count:]
            self._size += count
            if count == len(room):
                self._write(self._chunk)

    def _write(self, chunk: Block) -> None:
        self._checksums.append(self._checksum(chunk))
        self._file.write(chunk.data)


class ArrayReader:
    """Opening reads only the key, which files of every layout have. `verify` must come before the rest."""

    def __init__(self, data: Block) -> None:
        if data[-8:].tobytes() != _MARK:
            raise ValueError("the file is not whole")
        start = -16 - int.from_bytes(data[-16:-8].tobytes(), "little")
        self._data, self._index_crc = data[: start - 4], data[start - 4 : start].tobytes()
        self._index_text = data[start:-16].tobytes()
        self._index = json.loads(self._index_text)
        self.key, self.facts = self._index["key"], self._index["facts"]

    def verify(self, key: dict[str, Any], checksum: Checksum) -> "ArrayReader":
        """Return this reader if it has that key and no damage. This is also what first maps the pages."""
        if self.key != key:
            raise ValueError("the file was made from something else")
        sums = (checksum(self._data[begin : begin + _CHUNK]) for begin in range(0, len(self._data), _CHUNK))
        if _crc(self._index_text) != self._index_crc or list(sums) != self._index["checksums"]:
            raise ValueError("the file is damaged")
        return self

    @classmethod
    def map(cls, path: Path) -> "ArrayReader":
        with path.open("rb") as file:
            return cls(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8))

    def __getitem__(self, name: str) -> Block:
        begin, end = self._index["spans"][name]
        if not 0 <= begin <= end <= len(self._data):
            raise ValueError(f"{name} lies outside the file")
        return self._data[begin:end]


def cached(
    source: ModelSource,
    variant: str,
    checksum: Checksum,
    write: Callable[[ArrayWriter], None],
    read: Callable[[ArrayReader], _Value],
) -> _Value:
    """Read what was made from this source in this variant, first writing it if need be."""
    origin = str(source.path.resolve())
    key = {"layout": LAYOUT_VERSION, "origin": origin, "fingerprint": source.fingerprint, "variant": variant}
    # With the layout in the name, two versions of stapes that share a cache do not pack in turn.
    name = f"{zlib.crc32(os.fsencode(origin)):08x}-{variant}.v{LAYOUT_VERSION}.bin"
    path = cache_folder() / "packed" / name
    remove_stale_drafts(path.parent)
    with contextlib.suppress(*_UNREADABLE):
        return read(ArrayReader.map(path).verify(key, checksum))

    log.info("packing %s for %s into %s", source.name, variant, path.parent)

    def fill(file: BinaryIO) -> None:
        writer = ArrayWriter(file, checksum)
        write(writer)
        writer.finish(key)

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale(path)
        with write_atomically(path, private=source.is_private) as file:
            fill(file)
        return read(_read_back(path, key, checksum))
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


def _read_back(path: Path, key: dict[str, Any], checksum: Checksum) -> ArrayReader:
    try:
        return ArrayReader.map(path).verify(key, checksum)
    except (ValueError, KeyError, TypeError) as error:
        raise OSError(errno.EIO, "they read back changed") from error


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def packed_files() -> dict[Path, Path]:
    """Map each file in the cache to the model that it was made from."""
    origins = {}
    for path in (cache_folder() / "packed").glob("*.bin"):
        with contextlib.suppress(*_UNREADABLE):
            origins[path] = Path(ArrayReader.map(path).key["origin"])
    return origins


def _remove_stale(current: Path) -> None:
    """Delete what was made from models that are gone, and this file's namesakes in other layouts."""
    stem = current.name.partition(".")[0]
    for path, origin in packed_files().items():
        with contextlib.suppress(OSError):
            if (path != current and path.name.partition(".")[0] == stem) or not origin.exists():
                path.unlink()
