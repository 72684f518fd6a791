"""Our own ONNX and LiteRT exports, read back through an index of where each tensor lies."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stapes.checkpoints.checks import check_extents, check_version, checked_dims
from stapes.checkpoints.folders import EXPORT_INDEX, EXPORTED_WEIGHTS, GENERATION_CONFIG, read_json
from stapes.checkpoints.formats.companions import write_json
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.table import Checkpoint, StoredTensor, TensorPart
from stapes.checkpoints.vocabulary import find_tokenizer
from stapes.errors import ModelError
from stapes.model.dims import Dims, Shape, tensor_shapes

FORMAT_VERSION = 1


class Place(NamedTuple):
    dtype: str
    offset: int
    scales_offset: int | None


def write_index(folder: Path, format: str, dims: Dims, places: Mapping[str, Place]) -> None:
    # The first key is how the file is recognised.
    index = {"stapes_export": format, "format_version": FORMAT_VERSION, "dims": dataclasses.asdict(dims)}
    write_json(folder / EXPORT_INDEX, index | {"tensors": places})


def read_model(name: str, path: Path) -> Checkpoint:
    index, folder = read_json(path), path.parent
    check_version(path, index.get("format_version"), FORMAT_VERSION)
    match index:
        case {"stapes_export": str(format), "dims": dict(sizes), "tensors": dict(places)} if (
            format in EXPORTED_WEIGHTS
        ):
            weights, dims = folder / EXPORTED_WEIGHTS[format], checked_dims(path, sizes)
        case _:
            raise ModelError(f"{path}: the index is damaged: export the model again")
    tensors = {
        key: _tensor(weights, key, shape, places.get(key)) for key, shape in tensor_shapes(dims).items()
    }
    scales = [one.scales for one in tensors.values() if isinstance(one, TensorPart) and one.scales]
    check_extents(weights, [*tensors.values(), *scales])
    tokenizer = find_tokenizer(folder, folder, dims.n_vocab)
    settings = checked_settings(
        folder / GENERATION_CONFIG, read_json(folder / GENERATION_CONFIG), dims, tokenizer
    )
    return Checkpoint(name, dims, tensors, tokenizer, settings, format)


def _tensor(weights: Path, name: str, shape: Shape, place: object) -> StoredTensor:
    match place:
        case ["f32" | "f16" as dtype, int(offset), None]:
            return StoredTensor(name, shape, dtype, weights, offset)
        case ["int8", int(offset), int(scales)] if len(shape) == 2:
            whole = StoredTensor(name, shape, "int8", weights, offset)
            return TensorPart.of(whole, StoredTensor(name, shape[:1], "f32", weights, scales), np.multiply)
    raise ModelError(f"{weights.with_name(EXPORT_INDEX)}: the index is damaged: it has no place for {name}")
