"""What every reader checks before a model's numbers are trusted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np

from stapes.checkpoints.table import StoredTensor
from stapes.errors import ModelError
from stapes.model.dims import Dims, Shape, tensor_shapes

_Tensor = TypeVar("_Tensor", bound=StoredTensor)

_HEAD_WIDTH = 64  # in every size that OpenAI trained
# Far above large-v3, and low enough that the product of two sizes fits 32 bits.
_WIDTHS, _MLP_WIDTHS, _HEADS, _LAYERS = range(1, 8193), range(1, 32769), range(1, 257), range(1, 257)
_ALLOWED: dict[str, range | tuple[int, ...]] = {
    "n_mels": (80, 128),
    "n_audio_ctx": (1500,),
    "n_audio_state": _WIDTHS,
    "n_audio_head": _HEADS,
    "n_audio_layer": _LAYERS,
    "n_audio_mlp": _MLP_WIDTHS,
    "n_vocab": range(1024, 262144),
    "n_text_ctx": range(16, 4097),
    "n_text_state": _WIDTHS,
    "n_text_head": _HEADS,
    "n_text_layer": _LAYERS,
    "n_text_mlp": _MLP_WIDTHS,
}


def check_version(path: Path, version: object, newest: int) -> None:
    """Refuse a file in one of our own formats that is newer than we read. Older ones stay readable."""
    if type(version) is not int or version < 1:
        raise ModelError(f"{path}: the file is damaged: its format version is {version!r:.20}")
    if version > newest:
        raise ModelError(
            f"{path}: the file has format version {version}, "
            f"and this stapes reads up to version {newest}: upgrade stapes"
        )


def checked_dims(path: Path, values: Mapping[str, object], keys: Mapping[str, str] | None = None) -> Dims:
    """Build Dims from a file's values. `keys` gives the file's name for each field, if not ours."""
    dims = Dims(**checked_sizes(path, values, keys or {field: field for field in _ALLOWED}, _ALLOWED))
    for width, heads in ((dims.n_audio_state, dims.n_audio_head), (dims.n_text_state, dims.n_text_head)):
        if width % heads:
            raise ModelError(f"{path}: {heads} attention heads do not divide a width of {width}")
    return dims


def checked_sizes(
    path: Path, values: Mapping[str, object], keys: Mapping[str, str], limits: Mapping[str, Sequence[int]]
) -> dict[str, int]:
    """Return the value of each field of `limits`, which the file has under that field's key."""
    sizes = {}
    for field, allowed in limits.items():
        value = values.get(keys[field])
        if value is None:
            raise ModelError(f"{path}: {keys[field]} is missing")
        if type(value) is not int or value not in allowed:
            wanted = f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 2 else " or ".join(map(str, allowed))
            kind = "" if type(value) is int else ", as an integer"
            raise ModelError(f"{path}: {keys[field]} is {value!r:.40}, where it must be {wanted}{kind}")
        sizes[field] = value
    return sizes


def measure(stored: Mapping[str, StoredTensor], stored_name: Callable[[str], str]) -> dict[str, int | None]:
    """Return the fields of Dims as far as the tensors' shapes tell them."""

    def size(name: str, axis: int = 0) -> int | None:
        shape = stored[key].shape if (key := stored_name(name)) in stored else ()
        return shape[axis] if len(shape) > axis else None

    values = {"n_mels": size("encoder.conv1.weight", 1), "n_vocab": size("decoder.token_embedding.weight")}
    for side, part in (("audio", "encoder"), ("text", "decoder")):
        width = size(f"{part}.blocks.0.mlp.2.weight")
        values |= {
            f"n_{side}_ctx": size(f"{part}.positional_embedding"),
            f"n_{side}_state": width,
            f"n_{side}_head": width // _HEAD_WIDTH if width and width % _HEAD_WIDTH == 0 else None,
            f"n_{side}_layer": next(n for n in count() if size(f"{part}.blocks.{n}.mlp.0.weight") is None),
            f"n_{side}_mlp": size(f"{part}.blocks.0.mlp.0.weight"),
        }
    return values


def tie_projection(stored: dict[str, _Tensor], embedding_name: str, projection_name: str) -> None:
    """Keep one tensor for the tied embedding and output layer, which a file may hold under either name."""
    if projection := stored.pop(projection_name, None):
        embedding = stored.setdefault(embedding_name, projection)
        if not _equal(embedding, projection):
            raise ModelError(
                f"{projection.path}: {projection_name} differs from the token embedding, "
                "and stapes runs only models that tie them, as Whisper does"
            )


def _equal(a: StoredTensor, b: StoredTensor) -> bool:
    if a.shape != b.shape or len(a.shape) != 2 or not a.n_bytes:
        return False
    same_bytes = (a.path, a.offset) == (b.path, b.offset)
    return same_bytes or all(np.array_equal(a.read_rows(*span), b.read_rows(*span)) for span in a.row_spans())


def check_arithmetic(path: Path, activation: object, scale_embedding: object) -> None:
    if activation != "gelu":
        raise ModelError(f"{path}: the activation is {activation!r:.40}, and stapes runs only Whisper's gelu")
    if scale_embedding:
        raise ModelError(f"{path}: scale_embedding is set, and stapes runs only Whisper's plain embeddings")


def check_extents(path: Path, tensors: Iterable[StoredTensor]) -> None:
    """Refuse tensors that overlap or run past the file's end, so none can claim more than is there."""
    size, end = path.stat().st_size, 0
    for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, tensor.n_bytes)):
        if tensor.offset < end:
            raise ModelError(f"{path}: the header is damaged: {tensor.name!r:.80} overlaps another tensor")
        end = tensor.offset + tensor.n_bytes
    if end > size:
        raise ModelError(f"{path}: the file is cut off: it has {size:,} bytes, and its header needs {end:,}")


def checked_tensors(
    path: Path, dims: Dims, stored: Mapping[str, StoredTensor], stored_name: Callable[[str], str]
) -> dict[str, StoredTensor]:
    return matched_tensors(path, tensor_shapes(dims), stored, stored_name, "Whisper")


def matched_tensors(
    path: Path,
    shapes: Mapping[str, Shape],
    stored: Mapping[str, StoredTensor],
    stored_name: Callable[[str], str],
    network: str,
) -> dict[str, StoredTensor]:
    """Return the tensors under our own names, after checking that each is there and has its shape.

    A spare tensor is an error too: it means a network that we would run wrongly.
    """
    tensors, spare = {}, dict(stored)
    for name, shape in shapes.items():
        tensor = spare.pop(stored_name(name), None)
        if tensor is None:
            raise ModelError(f"{path}: the tensor {stored_name(name)} is missing")
        if tensor.shape != shape:
            raise ModelError(
                f"{tensor.path}: {tensor.name} has shape {tensor.shape}, but the configuration needs {shape}"
            )
        tensors[name] = tensor
    for tensor in spare.values():
        raise ModelError(
            f"{tensor.path}: {tensor.name!r:.80} has no place in the {network} that is configured"
        )
    return tensors
