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
"""Keys and values, in a form that only their back end reads."""


class Norm(NamedTuple):
    gain: Tensor
    bias: Tensor


class Linear(NamedTuple):
    matrix: Matrix
    bias: Tensor | None


class DecodeBatch(NamedTuple):
    """Where each row of the decoder's input stands."""

    positions: Indices
    """The position of the row's first token."""
    windows: Indices
    """The slot of the audio that the row hears."""
    slots: Indices
    """The slot of the text cache that the row writes."""
    indirection: Indices
    """(slots, context): the slot that holds each position of a slot's text, so that beams copy nothing."""


class TopK(NamedTuple):
    """Of each span of each row: (rows, spans), then (rows, spans, best) twice, greatest first."""

    log_sums: Floats
    top_values: Floats
    top_columns: Indices
    """-1 where a span has too few finite values."""


class Ops(Protocol):
    """What the network needs. Every operation returns its result, so that it can be traced."""

    def linear(
        self,
        x: Tensor,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Tensor | None = None,
    ) -> Tensor: ...

    def conv(self, x: Tensor, layer: Linear, *, stride: int) -> Tensor:
        """GELU of a zero-padded convolution of three steps along `count`. Inputs are (step, channel)."""

    def norm(self, x: Tensor, norm: Norm) -> Tensor: ...

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        """x[:, sources] + positional[positions]."""

    def embed(self, tokens: Indices, table: Matrix, positional: Tensor, rows: DecodeBatch) -> Tensor: ...

    def concat(self, x: Tensor, more: Tensor) -> Tensor:
        """Each row, followed along `count` by the same (count, width) values."""

    def attention(
        self, qkv: Tensor, heads: int, bias: Floats | None, more_kv: Tensor | None = None
    ) -> Tensor:
        """Every position attends to every other and to `more_kv`, with `bias` added to each key's score."""

    def self_attention(self, qkv: Tensor, heads: int, rows: DecodeBatch, cache: Cache | None) -> Tensor:
        """Causal attention. With a cache, the new keys and values join those of earlier calls."""

    def store_kv(self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache | None, slot: int) -> Cache:
        """Keep the rows' keys and values in the slots from `slot` on, in a new cache if none is given."""

    def cross_attention(self, query: Tensor, heads: int, rows: DecodeBatch, cache: Cache) -> Tensor: ...


class HostOps(Ops, Protocol):
    """Operations on NumPy arrays, with what a search needs beside the network."""

    def self_kv_cache(self, slots: int, context: int, width: int) -> Cache: ...

    def cross_kv_cache(self, slots: int, length: int, width: int, heads: int) -> Cache: ...

    def cross_kv_bytes(self, length: int, width: int, heads: int) -> int:
        """The size of one slot of an audio cache."""

    def attention_weights(self, query: Floats, heads: int, head: int, cache: Cache, slot: int) -> Floats:
        """(count, keys): how one head of a (count, width) query weighs the audio in a slot."""

    def topk_logsumexp(self, values: Floats, spans: Indices, best: int) -> TopK:
        """`spans` is (rows, spans, 2): the begin and end of each."""

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        """(frames, bands)"""

    def record(self, function: Callable[[], Floats]) -> Callable[[], Floats]:
        """A quicker way to call `function` again and again.

        It may only call operations, on arrays that it keeps alive and whose contents alone change.
        A result is valid until the next call of any recorded function.
        """
