"""The GGUF container: typed keys, a table of tensors, and their aligned bytes."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stapes.checkpoints.blocks import BLOCK_TYPES
from stapes.checkpoints.checks import check_extents
from stapes.checkpoints.table import StoredTensor
from stapes.errors import ModelError

Value = bool | int | float | str | Sequence[int] | Sequence[str]

ALIGNMENT = 32
_VERSION = 3
_UINT32, _INT32, _FLOAT32, _BOOL, _STRING, _ARRAY = 4, 5, 6, 7, 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
TENSOR_TYPES = {"f32": 0, "f16": 1, "bf16": 30} | {name: kind.code for name, kind in BLOCK_TYPES.items()}
_UNREAD_TYPES = {10: "Q2_K", 11: "Q3_K", 39: "MXFP4"} | dict.fromkeys((*range(16, 24), 29), "an IQ type")
_MAX_HEADER_BYTES = 16 << 20  # Whisper's is 2 MB, nearly all vocabulary
_LENGTH = struct.Struct("<Q")


class Header:
    """A file's keys and tensors. A file of another architecture is refused as soon as it says so."""

    def __init__(self, path: Path, architecture: str) -> None:
        self._path = path
        with path.open("rb") as file:
            self._data = file.read(min(path.stat().st_size, _MAX_HEADER_BYTES))
        self._at = 4
        if (version := self._number("I")) not in (2, _VERSION):
            raise ModelError(f"{path}: this is GGUF version {version}, and stapes reads versions 2 and 3")
        self._n_tensors, n_keys = self._count(), self._count()
        self.keys: dict[str, object] = {}
        for _ in range(n_keys):
            key = self._string()
            self.keys[key] = value = self._value(self._number("I"))
            if key == "general.architecture" and value != architecture:
                raise ModelError(f"{path}: this GGUF file holds a {value!r:.60} model, not Whisper")
        if "general.architecture" not in self.keys:
            raise ModelError(f"{path}: this GGUF file does not say what model it holds")
        self._table_at = self._at

    def tensors(self) -> dict[str, StoredTensor]:
        self._at = self._table_at
        entries = []
        for _ in range(self._n_tensors):
            name, rank = self._string(), self._number("I")
            if not 1 <= rank <= 4:
                raise self._damaged(f"{name!r:.80} has {rank} axes")
            shape = tuple(self._number("Q") for _ in range(rank))[::-1]  # GGUF lists the fastest axis first
            code, offset = self._number("I"), self._number("Q")
            entries.append((name, shape, tensor_type(self._path, name, code, shape), offset))
        alignment = self.keys.get("general.alignment", ALIGNMENT)
        if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
            raise self._damaged(f"the alignment is {alignment!r:.40}")
        start = self._at + -self._at % alignment
        tensors = {}
        for name, shape, dtype, offset in entries:
            if name in tensors or offset % alignment:
                raise self._damaged(f"{name!r:.80} is listed twice or out of place")
            tensors[name] = StoredTensor(name, shape, dtype, self._path, start + offset)
        check_extents(self._path, tensors.values())
        return tensors

    def _damaged(self, cause: str) -> ModelError:
        return ModelError(f"{self._path}: the header is damaged: {cause}")

    def _overrun(self) -> ModelError:
        return ModelError(f"{self._path}: the file is cut off or damaged: its header does not end")

    def _take(self, n_bytes: int) -> bytes:
        self._at += n_bytes
        if self._at > len(self._data):
            raise self._overrun()
        return self._data[self._at - n_bytes : self._at]

    def _number(self, code: str) -> int:
        return int.from_bytes(self._take(struct.calcsize("<" + code)), "little")

    def _count(self) -> int:
        """Read the number of things that follow, each of which takes a byte or more."""
        if (count := self._number("Q")) > len(self._data) - self._at:
            raise self._overrun()
        return count

    def _string(self) -> str:
        return self._strings(1)[0]

    def _strings(self, count: int) -> list[str]:
        # Runs 100,000 times for a vocabulary, hence the local names and the one check at the end.
        data, at, length_at = self._data, self._at, _LENGTH.unpack_from
        strings = []
        try:
            for _ in range(count):
                start = at + 8
                at = start + length_at(data, at)[0]
                strings.append(data[start:at].decode())
        except (struct.error, OverflowError):
            raise self._overrun() from None
        except UnicodeDecodeError:
            raise self._overrun() if at > len(data) else self._damaged("a string is not UTF-8") from None
        if at > len(data):
            raise self._overrun()
        self._at = at
        return strings

    def _value(self, kind: int) -> object:
        if kind == _ARRAY:
            return self._values(self._number("I"), self._count())
        return self._values(kind, 1)[0]

    def _values(self, kind: int, count: int) -> Sequence[object]:
        if kind == _STRING:
            return self._strings(count)
        if kind not in _SCALARS:
            raise self._damaged(f"a value has type {kind}")
        layout = struct.Struct(f"<{count}{_SCALARS[kind]}")
        return list(layout.unpack(self._take(layout.size)))


def tensor_type(path: Path, name: str, code: int, shape: Sequence[int]) -> str:
    dtype = next((dtype for dtype, known in TENSOR_TYPES.items() if known == code), None)
    if dtype is None:
        raise ModelError(
            f"{path}: {name!r:.80} is stored as {_UNREAD_TYPES.get(code, f'type {code}')}: "
            f"use a copy of the model in one of {', '.join(TENSOR_TYPES)}"
        )
    if dtype in BLOCK_TYPES and (len(shape) < 2 or shape[-1] % BLOCK_TYPES[dtype].values):
        raise ModelError(f"{path}: the header is damaged: the rows of {name!r:.80} are not whole blocks")
    return dtype


def pack_keys(keys: Mapping[str, Value], n_tensors: int) -> bytes:
    """Pack the file's header. Integers are unsigned alone and signed in arrays, as readers expect."""
    parts = [b"GGUF", struct.pack("<IQQ", _VERSION, n_tensors, len(keys))]
    for key, value in keys.items():
        parts.append(_pack_string(key))
        if isinstance(value, bool | int | float):
            kind = {bool: _BOOL, int: _UINT32, float: _FLOAT32}[type(value)]
            parts.append(struct.pack("<I" + _SCALARS[kind], kind, value))
        elif isinstance(value, str):
            parts.append(struct.pack("<I", _STRING) + _pack_string(value))
        elif value and isinstance(value[0], str):
            parts.append(struct.pack("<IIQ", _ARRAY, _STRING, len(value)))
            parts.extend(_pack_string(str(item)) for item in value)
        else:
            parts.append(struct.pack("<IIQ", _ARRAY, _INT32, len(value)) + np.array(value, "<i4").tobytes())
    return b"".join(parts)


def pack_entry(name: str, shape: Sequence[int], dtype: str, offset: int) -> bytes:
    """Pack one row of the tensor table. Its length depends only on the name and the number of axes."""
    numbers = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], TENSOR_TYPES[dtype], offset)
    return _pack_string(name) + numbers


def _pack_string(text: str) -> bytes:
    encoded = text.encode(errors="replace")
    return _LENGTH.pack(len(encoded)) + encoded
