"""The operations for training: sequence packing of windows that differ in length, and LoRA."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from stapes.model.layout import AudioLayout, Padding, lay_out
from stapes.ops import Cache, DecodeBatch, Floats, Indices, Linear, Matrix, Tensor
from stapes.ops.torch_ops import TorchOps, attend, beside, conv_inputs


class LoraMatrix(NamedTuple):
    """The matrix `frozen + up @ down`, which is never formed."""

    frozen: torch.Tensor
    down: torch.Tensor
    up: torch.Tensor


class BatchOps(TorchOps):
    """Activations are one row, (1, count, width), that holds each window or text after the one before.

    So no product is spent on filling short rows up to the longest. Attention takes the row apart again.
    Products run in their matrix's type, and the residual stream stays in float32.
    """

    def __init__(
        self, stems: Sequence[int], lengths: Sequence[int], n_audio_ctx: int, padding: Padding | None
    ) -> None:
        """`stems` are the windows' lengths in the stem, and `lengths` those of their texts."""
        self._frames, self._lengths = [2 * stem for stem in stems], list(lengths)
        layouts = [lay_out(stem, n_audio_ctx, padding) for stem in stems]
        self._counts = [len(one.positions) for one in layouts]
        entries = len(padding.states[0]) if padding and padding.states else 0
        self._biases = [_bias_for_all(entries, one) for one in layouts]
        starts = accumulate(stems, initial=0)
        self.layout = AudioLayout(
            np.concatenate([one.sources + start for one, start in zip(layouts, starts, strict=False)]),
            np.concatenate([one.positions for one in layouts]),
            padding.states if padding else (),
        )
        """For all the windows. One copy of any stored padding follows them."""

    def multiply(self, x: Tensor, layer: Linear) -> Tensor:
        matrix = layer.matrix.frozen if isinstance(layer.matrix, LoraMatrix) else layer.matrix
        x = x[0].to(matrix.dtype)
        y = functional.linear(x, matrix, None if layer.bias is None else layer.bias.to(matrix.dtype))
        if isinstance(layer.matrix, LoraMatrix):
            y.addmm_(functional.linear(x, layer.matrix.down), layer.matrix.up.T)
        return y[None]

    def conv(self, x: Tensor, layer: Linear, *, stride: int) -> Tensor:
        steps = [conv_inputs(part, stride) for part in x.split(self._frames, dim=1)]
        return self.linear(torch.cat(steps, dim=1), layer, gelu=True)

    def embed(self, tokens: Indices, table: Matrix, positional: Tensor, rows: DecodeBatch) -> Tensor:
        positions = np.concatenate([np.arange(length) for length in self._lengths])
        # Unlike indexing, this sums its gradients in one order on any number of threads.
        parts = ((tokens, table), (positions, positional))
        token, position = (functional.embedding(beside(table, index), rows) for index, rows in parts)
        return token + position

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        return x.index_select(1, beside(x, sources)) + positional[beside(x, positions)]

    def attention(
        self, qkv: Tensor, heads: int, bias: Floats | None, more_kv: Tensor | None = None
    ) -> Tensor:
        width = qkv.shape[-1] // 3
        query, kv = qkv.split([width, 2 * width], dim=-1)
        windows = self._window_kv(kv.split(self._counts, dim=1), None if more_kv is None else more_kv[None])
        # PyTorch's fused attention for CPUs is no quicker in bfloat16, and plain products are.
        how = _attend_by_products if qkv.is_cpu and qkv.dtype == torch.bfloat16 else attend
        queries = query.split(self._counts, dim=1)
        return torch.cat([how(q, kv, heads, bias) for q, (kv, bias) in zip(queries, windows, strict=True)], 1)

    def self_attention(self, qkv: Tensor, heads: int, rows: DecodeBatch, cache: Cache | None) -> Tensor:
        attend_alone, texts = super().self_attention, _for_few_queries(qkv).split(self._lengths, dim=1)
        return torch.cat([attend_alone(text, heads, rows, cache) for text in texts], dim=1)

    def store_kv(self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache | None, slot: int) -> Cache:
        *own, padding = _for_few_queries(kv).split([*self._counts, kv.shape[1] - sum(self._counts)], dim=1)
        return list(self._window_kv(own, padding))

    def cross_attention(self, query: Tensor, heads: int, rows: DecodeBatch, cache: Cache) -> Tensor:
        queries = _for_few_queries(query).split(self._lengths, dim=1)
        return torch.cat(
            [attend(q, kv, heads, bias) for q, (kv, bias) in zip(queries, cache, strict=True)], 1
        )

    def _window_kv(
        self, own: Sequence[Tensor], padding: Tensor | None
    ) -> Iterator[tuple[Tensor, Floats | None]]:
        """Yield each window's keys and values, and their bias. A thinned window gains the stored ones."""
        for kv, bias in zip(own, self._biases, strict=True):
            yield kv if bias is None or padding is None else self.concat(kv, padding[0]), bias


def _bias_for_all(entries: int, layout: AudioLayout) -> Floats | None:
    """Return a window's bias over all the stored padding. It masks the entries that it computes itself."""
    if layout.bias is None:
        return None
    count = len(layout.positions)
    return np.insert(layout.bias, count, np.full(count + entries - len(layout.bias), -np.inf))


def _for_few_queries(x: Tensor) -> Tensor:
    """Use float32 on a CPU, which compiles each new shape of bfloat16 product: small ones don't repay it."""
    return x.float() if x.is_cpu else x


def _attend_by_products(query: Tensor, kv: Tensor, heads: int, bias: Tensor | None) -> Tensor:
    q, k, v = (part[0].unflatten(-1, (heads, -1)).transpose(0, 1) for part in (query, *kv.chunk(2, dim=-1)))
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if bias is not None:
        scores += beside(q, bias).to(q.dtype)
    return (scores.softmax(dim=-1) @ v).transpose(0, 1).flatten(1)[None]
