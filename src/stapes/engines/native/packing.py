"""A model as one kernel set takes it at one precision, made once and then mapped from the cache."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stapes.checkpoints import Checkpoint, GenerationSettings, ModelSource, StoredTensor, read_checkpoint
from stapes.engines import ModelSpec
from stapes.engines.cache.arrays import ArrayReader, ArrayWriter, cached
from stapes.engines.native.quantization import is_screened, kept_bits, screens_vocabulary
from stapes.engines.native.runner import NativeRunner
from stapes.model.dims import Dims
from stapes.model.layout import Padding
from stapes.model.tokenizer import Tokenizer
from stapes.model.weights import FloatStore, Weights, assemble
from stapes.ops import Floats
from stapes.ops.native import PACKING_ROWS, NativeOps, PackedMatrix
from stapes.util.notices import notify

_ROWS_AT_ONCE = 32 * PACKING_ROWS


def load_weights(source: ModelSource, ops: NativeOps) -> tuple[ModelSpec, Weights]:
    def write(file: ArrayWriter) -> None:
        checkpoint = read_checkpoint(source)
        assemble(checkpoint.dims, _Packer(checkpoint, ops, file))
        file.add("pieces", [checkpoint.tokenizer.pieces])
        file.add("offsets", [checkpoint.tokenizer.offsets.tobytes()])
        file.facts.update(
            dims=dataclasses.asdict(checkpoint.dims), settings=dataclasses.asdict(checkpoint.settings)
        )

    def read(file: ArrayReader) -> tuple[ModelSpec, Weights]:
        dims = Dims(**file.facts["dims"])
        # Copies, so that a stream which outlives its model does not keep the whole file mapped.
        tokenizer = Tokenizer(file["pieces"].tobytes(), file["offsets"].view(np.uint32).copy(), dims.n_vocab)
        settings = GenerationSettings(
            **{name: _frozen(value) for name, value in file.facts["settings"].items()}
        )
        weights = assemble(dims, _Mapped(file))
        vocabulary = weights.token_embedding
        if bool(vocabulary.screened) != screens_vocabulary(dims, ops.precision, vocabulary.bits):
            raise ValueError("it was packed under another entry of the table of variants")
        return ModelSpec(dims, tokenizer, settings), weights

    return cached(source, ops.variant, ops.kernels.checksum, write, read)


def load_padding(source: ModelSource, ops: NativeOps, spec: ModelSpec, weights: Weights) -> Padding | None:
    """Return the thinned padding of the model's variant, or None if this model must have all of it."""
    policy = spec.variant.padding

    def write(file: ArrayWriter) -> None:
        from stapes.engines.native.padding import thin_padding

        padding = thin_padding(
            NativeRunner(spec.dims, weights, ops), spec.tokenizer, stored=policy == "stored"
        )
        file.facts.update(states=padding and len(padding.states))
        if padding is None:
            notify(
                "this model hears less well with thinned padding, so it will encode all 30 s of each "
                "window, which is slower for short clips"
            )
            return
        file.add("owners", [padding.owners.tobytes()])
        for layer, state in enumerate(padding.states):
            _add_floats(file, str(layer), state)

    def read(file: ArrayReader) -> Padding | None:
        if file.facts["states"] is None:
            return None
        states = [_Mapped(file).tensor(str(layer)) for layer in range(file.facts["states"])]
        return Padding(file["owners"].view(np.int32), states)

    if policy == "whole":
        return None
    kind = "padding" if policy == "stored" else "sinks"
    return cached(source, f"{ops.variant}-{kind}", ops.kernels.checksum, write, read)


def _add_floats(file: ArrayWriter, name: str, values: Floats) -> None:
    file.add(name, [values.tobytes()])
    file.facts[name] = values.shape


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class _Packer:
    """A store that writes what it is asked for to a file."""

    def __init__(self, checkpoint: Checkpoint, ops: NativeOps, file: ArrayWriter) -> None:
        self._checkpoint, self._tensors, self._ops, self._file = checkpoint, checkpoint.tensors, ops, file
        self._floats = FloatStore(checkpoint.dims, lambda name: checkpoint.tensors[name].read())

    def tensor(self, *names: str) -> None:
        _add_floats(self._file, names[0], self._floats.tensor(*names))

    def matrix(self, *names: str) -> None:
        def pieces() -> Iterator[memoryview]:
            outputs = 0
            for packed in self._pack(names):
                outputs += packed.outputs
                self._file.facts[names[0]] = packed._replace(outputs=outputs)[1:]
                yield packed.data.data

        self._file.add(names[0], pieces())

    def _pack(self, names: Sequence[str]) -> Iterator[PackedMatrix]:
        if is_screened(self._checkpoint, names[0], self._ops.precision):
            yield self._screen(self._tensors[names[0]])
            return
        bits, *others = {kept_bits(self._tensors, name, self._ops.precision) for name in names}
        if not bits or others or any(self._tensors[name].shape[0] % PACKING_ROWS for name in names[:-1]):
            yield from map(self._ops.pack, self._rows(names))
            return
        for stored in (self._tensors[name] for name in names):
            for span in _spans(stored.shape[0]):
                yield self._ops.pack_blocks(*stored.read_levels(*span), bits)

    def _screen(self, vocabulary: StoredTensor) -> PackedMatrix:
        """Pack the vocabulary with a sketch of its text alone. Special tokens matter however unlikely."""
        screened = self._checkpoint.tokenizer.eot // PACKING_ROWS * PACKING_ROWS
        sums = [vocabulary.read_rows(*span).sum(axis=0) for span in _spans(screened)]
        pieces = (vocabulary.read_rows(*span) for span in _spans(vocabulary.shape[0]))
        return self._ops.pack_screened(pieces, vocabulary.shape[0], screened, np.sum(sums, axis=0) / screened)

    def _rows(self, names: Sequence[str]) -> Iterator[Floats]:
        """Yield a plain matrix in pieces, as the embedding in floats would dwarf all else."""
        stored = self._tensors[names[0]]
        if len(names) > 1 or len(stored.shape) > 2:
            yield self._floats.matrix(*names)
            return
        for span in _spans(stored.shape[0]):
            yield stored.read_rows(*span)


def _spans(rows: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + _ROWS_AT_ONCE, rows)) for first in range(0, rows, _ROWS_AT_ONCE))


class _Mapped:
    """A store of views into a file. The kernels' bindings check each one's size."""

    def __init__(self, file: ArrayReader) -> None:
        self._file = file

    def tensor(self, *names: str) -> Floats:
        values: Floats = self._file[names[0]].view(np.float32).reshape(self._file.facts[names[0]])
        return values

    def matrix(self, *names: str) -> PackedMatrix:
        return PackedMatrix(self._file[names[0]], *self._file.facts[names[0]])
