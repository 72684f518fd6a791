"""Lays out and writes the one file of a graph's weights. Offsets follow from the shape and the type alone."""

import math
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from stapes.checkpoints import Checkpoint
from stapes.checkpoints.folders import GENERATION_CONFIG
from stapes.checkpoints.formats import companions
from stapes.checkpoints.formats.exports import Place, write_index
from stapes.checkpoints.quantize import encode_tensor, encode_with_scales, row_peaks
from stapes.checkpoints.table import stored_bytes
from stapes.graphs.tracing import Tracer
from stapes.model.dims import Dims, Shape
from stapes.ops import Floats

ALIGNMENT = 64

Names = tuple[str, ...]
"""The canonical tensors that are joined in one weight."""


class WeightEntry(NamedTuple):
    """Says where one weight lies in the file."""

    shape: Shape
    dtype: str
    offset: int
    n_bytes: int
    scales_offset: int | None
    """Where an int8 weight's scales lie, a float32 for each row."""


def lay_out_weights(dims: Dims, dtype: str) -> dict[Names, WeightEntry]:
    tracer, end = Tracer(dims), 0
    entries: dict[Names, WeightEntry] = {}
    for node in tracer.encoder().nodes() + tracer.decoder().nodes():
        if node.kind == "weight":
            scaled = dtype == "int8" and len(node.shape) == 2 and "positional" not in node.detail[0]
            kind = "f32" if dtype == "int8" and not scaled else dtype
            n_bytes = stored_bytes(node.shape, kind)
            after = aligned(end + n_bytes)
            entries[node.detail] = WeightEntry(node.shape, kind, end, n_bytes, after if scaled else None)
            end = aligned(after + 4 * node.shape[0] * scaled)
    return entries


class WeightFile:
    def __init__(self, checkpoint: Checkpoint, dtype: str) -> None:
        self._checkpoint = checkpoint
        self.entries = lay_out_weights(checkpoint.dims, dtype)
        self.scales = cache(self._scales)

    def _scales(self, names: Names) -> Floats:
        return row_peaks([self._checkpoint.tensors[name] for name in names]) / np.float32(127)

    def write(self, file: BinaryIO, format: str) -> None:
        """Write the weights from the file's position on, and beside it all that reads the model back."""
        start, tensors, places = file.tell(), self._checkpoint.tensors, {}
        for names, entry in self.entries.items():
            file.write(bytes(start + entry.offset - file.tell()))
            rows = entry.shape[0] // len(names)
            for index, name in enumerate(names):
                if name not in tensors:  # a key's bias
                    file.write(bytes(entry.n_bytes // len(names)))
                elif entry.scales_offset is None:
                    places[name] = Place(entry.dtype, file.tell(), None)
                    file.writelines(encode_tensor(tensors[name], entry.dtype))
                else:
                    places[name] = Place(
                        entry.dtype, file.tell(), start + entry.scales_offset + 4 * rows * index
                    )
                    inverse_scales = np.reciprocal(self.scales(names)[rows * index :])
                    file.writelines(encode_with_scales([tensors[name]], inverse_scales, "int8"))
            if entry.scales_offset is not None:
                file.write(bytes(start + entry.scales_offset - file.tell()) + self.scales(names).tobytes())
        folder = Path(file.name).parent
        write_index(folder, format, self._checkpoint.dims, places)
        companions.write_json(folder / GENERATION_CONFIG, companions.generation_config(self._checkpoint))
        companions.write_processor(self._checkpoint, folder)


def aligned(offset: int) -> int:
    return math.ceil(offset / ALIGNMENT) * ALIGNMENT
