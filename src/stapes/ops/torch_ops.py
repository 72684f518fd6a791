"""The operations on PyTorch, without a text cache: the form that training takes."""

import torch
from torch.nn import functional


class TorchOps:
    def linear(self, x, layer, *, norm=None, gelu=False, residual=None):
        y = functional.linear(x if norm is None else self.norm(x, norm), layer.matrix, layer.bias)
        y = functional.gelu(y) if gelu else y
        return y if residual is None else y + residual

    def conv(self, x, layer, *, stride):
        filters = layer.matrix.unflatten(1, (3, -1)).transpose(1, 2)
        return functional.gelu(
            functional.conv1d(x.transpose(1, 2), filters, layer.bias, stride, 1)
        ).transpose(1, 2)

    def norm(self, x, norm):
        return functional.layer_norm(x, x.shape[-1:], norm.gain, norm.bias)

    def place(self, x, sources, positional, positions):
        return x[:, torch.from_numpy(sources)] + positional[torch.from_numpy(positions)]

    def embed(self, tokens, table, positional, rows):
        positions = torch.from_numpy(rows.positions)[:, None] + torch.arange(tokens.shape[1])
        return table[torch.from_numpy(tokens)] + positional[positions]

    def extend(self, x, more):
        return torch.cat([x, torch.as_tensor(more).expand(len(x), -1, -1)], dim=1)

    def attention(self, qkv, heads, bias, more_kv=None):
        query, kv = qkv.tensor_split([qkv.shape[-1] // 3], dim=-1)
        kv = kv if more_kv is None else self.extend(kv, more_kv)
        return _attend(query, *kv.chunk(2, dim=-1), heads, bias)

    def self_attention(self, qkv, heads, rows, cache):
        assert cache is None
        return _attend(*qkv.chunk(3, dim=-1), heads, None, causal=True)

    def remember(self, kv, heads, bias, cache, slot):
        assert cache is None
        return kv, bias

    def cross_attention(self, query, heads, rows, cache):
        kv, bias = cache
        return _attend(query, *kv[torch.from_numpy(rows.windows)].chunk(2, dim=-1), heads, bias)


def _attend(query, key, value, heads, bias, causal=False):
    parts = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    mask = None if bias is None else torch.from_numpy(bias)[None]
    return functional.scaled_dot_product_attention(*parts, mask, is_causal=causal).transpose(1, 2).flatten(2)
