"""The operations on the C++ kernels. One instance serves one thread at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stapes import _kernels
from stapes._kernels import Nonlinearity
from stapes.ops import DecodeBatch, Floats, Indices, Linear, Norm, TopK
from stapes.ops.buffers import Arena, Block, reserve
from stapes.ops.spectra import FilterBank
from stapes.options import Precision

PACKING_ROWS = 64
"""Pieces of a matrix with multiples of this many rows can be packed apart and joined."""

_PADDING, _QUANT_BLOCK = 64, 32  # as in kernels/kernel_set.h
# In float a group is a cache block: 128 kB of the widest panel.
_FLOAT_GROUPS = {"f32": 512, "bf16": 1024}
_NONE, _GELU = Nonlinearity.none, Nonlinearity.gelu


class PackedMatrix(NamedTuple):
    data: Block
    outputs: int
    inputs: int
    group: int
    """How many consecutive inputs share a scale."""
    bits: int = 0
    """4 or 5 if the weights are as they were quantized, and 0 if they have the precision's own type."""
    screened: int = 0
    """How many leading outputs are screened: a product only estimates all but their greatest few hundred."""


class CrossKVCache(NamedTuple):
    packed_kv: Block
    """(windows, bytes)"""
    lengths: Indices
    """The number of keys in each window."""


class NativeOps:
    def __init__(self, kernel_set: str, precision: Precision, threads: int) -> None:
        self.kernels = _kernels.Kernels(kernel_set, precision, threads)
        self.variant = f"{kernel_set}-{precision}"
        self.precision = precision
        self._arena = Arena()
        self._recorded_arena = Arena()

    def pack(self, matrix: Floats) -> PackedMatrix:
        outputs, inputs = matrix.shape
        group = _FLOAT_GROUPS.get(self.precision, _padded(inputs))
        data = reserve(self.kernels.packed_bytes(outputs, inputs, group), huge_pages=False)
        self.kernels.pack(matrix, group, data)
        return PackedMatrix(data, outputs, inputs, group)

    def pack_blocks(self, levels: Block, scales: Floats, floors: Floats, bits: int) -> PackedMatrix:
        """Pack the matrix `levels * scales + floors`, where each 32 levels in a row share the other two."""
        outputs, inputs = levels.shape
        data = reserve(self.kernels.packed_bytes(outputs, inputs, _QUANT_BLOCK, bits), huge_pages=False)
        self.kernels.pack_blocks(levels, scales, floors, bits, data)
        return PackedMatrix(data, outputs, inputs, _QUANT_BLOCK, bits)

    def pack_screened(
        self, pieces: Iterable[Floats], outputs: int, screened: int, mean: Floats
    ) -> PackedMatrix:
        """Pack a matrix whose product goes into a softmax, from pieces of its rows.

        `mean` is the mean of the first `screened` rows. kernels/matmul/screened.h has the method.
        """
        group, first = _padded(len(mean)), 0
        data = reserve(self.kernels.packed_bytes(outputs, len(mean), group, 0, screened), huge_pages=False)
        for rows in pieces:
            self.kernels.pack_screened(rows, first, mean, outputs, group, screened, data)
            first += len(rows)
        return PackedMatrix(data, outputs, len(mean), group, 0, screened)

    def linear(
        self,
        x: Floats,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Floats | None = None,
    ) -> Floats:
        return self._linear(x, layer, norm, _GELU if gelu else _NONE, residual)

    def _linear(
        self, x: Floats, layer: Linear, norm: Norm | None, after: Nonlinearity, residual: Floats | None
    ) -> Floats:
        out = self._arena.empty((*x.shape[:-1], layer.matrix.outputs))
        self._multiply(flat(x), layer, norm, after, None if residual is None else flat(residual), flat(out))
        return out

    def conv(self, x: Floats, layer: Linear, *, stride: int) -> Floats:
        _, count, channels = x.shape
        padded = self._arena.empty((count + 2, channels))
        padded[0] = padded[-1] = 0
        # The filter's three taps lie side by side, so overlapping rows give im2col without a copy.
        shape = (-(-count // stride), 3 * channels)
        patches: Floats = np.ndarray(shape, np.float32, padded, strides=(stride * channels * 4, 4))
        out = self._arena.empty((len(x), len(patches), layer.matrix.outputs))
        for row, result in zip(x, out, strict=True):
            padded[1:-1] = row
            self._multiply(patches, layer, None, _GELU, None, result)
        return out

    def _multiply(
        self,
        x: Floats,
        layer: Linear,
        norm: Norm | None,
        after: Nonlinearity,
        residual: Floats | None,
        out: Floats,
    ) -> None:
        matrix: PackedMatrix = layer.matrix
        if x.shape[1] != matrix.inputs:
            raise ValueError(f"the input's width is {x.shape[1]}, not {matrix.inputs}")
        gain, bias = norm or (None, None)
        self.kernels.linear(
            x,
            matrix.data,
            matrix.group,
            layer.bias,
            gain,
            bias,
            after,
            residual,
            out,
            matrix.bits,
            matrix.screened,
        )

    def norm(self, x: Floats, norm: Norm) -> Floats:
        out = self._arena.empty(x.shape)
        self.kernels.norm(flat(x), norm.gain, norm.bias, flat(out))
        return out

    def add_positions(self, x: Floats, sources: Indices, positional: Floats, positions: Indices) -> Floats:
        out = self._arena.empty((len(x), len(sources), x.shape[2]))
        # Most positions come in order from their own sources, and so need no gathering.
        order = np.arange(len(sources))
        plain = int(np.append((sources != order) | (positions != order), True).argmax())
        np.add(x[:, :plain], positional[:plain], out=out[:, :plain])
        np.add(x[:, sources[plain:]], positional[positions[plain:]], out=out[:, plain:])
        return out

    def embed(self, tokens: Indices, table: PackedMatrix, positional: Floats, batch: DecodeBatch) -> Floats:
        out = self._arena.empty((*tokens.shape, table.inputs))
        data, entries, _, group, bits, screened = table
        self.kernels.embed(
            tokens.reshape(-1), data, entries, group, positional, batch.positions, flat(out), bits, screened
        )
        return out

    def concat(self, x: Floats, more: Floats) -> Floats:
        rows, count, width = x.shape
        out = self._arena.empty((rows, count + len(more), width))
        out[:, :count], out[:, count:] = x, more
        return out

    def attention(
        self, qkv: Floats, heads: int, bias: Floats | None, more_kv: Floats | None = None
    ) -> Floats:
        width = qkv.shape[2] // 3
        cache = self.store_kv(qkv[..., width:], heads, bias, None, 0, more_kv)
        return self._attend(qkv[..., :width], heads, np.arange(len(qkv), dtype=np.int32), cache)

    def self_attention(self, qkv: Floats, heads: int, batch: DecodeBatch, cache: Block | None) -> Floats:
        rows, count, width = len(qkv), qkv.shape[1], qkv.shape[2] // 3
        if cache is None:
            cache, slots = self.self_kv_cache(rows, count, width), np.arange(rows, dtype=np.int32)
            batch = DecodeBatch(
                np.zeros_like(slots), batch.windows, slots, np.repeat(slots[:, None], count, axis=1)
            )
        out = self._arena.empty((rows, count, width))
        self.kernels.causal_attention(
            flat(qkv), heads, cache, batch.indirection, batch.slots, batch.positions, flat(out)
        )
        return out

    def store_kv(
        self,
        kv: Floats,
        heads: int,
        bias: Floats | None,
        cache: CrossKVCache | None,
        window: int,
        more: Floats | None = None,
    ) -> CrossKVCache:
        length, width = kv.shape[1] + (0 if more is None else len(more)), kv.shape[2] // 2
        if cache is None:
            shape = (window + len(kv), self.cross_kv_bytes(length, width, heads))
            cache = CrossKVCache(self._arena.empty(shape, np.uint8), np.zeros(shape[0], np.int32))
        for index, row in enumerate(kv, window):
            self.kernels.pack_kv(row, more, bias, heads, cache.packed_kv[index])
            cache.lengths[index] = length
        return cache

    def cross_attention(self, query: Floats, heads: int, batch: DecodeBatch, cache: CrossKVCache) -> Floats:
        return self._attend(query, heads, batch.windows, cache)

    def _attend(self, query: Floats, heads: int, windows: Indices, cache: CrossKVCache) -> Floats:
        out = self._arena.empty(query.shape)
        self.kernels.attention(flat(query), heads, cache.packed_kv, cache.lengths, windows, flat(out))
        return out

    def attention_weights(
        self, query: Floats, heads: int, head: int, cache: CrossKVCache, window: int
    ) -> Floats:
        out = self._arena.empty((len(query), int(cache.lengths[window])))
        self.kernels.attention_weights(query, heads, head, cache.packed_kv[window], out)
        return out

    def self_kv_cache(self, slots: int, context: int, width: int) -> Block:
        entry_bytes = 2 * width * (4 if self.precision == "f32" else 2)
        return reserve(slots * context * entry_bytes, huge_pages=False).reshape(slots, context, entry_bytes)

    def cross_kv_cache(self, windows: int, length: int, width: int, heads: int) -> CrossKVCache:
        packed_kv = reserve(windows * self.cross_kv_bytes(length, width, heads), huge_pages=True)
        return CrossKVCache(packed_kv.reshape(windows, -1), np.zeros(windows, np.int32))

    def cross_kv_bytes(self, length: int, width: int, heads: int) -> int:
        return self.kernels.packed_kv_bytes(length, width, heads)

    def topk_logsumexp(self, values: Floats, spans: Indices, k: int) -> TopK:
        shape = (*spans.shape[:2], k)
        top = TopK(np.empty(shape[:2], np.float32), np.empty(shape, np.float32), np.empty(shape, np.int32))
        self.kernels.topk_logsumexp(values, spans, *top)
        return top

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        out = np.empty((bank.count_frames(signal), len(bank.filters)), np.float32)
        self.kernels.band_powers(signal, bank.hop, *bank.transform, bank.bands, out)
        return out

    def record(self, function: Callable[[], Floats]) -> Callable[[], Floats]:
        # Recorded programs never run at once, so they all draw on the same blocks.
        self._recorded_arena.reclaim()
        usual, self._arena = self._arena, self._recorded_arena
        self.kernels.start_recording()
        try:
            result = function()
        finally:
            program, self._arena = self.kernels.stop_recording(), usual
        return _RecordedCall(program, result, function)


@dataclass(frozen=True, repr=False, eq=False)
class _RecordedCall:
    program: "_kernels.Program"
    result: Floats
    source: Callable[[], Floats]
    """Keeps the program's inputs alive."""

    def __call__(self) -> Floats:
        self.program.run()
        return self.result


def _padded(inputs: int) -> int:
    return -(-inputs // _PADDING) * _PADDING


def flat(x: Floats) -> Floats:
    return x.reshape(-1, x.shape[-1])
