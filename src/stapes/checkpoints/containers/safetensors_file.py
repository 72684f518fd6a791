"""The safetensors container: a length, a JSON table of tensors, and their bytes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from stapes.checkpoints.checks import check_extents
from stapes.checkpoints.signatures import Format, identify, refusal
from stapes.checkpoints.table import StoredTensor, stored_bytes
from stapes.errors import ModelError

_TYPES = {"F32": "f32", "F16": "f16", "BF16": "bf16"}
_MAX_HEADER_BYTES = 16 << 20  # large-v3's is 150 kB


def read_table(path: Path) -> tuple[dict[str, StoredTensor], dict[str, str]]:
    """Return the floating-point tensors, and the types of the others, by name."""
    if (kind := identify(path)) is not Format.SAFETENSORS:
        raise refusal(path, kind)
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _MAX_HEADER_BYTES:
            raise ModelError(f"{path}: the header is damaged: it claims to be {length:,} bytes long")
        text = file.read(length)
    if len(text) < length:
        raise ModelError(f"{path}: the file is cut off inside its header")
    try:
        header = json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: the header is damaged: {error}") from error
    header.pop("__metadata__", None)

    tensors, others = {}, {}
    for name, entry in header.items():
        match entry:
            case {"dtype": str(dtype), "shape": [*shape], "data_offsets": [start, stop]} if len(
                shape
            ) <= 8 and all(type(n) is int and 0 <= n < 1 << 63 for n in (*shape, start, stop)):
                if dtype not in _TYPES:
                    others[name] = dtype
                    continue
                tensors[name] = StoredTensor(name, tuple(shape), _TYPES[dtype], path, 8 + length + start)
                if tensors[name].n_bytes == stop - start:
                    continue
        raise ModelError(f"{path}: the header is damaged: the shape or place of {name!r:.80} is impossible")
    check_extents(path, tensors.values())
    return tensors, others


def write_table(file: BinaryIO, tensors: Mapping[str, StoredTensor], dtype: str) -> None:
    """Write the tensors one by one. The library's own writer would need them all in memory at once."""
    from stapes.checkpoints.quantize import encode_tensor

    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + stored_bytes(tensor.shape, dtype)
        header[name] = {"dtype": dtype.upper(), "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for tensor in tensors.values():
        file.writelines(encode_tensor(tensor, dtype))
