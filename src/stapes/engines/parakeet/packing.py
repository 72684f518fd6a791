"""Parakeet as one kernel set takes it at one precision, made once and then mapped from the cache."""

import dataclasses

import numpy as np

from stapes.checkpoints import ModelSource, read_parakeet
from stapes.engines.cache.arrays import ArrayReader, ArrayWriter, cached
from stapes.engines.transducer import TransducerSpec
from stapes.model.parakeet.dims import ParakeetDims
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.model.parakeet.weights import FloatStore, ParakeetWeights, Recipe, assemble
from stapes.ops import Floats
from stapes.ops.native import NativeOps, PackedMatrix


def load_weights(source: ModelSource, ops: NativeOps) -> tuple[TransducerSpec, ParakeetWeights]:
    def write(file: ArrayWriter) -> None:
        checkpoint = read_parakeet(source)
        assemble(checkpoint.dims, _Packer(FloatStore(checkpoint.read), ops, file))
        file.facts.update(dims=dataclasses.asdict(checkpoint.dims), pieces=checkpoint.tokenizer.pieces)

    def read(file: ArrayReader) -> tuple[TransducerSpec, ParakeetWeights]:
        dims = ParakeetDims(**file.facts["dims"])
        return TransducerSpec(dims, PieceTokenizer(file.facts["pieces"])), assemble(dims, _Mapped(file))

    return cached(source, ops.variant, ops.kernels.checksum, write, read)


@dataclasses.dataclass(frozen=True)
class _Packer:
    """A store that writes what it is asked for to a file, and keeps nothing large."""

    floats: FloatStore
    ops: NativeOps
    file: ArrayWriter

    def tensor(self, name: str, make: Recipe) -> Floats:
        values = self.floats.tensor(name, make)
        self.file.add(name, [values.tobytes()])
        self.file.facts[name] = values.shape
        return values

    def matrix(self, name: str, make: Recipe) -> None:
        packed = self.ops.pack(self.floats.matrix(name, make))
        self.file.add(name, [packed.data.data])
        self.file.facts[name] = packed[1:]


@dataclasses.dataclass(frozen=True)
class _Mapped:
    """A store of views into a file. The kernels' bindings check each one's size."""

    file: ArrayReader

    def tensor(self, name: str, make: Recipe) -> Floats:
        return self.file[name].view(np.float32).reshape(self.file.facts[name])

    def matrix(self, name: str, make: Recipe) -> PackedMatrix:
        return PackedMatrix(self.file[name], *self.file.facts[name])
