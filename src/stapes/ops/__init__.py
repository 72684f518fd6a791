"""The fused operations that Whisper is written in. `numpy_ops` defines what each one computes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.ops.spectra import FilterBank

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int32]

Tensor: TypeAlias = Any
"""A back end's array. Activations are (rows, count, width)."""
Matrix: TypeAlias = Any
"""A weight matrix of (outputs, inputs), in the form that its back end multiplies best."""
Cache: TypeAlias = Any
"""One layer's KV cache, in a form that only its back end reads.

The cross-attention cache is indexed by window, and the self-attention cache by slot, one for each beam.
"""


class Norm(NamedTuple):
    gain: Tensor
    bias: Tensor


class Linear(NamedTuple):
    matrix: Matrix
    bias: Tensor | None


class DecodeBatch(NamedTuple):
    """Says where each row of the decoder's input reads and writes the KV caches."""

    positions: Indices
    """The position of the row's first token."""
    windows: Indices
    """The window of the cross-attention cache that the row attends to."""
    slots: Indices
    """The slot of the self-attention cache that the row writes."""
    indirection: Indices
    """(slots, context): the slot that holds each position of a beam, so that beams copy nothing."""


class TopK(NamedTuple):
    """Holds the logsumexp and the k greatest values of each span of each row."""

    log_sums: Floats
    """(rows, spans)"""
    top_values: Floats
    """(rows, spans, k), greatest first."""
    top_columns: Indices
    """(rows, spans, k), with -1 where a span has too few finite values."""


class Ops(Protocol):
    """The operations that the network needs. Each returns its result, so that it can be traced."""

    def linear(
        self,
        x: Tensor,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Return `gelu(norm(x) @ matrix.T + bias) + residual`, without the steps that are not asked for."""

    def conv(self, x: Tensor, layer: Linear, *, stride: int) -> Tensor:
        """Return the GELU of a zero-padded convolution of width 3 along `count`.

        The inputs of the layer's matrix are ordered (tap, channel).
        """

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        """Return the layer norm of `x` over its width."""

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        """Return `x[:, sources] + positional[positions]`."""

    def embed(self, tokens: Indices, table: Matrix, positional: Tensor, batch: DecodeBatch) -> Tensor: ...

    def concat(self, x: Tensor, more: Tensor) -> Tensor:
        """Return each row of `x` followed along `count` by `more`, which is (count, width)."""

    def attention(
        self, qkv: Tensor, heads: int, bias: Floats | None, more_kv: Tensor | None = None
    ) -> Tensor:
        """Attend from each position to all and to `more_kv`, adding `bias` to each key's score."""

    def self_attention(self, qkv: Tensor, heads: int, batch: DecodeBatch, cache: Cache | None) -> Tensor:
        """Attend causally. With a KV cache, the new keys and values join those of earlier calls."""

    def store_kv(
        self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache | None, window: int
    ) -> Cache:
        """Store each row's cross-attention keys and values from `window` on, in a new cache if need be."""

    def cross_attention(self, query: Tensor, heads: int, batch: DecodeBatch, cache: Cache) -> Tensor: ...


class HostOps(Ops, Protocol):
    """Operations on NumPy arrays, with what a search needs beside the network."""

    def self_kv_cache(self, slots: int, context: int, width: int) -> Cache: ...

    def cross_kv_cache(self, windows: int, length: int, width: int, heads: int) -> Cache: ...

    def cross_kv_bytes(self, length: int, width: int, heads: int) -> int:
        """Return the size of one window of a cross-attention cache."""

    def attention_weights(self, query: Floats, heads: int, head: int, cache: Cache, window: int) -> Floats:
        """Return the weights (count, keys) that one head of a (count, width) query gives to a window."""

    def topk_logsumexp(self, values: Floats, spans: Indices, k: int) -> TopK:
        """Return the top `k` and the logsumexp of each span. `spans` is (rows, spans, 2): begin and end."""

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        """Return the power spectrogram of `signal` through a filter bank, as (frames, bands)."""

    def record(self, function: Callable[[], Floats]) -> Callable[[], Floats]:
        """Return a quicker way to call `function` again and again, as a CUDA graph is replayed.

        It may only call operations, on arrays that it keeps alive and whose contents alone change.
        A result is valid until the next call of any recorded function.
        """
