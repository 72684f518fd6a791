"""Traces the one model into graphs, by running it on operations that build nodes and compute nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from stapes.graphs.nodes import Graph, Node, concat, constant, convert, elementwise, reshape, split, transpose
from stapes.model.dims import Dims, tensor_shapes
from stapes.model.layout import lay_out
from stapes.model.weights import assemble
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Indices, Linear, Norm, Ops

MASKED_SCORE = -1e4
"""What an attention mask adds to the score of a hidden key. It fits float16."""


class DecoderShape(NamedTuple):
    windows: int
    tokens: int
    """How many tokens each window is given in one call."""
    length: int
    """The number of entries in each window's self-attention KV cache."""


def cache_names(kind: str, dims: Dims) -> list[str]:
    """Return the names of one window's KV cache: "audio" for cross-attention, "text" for self-attention."""
    return [f"{kind}_{part}_{layer}" for layer in range(dims.n_text_layer) for part in ("keys", "values")]


@dataclass
class _KVNodes:
    """One layer's KV cache in a graph, and what the layer made of it."""

    windows: list[list[Node]]
    """Each window's keys and values, both (1, heads, positions, size), apart so that any can be bound."""
    added: list[Node] = field(default_factory=list)
    """The keys and values of this call's tokens."""
    weights: list[Node] = field(default_factory=list)
    """Each window's attention weights."""


class _BatchNodes(NamedTuple):
    """Stands for `DecodeBatch` in a graph. Each window has an offset into its KV cache, and a mask."""

    positions: Node
    offsets: Sequence[Node]
    masks: Sequence[Node]


class Tracer:
    def __init__(self, dims: Dims, *, fused_attention: bool = False) -> None:
        self._dims = dims
        ops = cast(Ops, _GraphOps(fused_attention))
        self._network = Whisper(dims, assemble(dims, _WeightNames(dims)), ops)
        self._layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)

    def audio_features(self, name: str) -> tuple[Node, Node]:
        """Return the input, of (1, n_mels, frames) as in other programs, and the encoder's output."""
        mel = Node("input", (), (1, self._dims.n_mels, 2 * self._dims.n_audio_ctx), name)
        return mel, self._network.encode(transpose(mel, 0, 2, 1), self._layout)

    def encoder(self) -> Graph:
        """Trace the encoder, as far as each decoder layer's cross-attention keys and values."""
        mel, features = self.audio_features("mel")
        return Graph([mel], dict(self._named("audio", self._network.cross_kv(features, self._layout), [""])))

    def decoder(self) -> Graph:
        """Trace the decoder that is exported: one token of one sequence, cached at its position."""
        token, position = (Node("input", (), (1,), name, "int") for name in ("tokens", "positions"))
        key_positions = np.arange(self._dims.n_text_ctx, dtype=np.int32).reshape(1, 1, 1, -1)
        is_future = elementwise("greater", constant(key_positions), reshape(position, 1, 1, 1, 1))
        mask = elementwise("where", is_future, constant(np.float32(MASKED_SCORE)), constant(np.float32(0)))
        shape, inputs = DecoderShape(1, 1, self._dims.n_text_ctx), [token, position]
        logits, _, self_kv = self._decode(
            shape, token, _BatchNodes(position, [position], [mask]), [""], inputs
        )
        return Graph(inputs, {"logits": logits, **dict(self._named("next_text", self_kv, [""]))})

    def static_kv_decoder(self, shape: DecoderShape, layers: Sequence[int], *, whole_caches: bool) -> Graph:
        """Trace the decoder for a static KV cache, which a window's beams share through a tree mask.

        The outputs are the logits; each cache as it has become if `whole_caches`, and otherwise only a lone
        window's new entries; and a lone window's cross-attention weights in `layers`.
        """
        windows, count, length = shape
        tokens, positions = (
            Node("input", (), (windows, count), name, "int") for name in ("tokens", "positions")
        )
        suffixes = [f".{window}" for window in range(windows)]
        # Apart, since not every GPU can slice integers.
        offsets = [Node("input", (), (1,), f"offset{suffix}", "int") for suffix in suffixes]
        mask = Node("input", (), (windows, count, length), "mask", "f32")
        inputs = [tokens, positions, mask, *offsets]
        masks = split(reshape(convert(mask, "float"), windows, 1, count, length), windows, 0)
        batch = _BatchNodes(reshape(positions, windows * count), offsets, masks)
        logits, cross_kv, self_kv = self._decode(
            shape, reshape(tokens, windows * count), batch, suffixes, inputs
        )
        outputs = {"logits": convert(logits, "f32")}
        if whole_caches:
            outputs |= self._named("next_text", self_kv, suffixes)
        else:
            outputs |= self._named("new_text", [_KVNodes([layer.added]) for layer in self_kv], suffixes)
        if windows == 1:
            outputs |= {f"attention_{layer}": cross_kv[layer].weights[0] for layer in layers}
        return Graph(inputs, outputs)

    def _decode(
        self, shape: DecoderShape, tokens: Node, batch: _BatchNodes, suffixes: list[str], inputs: list[Node]
    ) -> tuple[Node, list[_KVNodes], list[_KVNodes]]:
        """Return the logits and the cross- and self-attention KV caches, whose nodes join `inputs`."""
        dims = self._dims

        def kv_inputs(kind: str, length: int) -> list[_KVNodes]:
            size = (1, dims.n_text_head, length, dims.n_text_state // dims.n_text_head)
            made = [
                _KVNodes([[Node("input", (), size) for _ in range(2)] for _ in suffixes])
                for _ in range(dims.n_text_layer)
            ]
            for name, node in self._named(kind, made, suffixes):
                node.detail = name
                inputs.append(node)
            return made

        cross_kv, self_kv = kv_inputs("audio", dims.n_audio_ctx), kv_inputs("text", shape.length)
        x = self._network.decode(cast(Indices, tokens), cast(DecodeBatch, batch), cross_kv, self_kv)
        return reshape(self._network.logits(x), shape.windows * shape.tokens, dims.n_vocab), cross_kv, self_kv

    def _named(
        self, kind: str, layers: Sequence[_KVNodes], suffixes: list[str]
    ) -> Iterator[tuple[str, Node]]:
        for window, suffix in enumerate(suffixes):
            parts = (part for layer in layers for part in layer.windows[window])
            yield from zip((name + suffix for name in cache_names(kind, self._dims)), parts, strict=True)


class _WeightNames:
    """A store of weights whose nodes only name the tensors."""

    def __init__(self, dims: Dims) -> None:
        self._shapes = tensor_shapes(dims)

    def tensor(self, *names: str) -> Node:
        shapes = [self._shapes[name.replace(".key.bias", ".value.bias")] for name in names]
        return Node("weight", (), (sum(shape[0] for shape in shapes), *shapes[0][1:]), names)

    matrix = tensor


class _GraphOps:
    """Implements `Ops` on nodes. It takes whole windows, so there is never a bias or stored padding."""

    def __init__(self, fused_attention: bool) -> None:
        self._fused_attention = fused_attention

    def linear(
        self,
        x: Node,
        layer: Linear,
        *,
        norm: Norm | None = None,
        gelu: bool = False,
        residual: Node | None = None,
    ) -> Node:
        x = x if norm is None else self.norm(x, norm)
        y = Node("dense", (x, *filter(None, layer)), (*x.shape[:-1], layer.matrix.shape[0]))
        y = Node("gelu", (y,), y.shape) if gelu else y
        return y if residual is None else elementwise("add", y, residual)

    def conv(self, x: Node, layer: Linear, *, stride: int) -> Node:
        shape = (x.shape[0], x.shape[1] // stride, layer.matrix.shape[0])
        return Node("gelu", (Node("conv", (x, *filter(None, layer)), shape, stride),), shape)

    def norm(self, x: Node, norm: Norm) -> Node:
        return Node("norm", (x, *norm), x.shape)

    def add_positions(self, x: Node, sources: Any, positional: Node, positions: Any) -> Node:
        return elementwise("add", x, positional)

    def embed(self, tokens: Node, table: Node, positional: Node, batch: _BatchNodes) -> Node:
        shape, windows = (*tokens.shape, table.shape[1]), len(batch.masks)
        parts = (Node("gather", pair, shape) for pair in ((table, tokens), (positional, batch.positions)))
        return reshape(elementwise("add", *parts), windows, shape[0] // windows, shape[1])

    def attention(self, qkv: Node, heads: int, bias: None, more_kv: None) -> Node:
        query, keys, values = split(qkv, 3, 2)
        if self._fused_attention:
            return Node("attention", (query, keys, values), query.shape, heads)
        return _attend(query, heads, _KVNodes([[_split_heads(keys, heads), _split_heads(values, heads)]]))

    def self_attention(self, qkv: Node, heads: int, batch: _BatchNodes, cache: _KVNodes) -> Node:
        query, *new = split(qkv, 3, 2)
        cache.added = [_split_heads(part, heads) for part in new]
        for part, added in enumerate(cache.added):
            for kv, entries, offset in zip(
                cache.windows, split(added, qkv.shape[0], 0), batch.offsets, strict=True
            ):
                kv[part] = Node("update", (kv[part], entries, offset), kv[part].shape)
        return _attend(query, heads, cache, batch.masks)

    def store_kv(self, kv: Node, heads: int, bias: None, cache: None, window: int) -> _KVNodes:
        return _KVNodes([[_split_heads(part, heads) for part in split(kv, 2, 2)]])

    def cross_attention(self, query: Node, heads: int, batch: _BatchNodes, cache: _KVNodes) -> Node:
        return _attend(query, heads, cache)


def _attend(query: Node, heads: int, cache: _KVNodes, masks: Sequence[Node] = ()) -> Node:
    windows, count, width = query.shape
    scaled = elementwise("mul", _split_heads(query, heads), constant(np.float32((width // heads) ** -0.5)))
    attended = []
    for window, (window_query, (keys, values)) in enumerate(
        zip(split(scaled, windows, 0), cache.windows, strict=True)
    ):
        scores = Node("matmul", (window_query, keys), (1, heads, count, keys.shape[2]), True)
        scores = elementwise("add", scores, masks[window]) if masks else scores
        cache.weights.append(Node("softmax", (scores,), scores.shape))
        attended.append(Node("matmul", (cache.weights[-1], values), window_query.shape, False))
    return reshape(transpose(concat(attended), 0, 2, 1, 3), *query.shape)


def _split_heads(x: Node, heads: int) -> Node:
    return transpose(reshape(x, *x.shape[:2], heads, x.shape[2] // heads), 0, 2, 1, 3)
