"""The operations on PyTorch, without a self-attention cache. Each runs on the device of its inputs."""

import torch
from torch.nn import functional

from stapes.ops import Cache, DecodeBatch, Floats, Indices, Linear, Matrix, Norm, Tensor


class TorchOps:
    def linear(
        self,
        x: Tensor,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Tensor | None = None,
    ) -> Tensor:
        y = self.multiply(x if norm is None else self.norm(x, norm), layer)
        y = functional.gelu(y) if gelu else y
        return y if residual is None else y + residual

    def multiply(self, x: Tensor, layer: Linear) -> Tensor:
        """Return the product within `linear`, which a subclass with other kinds of matrix replaces."""
        return functional.linear(x, layer.matrix, layer.bias)

    def conv(self, x: Tensor, layer: Linear, *, stride: int) -> Tensor:
        return self.linear(conv_inputs(x, stride), layer, gelu=True)

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], norm.gain, norm.bias)

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        return x[:, beside(x, sources)] + positional[beside(x, positions)]

    def embed(self, tokens: Indices, table: Matrix, positional: Tensor, batch: DecodeBatch) -> Tensor:
        positions = beside(table, batch.positions)[:, None] + torch.arange(
            tokens.shape[1], device=table.device
        )
        return table[beside(table, tokens)] + positional[positions]

    def concat(self, x: Tensor, more: Tensor) -> Tensor:
        return torch.cat([x, beside(x, more).to(x.dtype).expand(len(x), -1, -1)], dim=1)

    def attention(
        self, qkv: Tensor, heads: int, bias: Floats | None, more_kv: Tensor | None = None
    ) -> Tensor:
        width = qkv.shape[-1] // 3
        query, kv = qkv.split([width, 2 * width], dim=-1)
        return attend(query, kv if more_kv is None else self.concat(kv, more_kv), heads, bias)

    def self_attention(self, qkv: Tensor, heads: int, batch: DecodeBatch, cache: Cache | None) -> Tensor:
        assert cache is None
        width = qkv.shape[-1] // 3
        query, kv = qkv.split([width, 2 * width], dim=-1)
        return attend(query, kv, heads, None, causal=True)

    def store_kv(
        self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache | None, window: int
    ) -> Cache:
        assert cache is None
        return kv, bias

    def cross_attention(self, query: Tensor, heads: int, batch: DecodeBatch, cache: Cache) -> Tensor:
        kv, bias = cache
        return attend(query, kv[beside(kv, batch.windows)], heads, bias)


def beside(other: Tensor, values: Tensor) -> torch.Tensor:
    """Return an array or a tensor as a tensor on the device of `other`."""
    if isinstance(values, torch.Tensor):
        return values.to(other.device)
    return torch.tensor(values, device=other.device)  # a copy, as the array may be read-only


def conv_inputs(x: Tensor, stride: int) -> Tensor:
    """Return the three inputs of each output of a convolution side by side, as im2col does."""
    padded = functional.pad(x, (0, 0, 1, 1))
    return torch.cat([padded[:, tap : tap + x.shape[1] : stride] for tap in range(3)], dim=-1)


def attend(query: Tensor, kv: Tensor, heads: int, bias: Tensor | None, *, causal: bool = False) -> Tensor:
    """Attend from (rows, count, width) queries to (rows, keys, 2 * width) keys and values.

    `bias` is added to the scores: (keys,), or any shape that broadcasts to (rows, heads, count, keys).
    """
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, *kv.chunk(2, dim=-1)))
    mask = None if bias is None else beside(query, bias).to(query.dtype)
    mask = mask[None] if mask is not None and mask.ndim == 1 else mask
    attended = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)
    return attended.transpose(1, 2).flatten(2)
