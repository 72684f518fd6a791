"""The one form that every format reads into and writes from."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.blocks import BLOCK_TYPES, Levels, dequantize, unpack_blocks
from stapes.checkpoints.signatures import reading
from stapes.errors import ModelError
from stapes.model.dims import Dims, Shape
from stapes.model.tokenizer import Tokenizer

_PLAIN = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "int8": "i1", "int16": "<i2", "int32": "<i4"}
STORAGE: dict[str, np.dtype[Any]] = {name: np.dtype(code) for name, code in _PLAIN.items()}
"""How each type lies in a file. NumPy has no bfloat16, which is the upper half of a float32."""
STORAGE |= {name: kind.layout for name, kind in BLOCK_TYPES.items()}

_VALUES_AT_ONCE = 1 << 16  # with a few copies, they fit the second-level cache


def stored_bytes(shape: Shape, dtype: str) -> int:
    return (
        math.prod(shape)
        // (BLOCK_TYPES[dtype].values if dtype in BLOCK_TYPES else 1)
        * STORAGE[dtype].itemsize
    )


@dataclass(frozen=True)
class GenerationSettings:
    suppress_tokens: tuple[int, ...]
    begin_suppress_tokens: tuple[int, ...]
    alignment_heads: tuple[tuple[int, int], ...]
    """The (layer, head) pairs whose cross-attention follows the speech."""
    max_initial_timestamp_index: int
    preferred_language: str | None = None
    """The one that the model was tuned on, which wins where detection is unsure."""


@dataclass(frozen=True)
class StoredTensor:
    """A row-major tensor in a file, under the file's own name for it."""

    name: str
    shape: Shape
    dtype: str
    path: Path
    offset: int

    @property
    def n_bytes(self) -> int:
        return stored_bytes(self.shape, self.dtype)

    @property
    def block_bits(self) -> int | None:
        """The bits of a value, if the values are just those of the file's blocks: an adapter adds to them."""
        is_blocks = self.dtype in BLOCK_TYPES and type(self) is StoredTensor
        return BLOCK_TYPES[self.dtype].bits if is_blocks else None

    def read(self) -> NDArray[np.float32]:
        return self.read_rows(0, self.shape[0])

    def row_spans(self) -> Iterator[tuple[int, int]]:
        step = max(1, _VALUES_AT_ONCE // math.prod(self.shape[1:]))
        return ((start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step))

    def read_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        """Return `tensor[start:stop]` as floats. It is read, not mapped, so the file takes no memory."""
        stored = self.stored_rows(start, stop)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.dtype in BLOCK_TYPES:
                stored = dequantize(self.dtype, stored)
            elif self.dtype == "bf16":
                stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
            return self.checked(stored.astype(np.float32, copy=False).reshape(-1, *self.shape[1:]))

    def read_levels(self, start: int, stop: int) -> Levels:
        """Return rows of a 4- or 5-bit matrix as they were quantized."""
        with np.errstate(invalid="ignore"):
            levels, scales, floors = unpack_blocks(self.dtype, self.stored_rows(start, stop))
        scales, floors = (self.checked(part).reshape(stop - start, -1) for part in (scales, floors))
        return Levels(levels.reshape(stop - start, -1), scales, floors)

    def stored_rows(self, start: int, stop: int) -> NDArray[Any]:
        rows, row_bytes = range(self.shape[0])[start:stop], stored_bytes(self.shape[1:], self.dtype)
        data = np.empty(len(rows) * row_bytes, np.uint8)
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self.offset + rows.start * row_bytes)
            if file.readinto(data.data) != len(data):
                raise ModelError(f"{self.path}: the file is cut off inside {self.name}")
        return data.view(STORAGE[self.dtype])

    def checked(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        # NaN and infinity both show in the extremes, which need no second array.
        with np.errstate(invalid="ignore"):
            if not (math.isfinite(values.min(initial=0)) and math.isfinite(values.max(initial=0))):
                raise ModelError(f"{self.path}: {self.name} holds NaN or infinity: the weights are damaged")
        return values


@dataclass(frozen=True)
class TensorPart(StoredTensor):
    """Rows of a tensor from `first` on. Whole numbers have a scale for each row, or one for all."""

    whole: StoredTensor
    first: int
    scales: StoredTensor | None
    apply: np.ufunc
    """How a scale gives the value: by multiplying or by dividing."""

    @classmethod
    def of(cls, whole: StoredTensor, scales: StoredTensor | None, apply: np.ufunc) -> "TensorPart":
        return cls(whole.name, whole.shape, whole.dtype, whole.path, whole.offset, whole, 0, scales, apply)

    def read_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        start, stop = self.first + start, self.first + min(stop, self.shape[0])
        values = self.whole.read_rows(start, stop)
        if self.scales is not None:
            scales = self.scales.read() if self.scales.shape == (1,) else self.scales.read_rows(start, stop)
            with np.errstate(all="ignore"):
                self.apply(values, scales.reshape(-1, *[1] * (values.ndim - 1)), out=values)
        return self.checked(values)


@dataclass(frozen=True, repr=False, eq=False)
class Checkpoint:
    """A checked model: `tensors` has exactly the names and shapes of `tensor_shapes(dims)`."""

    name: str
    dims: Dims
    tensors: Mapping[str, StoredTensor]
    tokenizer: Tokenizer
    settings: GenerationSettings
    format: str
    training_record: str | None = None
    """Set only for a writer, to put in its file."""
