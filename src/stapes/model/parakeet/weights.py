"""Parakeet's weights as the operations take them, with all that is constant folded in."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from stapes.model.parakeet.dims import MAX_STEPS, ParakeetDims
from stapes.ops import Floats, Linear, Matrix, Norm, Tensor
from stapes.ops.conformer import Depthwise

REACH = -(-MAX_STEPS // 64) * 64
"""How far the table of relative positions goes, each way."""
_BATCH_NORM_EPSILON = 1e-5


class Subsampling(NamedTuple):
    first: Depthwise
    separable: list[tuple[Depthwise, Linear]]
    out: Linear


class FeedForward(NamedTuple):
    norm: Norm
    up: Linear
    down: Linear


class RelativeAttention(NamedTuple):
    norm: Norm
    qkv: Linear
    positions: Linear
    out: Linear


class Convolution(NamedTuple):
    norm: Norm
    up: Linear
    depthwise: Depthwise
    down: Linear


class ConformerLayer(NamedTuple):
    feed_forward1: FeedForward
    attn: RelativeAttention
    conv: Convolution
    feed_forward2: FeedForward
    norm_out: Norm


class LstmLayer(NamedTuple):
    input: Linear
    recurrent: Linear


class ParakeetWeights(NamedTuple):
    subsampling: Subsampling
    encoder: list[ConformerLayer]
    encoder_projector: Linear
    embedding: Matrix
    lstm: list[LstmLayer]
    decoder_projector: Linear
    head: Linear


Reader: TypeAlias = Callable[[str], Floats]
"""Reads a canonical tensor by its name."""
Recipe: TypeAlias = Callable[[Reader], Tensor]


class Store(Protocol):
    """Gives what a recipe makes, in a back end's form. A store that has it by that name makes nothing."""

    def tensor(self, name: str, make: Recipe) -> Floats: ...

    def matrix(self, name: str, make: Recipe) -> Matrix: ...


class FloatStore(NamedTuple):
    """A store of plain float32 arrays."""

    read: Reader

    def tensor(self, name: str, make: Recipe) -> Floats:
        return np.ascontiguousarray(make(self.read), np.float32)

    def matrix(self, name: str, make: Recipe) -> Floats:
        values = self.tensor(name, make)
        return values.reshape(len(values), -1)  # a pointwise convolution has axes of 1


def assemble(dims: ParakeetDims, store: Store) -> ParakeetWeights:
    parts = _Parts(dims, store)
    return ParakeetWeights(
        subsampling=parts.subsampling("encoder.subsampling"),
        encoder=[parts.layer(f"encoder.layers.{index}") for index in range(dims.n_layer)],
        encoder_projector=parts.linear("encoder_projector"),
        embedding=parts.matrix("decoder.embedding.weight"),
        lstm=[parts.lstm("decoder.lstm", index) for index in range(dims.n_pred_layer)],
        decoder_projector=parts.linear("decoder.decoder_projector"),
        head=parts.linear("joint.head"),
    )


class _Parts:
    def __init__(self, dims: ParakeetDims, store: Store) -> None:
        self._dims, self._store = dims, store

    def tensor(self, name: str) -> Floats:
        return self._store.tensor(name, lambda read: read(name))

    def matrix(self, name: str, factor: float = 1) -> Matrix:
        return self._store.matrix(name, lambda read: read(name) if factor == 1 else read(name) * factor)

    def linear(self, name: str) -> Linear:
        return Linear(self.matrix(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def unbiased(self, name: str, factor: float = 1) -> Linear:
        return Linear(self.matrix(f"{name}.weight", factor), None)

    def norm(self, name: str) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def lstm(self, name: str, index: int) -> LstmLayer:
        inputs, recurrent = (self.matrix(f"{name}.weight_{side}_l{index}") for side in ("ih", "hh"))
        return LstmLayer(Linear(inputs, self.tensor(f"{name}.bias_l{index}")), Linear(recurrent, None))

    def subsampling(self, name: str) -> Subsampling:
        def depthwise(layer: str) -> Depthwise:
            taps = self._store.tensor(layer, lambda read: read(f"{layer}.weight")[:, 0].transpose(1, 2, 0))
            return Depthwise(taps, self.tensor(f"{layer}.bias"))

        def channels_last(read: Reader) -> Floats:
            by_channel = read(f"{name}.linear.weight").reshape(self._dims.n_state, self._dims.n_channels, -1)
            return by_channel.transpose(0, 2, 1)

        return Subsampling(
            depthwise(f"{name}.layers.0"),
            [(depthwise(f"{name}.layers.{at}"), self.linear(f"{name}.layers.{at + 1}")) for at in (2, 5)],
            Linear(self._store.matrix(f"{name}.linear", channels_last), self.tensor(f"{name}.linear.bias")),
        )

    def layer(self, name: str) -> ConformerLayer:
        def feed_forward(part: str) -> FeedForward:
            up = self.unbiased(f"{name}.{part}.linear1")
            half_step = self.unbiased(f"{name}.{part}.linear2", 0.5)
            return FeedForward(self.norm(f"{name}.norm_{part}"), up, half_step)

        return ConformerLayer(
            feed_forward("feed_forward1"),
            self.attention(f"{name}.self_attn", self.norm(f"{name}.norm_self_att")),
            self.convolution(f"{name}.conv", self.norm(f"{name}.norm_conv")),
            feed_forward("feed_forward2"),
            self.norm(f"{name}.norm_out"),
        )

    def attention(self, name: str, norm: Norm) -> RelativeAttention:
        """Fold Transformer-XL's score, `(q + u) @ k + (q + v) @ p`, into one query and a table.

        With `u` as the query's bias, the second term is `query @ p + (v - u) @ p`. The key `p` of each
        distance is a constant, and so is the last product.
        """
        heads, width, store = self._dims.n_head, self._dims.n_state, self._store

        def qkv(read: Reader) -> Floats:
            return np.concatenate([read(f"{name}.{part}_proj.weight") for part in "qkv"])

        def qkv_bias(read: Reader) -> Floats:
            return np.pad(read(f"{name}.bias_u").ravel(), (0, 2 * width))

        def projection(read: Reader) -> Tensor:
            return read(f"{name}.relative_k_proj.weight").reshape(heads, -1, width).astype(np.float64)

        def keys(read: Reader) -> Tensor:
            return (self._sinusoids @ projection(read).swapaxes(1, 2)).reshape(-1, width // heads)

        def key_biases(read: Reader) -> Tensor:
            difference = read(f"{name}.bias_v") - read(f"{name}.bias_u")
            return ((difference[:, None] @ projection(read)) @ self._sinusoids.T).ravel()

        return RelativeAttention(
            norm,
            Linear(store.matrix(f"{name}.qkv", qkv), store.tensor(f"{name}.qkv.bias", qkv_bias)),
            Linear(
                store.matrix(f"{name}.positions", keys), store.tensor(f"{name}.positions.bias", key_biases)
            ),
            self.unbiased(f"{name}.o_proj"),
        )

    def convolution(self, name: str, norm: Norm) -> Convolution:
        """Fold the batch norm into the depthwise convolution before it."""

        def gain(read: Reader) -> Tensor:
            variance = read(f"{name}.norm.running_var")
            return read(f"{name}.norm.weight") / np.sqrt(variance + np.float32(_BATCH_NORM_EPSILON))

        def taps(read: Reader) -> Tensor:
            return read(f"{name}.depthwise_conv.weight").T * gain(read)

        def bias(read: Reader) -> Tensor:
            return read(f"{name}.norm.bias") - read(f"{name}.norm.running_mean") * gain(read)

        return Convolution(
            norm,
            self.unbiased(f"{name}.pointwise_conv1"),
            Depthwise(self._store.tensor(f"{name}.filter", taps), self._store.tensor(f"{name}.bias", bias)),
            self.unbiased(f"{name}.pointwise_conv2"),
        )

    @cached_property
    def _sinusoids(self) -> Tensor:
        """Return the embeddings of the distances from `REACH` down, less their mean.

        The mean moves all of a query's scores alike, and would only use up the range of 8 bits.
        """
        width = self._dims.n_state
        angles = np.arange(REACH, -REACH, -1)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
        embeddings = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(2 * REACH, width)
        return embeddings - embeddings.mean(axis=0)
