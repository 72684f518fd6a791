"""What torch.save writes: a pickle of the tensors' places, and their storage in a zip file or after it."""

import io
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.containers.cursor import Cursor
from stapes.checkpoints.containers.pickles import TENSOR, Call, Name, read_pickle
from stapes.checkpoints.table import STORAGE, StoredTensor
from stapes.errors import ModelError

_TYPES = {"torch FloatStorage": "f32", "torch HalfStorage": "f16", "torch BFloat16Storage": "bf16"}
_MAX_PICKLE_BYTES = 4 << 20  # large-v3's is 250 kB
_COUNTER = ".num_batches_tracked"
_NESTS = ("model_state_dict", "state_dict", "model")

_Extents = Mapping[str, tuple[int, int]]
"""Where each storage begins, and its bytes."""


@dataclass(frozen=True)
class _Strided(StoredTensor):
    """A view, such as a transposed one, of the run of values that `span` is."""

    span: StoredTensor
    strides: tuple[int, ...]

    def read_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        strides = [4 * stride for stride in self.strides]
        return np.lib.stride_tricks.as_strided(self.span.read(), self.shape, strides)[start:stop].copy()


def read_torch_file(path: Path) -> tuple[dict[str, StoredTensor], dict[object, object]]:
    """Return the tensors by name, and the outermost dictionary, where OpenAI's files have their `dims`."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        content, extents = _read_zip(path, file) if zipped else _read_unzipped(path, file)
    state = _state(path, content)
    assert isinstance(content, dict)
    # A batch norm's counter is an integer, and no weight.
    weights = {str(name): value for name, value in state.items() if not str(name).endswith(_COUNTER)}
    return {name: _tensor(path, name, value, extents) for name, value in weights.items()}, content


def _state(path: Path, content: object) -> dict[object, object]:
    nests = [content.get(key) for key in _NESTS] if isinstance(content, dict) else []
    state = next((nest for nest in (*nests, content) if isinstance(nest, dict)), {})
    if not (tensors := {name: value for name, value in state.items() if isinstance(value, Call)}):
        raise ModelError(f"{path}: this PyTorch file holds no model's tensors")
    return dict(tensors)


def _read_zip(path: Path, file: BinaryIO) -> tuple[object, _Extents]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise ModelError(f"{path}: the file is cut off or damaged: copy or download it again") from error
    extents = {}
    for member in members:
        if member.compress_type != zipfile.ZIP_STORED and member.file_size:
            raise ModelError(f"{path}: the file is compressed, as torch.save never leaves one: save it again")
        file.seek(0)
        cursor = Cursor(path, file)
        cursor.skip(max(0, member.header_offset) + 26)  # to the lengths of its name and its padding
        cursor.skip(sum(cursor.numbers("2H")))
        extents[member.filename.partition("/")[2].removeprefix("data/")] = cursor.offset, member.file_size
        cursor.skip(member.file_size)
    offset, size = extents.get("data.pkl", (0, 0))
    file.seek(offset)
    return read_pickle(path, io.BytesIO(file.read(min(size, _MAX_PICKLE_BYTES)))), extents


def _read_unzipped(path: Path, file: BinaryIO) -> tuple[object, _Extents]:
    file.seek(0)
    head = io.BytesIO(file.read(_MAX_PICKLE_BYTES))
    _magic, _version, _machine, content, keys = (read_pickle(path, head) for _ in range(5))
    dtypes = dict(_storage(path, str(name), value) for name, value in _state(path, content).items())
    if not isinstance(keys, list) or not all(isinstance(key, str) and key in dtypes for key in keys):
        raise ModelError(f"{path}: the file holds more than a model: save its state_dict alone")
    file.seek(head.tell())
    cursor, extents = Cursor(path, file), {}
    for key in keys:
        n_bytes = cursor.numbers("Q")[0] * STORAGE[dtypes[key]].itemsize
        extents[key] = cursor.offset, n_bytes
        cursor.skip(n_bytes)
    return content, extents


def _storage(path: Path, name: str, value: object) -> tuple[str, str]:
    """Return the key and the type of a tensor's storage."""
    match value:
        case Call(name=function, arguments=[Call(arguments=["storage", Name(kind), str(key), *_]), *_]) if (
            function == TENSOR
        ):
            if kind not in _TYPES:
                raise ModelError(
                    f"{path}: {name!r:.80} is in a {kind!r:.40}, and stapes reads F32, F16 and BF16"
                )
            return key, _TYPES[kind]
    raise _impossible(path, name)


def _tensor(path: Path, name: str, value: object, extents: _Extents) -> StoredTensor:
    key, dtype = _storage(path, name, value)
    match value:
        case Call(arguments=[_, first, tuple(shape), tuple(strides), *_]) if (
            key in extents
            and len(shape) == len(strides) <= 8
            and all(type(number) is int and 0 <= number < 1 << 40 for number in (first, *shape, *strides))
        ):
            (offset, n_bytes), size = extents[key], STORAGE[dtype].itemsize
            reach = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
            # A stride of nought could make terabytes of a few bytes.
            if math.prod(shape) <= reach and (first + reach) * size <= n_bytes:
                place = (dtype, path, offset + first * size)
                if strides == tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))):
                    return StoredTensor(name, shape, *place)
                return _Strided(name, shape, *place, StoredTensor(name, (reach,), *place), strides)
    raise _impossible(path, name)


def _impossible(path: Path, name: str) -> ModelError:
    return ModelError(f"{path}: the file is damaged: the shape or place of {name!r:.80} is impossible")
