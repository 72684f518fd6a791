"""The network's weights, as the operations take them: joined and reshaped from the canonical table."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from stapes.model.dims import Dims, Shape, tensor_shapes
from stapes.ops import Floats, Linear, Matrix, Norm, Tensor


class Attention(NamedTuple):
    norm: Norm
    qkv: Linear
    out: Linear


class CrossAttention(NamedTuple):
    norm: Norm
    query: Linear
    kv: Linear
    out: Linear


class Mlp(NamedTuple):
    norm: Norm
    up: Linear
    down: Linear


class EncoderLayer(NamedTuple):
    attn: Attention
    mlp: Mlp


class DecoderLayer(NamedTuple):
    attn: Attention
    cross_attn: CrossAttention
    mlp: Mlp


class Weights(NamedTuple):
    conv1: Linear
    conv2: Linear
    audio_positional: Tensor
    encoder: list[EncoderLayer]
    ln_post: Norm
    token_embedding: Matrix
    text_positional: Tensor
    decoder: list[DecoderLayer]
    ln: Norm


class Store(Protocol):
    """Gives canonical tensors, joined along their first axis, in a back end's form."""

    def tensor(self, *names: str) -> Tensor: ...

    def matrix(self, *names: str) -> Matrix: ...


def assemble(dims: Dims, store: Store) -> Weights:
    def norm(name: str) -> Norm:
        return Norm(store.tensor(f"{name}.weight"), store.tensor(f"{name}.bias"))

    def linear(prefix: str, *parts: str) -> Linear:
        matrix = store.matrix(*(f"{prefix}.{part}.weight" for part in parts))
        return Linear(matrix, store.tensor(*(f"{prefix}.{part}.bias" for part in parts)))

    def attention(name: str) -> Attention:
        return Attention(norm(f"{name}_ln"), linear(name, "query", "key", "value"), linear(name, "out"))

    def cross_attention(name: str) -> CrossAttention:
        query, kv = linear(name, "query"), linear(name, "key", "value")
        return CrossAttention(norm(f"{name}_ln"), query, kv, linear(name, "out"))

    def mlp(name: str) -> Mlp:
        return Mlp(norm(f"{name}_ln"), linear(name, "0"), linear(name, "2"))

    return Weights(
        conv1=linear("encoder", "conv1"),
        conv2=linear("encoder", "conv2"),
        audio_positional=store.tensor("encoder.positional_embedding"),
        encoder=[
            EncoderLayer(attention(f"{block}.attn"), mlp(f"{block}.mlp"))
            for block in (f"encoder.blocks.{layer}" for layer in range(dims.n_audio_layer))
        ],
        ln_post=norm("encoder.ln_post"),
        token_embedding=store.matrix("decoder.token_embedding.weight"),
        text_positional=store.tensor("decoder.positional_embedding"),
        decoder=[
            DecoderLayer(
                attention(f"{block}.attn"), cross_attention(f"{block}.cross_attn"), mlp(f"{block}.mlp")
            )
            for block in (f"decoder.blocks.{layer}" for layer in range(dims.n_text_layer))
        ],
        ln=norm("decoder.ln"),
    )


class FloatStore:
    """A store of plain float32 arrays, from a function that reads one canonical tensor."""

    def __init__(self, dims: Dims, read: Callable[[str], Floats]) -> None:
        self._shapes: Mapping[str, Shape] = tensor_shapes(dims)
        self._read = read

    def tensor(self, *names: str) -> Floats:
        parts = [self._part(name) for name in names]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def matrix(self, *names: str) -> Floats:
        joined = self.tensor(*names)
        # A filter is stored as (output, channel, step), and multiplied as (output, step and channel).
        return joined.transpose(0, 2, 1).reshape(len(joined), -1) if joined.ndim == 3 else joined

    def _part(self, name: str) -> Floats:
        if name.endswith(".key.bias"):  # keys have none
            return np.zeros(self._shapes[name.replace(".key.", ".value.")], np.float32)
        return self._read(name)
