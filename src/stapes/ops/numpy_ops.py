"""The operations in NumPy: their definition, and the path where no kernels were compiled.

They compute in the type of their inputs, so float64 makes them the kernels' reference. Products are
taken row by row, which keeps a row's result independent of its neighbours.
"""

from collections.abc import Callable

import numpy as np

from stapes.ops import DecodeBatch, Floats, Indices, Linear, Norm, Tensor, TopK
from stapes.ops.spectra import FilterBank, band_powers

_NORM_EPSILON = 1e-5
# Abramowitz and Stegun 7.1.26, within 1.5e-7 of erf. NumPy has no erf.
_ERF_P = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)

CrossKVCache = dict[int, tuple[Tensor, Floats | None]]


class NumpyOps:
    def linear(
        self,
        x: Tensor,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Tensor | None = None,
    ) -> Tensor:
        if norm is not None:
            x = self.norm(x, norm)
        y = np.stack([row @ layer.matrix.T for row in x])
        if layer.bias is not None:
            y += layer.bias
        if gelu:
            y = _gelu(y)
        return y if residual is None else y + residual

    def conv(self, x: Tensor, layer: Linear, *, stride: int) -> Tensor:
        padded = np.pad(x, ((0, 0), (1, 1), (0, 0)))
        taps = [padded[:, tap : tap + x.shape[1] : stride] for tap in range(3)]
        return self.linear(np.concatenate(taps, axis=-1), layer, gelu=True)

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        centred = x - x.mean(axis=-1, keepdims=True)
        deviation = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + _NORM_EPSILON)
        return centred / deviation * norm.gain + norm.bias

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        return x[:, sources] + positional[positions]

    def embed(self, tokens: Indices, table: Tensor, positional: Tensor, batch: DecodeBatch) -> Tensor:
        return table[tokens] + positional[batch.positions[:, None] + np.arange(tokens.shape[1])]

    def concat(self, x: Tensor, more: Tensor) -> Tensor:
        return np.stack([np.concatenate([row, more]) for row in x])

    def attention(
        self, qkv: Tensor, heads: int, bias: Floats | None, more_kv: Tensor | None = None
    ) -> Tensor:
        queries, kv = np.split(qkv, [qkv.shape[-1] // 3], axis=-1)
        kv = kv if more_kv is None else self.concat(kv, more_kv)
        return np.stack(
            [_attend(query, row_kv, heads, bias) for query, row_kv in zip(queries, kv, strict=True)]
        )

    def self_attention(self, qkv: Tensor, heads: int, batch: DecodeBatch, cache: Tensor | None) -> Tensor:
        count, width = qkv.shape[1], qkv.shape[2] // 3
        results = []
        for index, row in enumerate(qkv):
            kv = row[:, width:]
            if cache is not None:
                slot, end = batch.slots[index], batch.positions[index] + count
                cache[slot, end - count : end] = kv
                kv = cache[batch.indirection[slot, :end], np.arange(end)]
            causal_mask = np.triu(np.full((count, len(kv)), -np.inf, qkv.dtype), len(kv) - count + 1)
            results.append(_attend(row[:, :width], kv, heads, causal_mask))
        return np.stack(results)

    def store_kv(
        self, kv: Tensor, heads: int, bias: Floats | None, cache: CrossKVCache | None, window: int
    ) -> CrossKVCache:
        cache = {} if cache is None else cache
        cache.update({window + index: (row, bias) for index, row in enumerate(kv)})
        return cache

    def cross_attention(self, query: Tensor, heads: int, batch: DecodeBatch, cache: CrossKVCache) -> Tensor:
        cached = [cache[int(window)] for window in batch.windows]
        return np.stack(
            [_attend(row, kv, heads, bias) for row, (kv, bias) in zip(query, cached, strict=True)]
        )

    def attention_weights(
        self, query: Tensor, heads: int, head: int, cache: CrossKVCache, window: int
    ) -> Tensor:
        kv, bias = cache[window]
        return softmax_scores(
            np.split(query, heads, axis=-1)[head], np.split(kv, 2 * heads, axis=-1)[head], bias
        )

    def self_kv_cache(self, slots: int, context: int, width: int) -> Tensor:
        return np.zeros((slots, context, 2 * width), np.float32)

    def cross_kv_cache(self, windows: int, length: int, width: int, heads: int) -> CrossKVCache:
        return {}

    def cross_kv_bytes(self, length: int, width: int, heads: int) -> int:
        return length * 2 * width * 4

    def topk_logsumexp(self, values: Floats, spans: Indices, k: int) -> TopK:
        shape = spans.shape[:2]
        top = TopK(
            np.full(shape, -np.inf, np.float32),
            np.full((*shape, k), -np.inf, np.float32),
            np.full((*shape, k), -1, np.int32),
        )
        for row, span in np.ndindex(shape):
            begin, end = spans[row, span]
            part = values[row, begin:end]
            columns = np.flatnonzero(part > -np.inf)
            if len(columns) > k:
                columns = columns[part[columns] >= np.partition(part[columns], -k)[-k]]
            columns = columns[np.argsort(-part[columns], kind="stable")[:k]]
            if len(columns):
                peak = part[columns[0]]
                top.log_sums[row, span] = peak + np.log(np.exp(part - peak).sum())
                top.top_values[row, span, : len(columns)] = part[columns]
                top.top_columns[row, span, : len(columns)] = begin + columns
        return top

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        return band_powers(signal, bank)

    def record(self, function: Callable[[], Floats]) -> Callable[[], Floats]:
        return function


def _gelu(x: Tensor) -> Tensor:
    z = np.abs(x) * 0.5**0.5
    t = 1 / (1 + _ERF_P * z)
    series = np.zeros_like(t)
    for term in _ERF_TERMS:
        series += term
        series *= t
    return np.maximum(x, 0) - 0.5 * np.abs(x) * series * np.exp(-z * z)


def _attend(queries: Tensor, kv: Tensor, heads: int, bias: Tensor | None) -> Tensor:
    """Attend from (count, width) queries to (length, 2 * width) keys and values."""
    keys, values = np.split(kv, 2, axis=-1)
    parts = zip(*(np.split(part, heads, axis=-1) for part in (queries, keys, values)), strict=True)
    return np.concatenate([softmax_scores(q, k, bias) @ v for q, k, v in parts], axis=-1)


def softmax_scores(queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.T
    if bias is not None:
        scores += bias
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=-1, keepdims=True)
    return scores
