"""Operations that compute nothing, and write down what the one model asks of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from stapes.graphs.nodes import Graph, Node, combine, constant, convert, join, reshape, split, transpose
from stapes.model.dims import Dims, tensor_shapes
from stapes.model.layout import lay_out
from stapes.model.weights import assemble
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Indices, Linear, Norm, Ops

NEVER = -1e4  # as a score; it fits float16


class DecoderShape(NamedTuple):
    windows: int
    tokens: int
    """In each window."""
    length: int
    """Entries in each window's log of text."""


def cache_names(kind: str, dims: Dims) -> list[str]:
    """Of the "audio" or "text" of one window."""
    return [f"{kind}_{part}_{layer}" for layer in range(dims.n_text_layer) for part in ("keys", "values")]


@dataclass
class _Memory:
    windows: list[list[Node]]
    """Each one's keys and values, both (1, heads, positions, size). Apart, any of them can be bound."""
    added: list[Node] = field(default_factory=list)
    weights: list[Node] = field(default_factory=list)


class _Places(NamedTuple):
    """What stands for `DecodeBatch` in a graph."""

    positions: Node
    offsets: Sequence[Node]
    masks: Sequence[Node]


class Recorder:
    def __init__(self, dims: Dims, *, fused_attention: bool = False) -> None:
        self._dims = dims
        ops = cast(Ops, _GraphOps(fused_attention))
        self._network = Whisper(dims, assemble(dims, _WeightNames(dims)), ops)
        self._layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)

    def audio_features(self, name: str) -> tuple[Node, Node]:
        """The input, of (1, n_mels, frames) as in other programs, and the encoder's output."""
        mel = Node("input", (), (1, self._dims.n_mels, 2 * self._dims.n_audio_ctx), name)
        return mel, self._network.encode(transpose(mel, 0, 2, 1), self._layout)

    def encoder(self) -> Graph:
        mel, audio = self.audio_features("mel")
        return Graph([mel], dict(self._named("audio", self._network.cross_kv(audio, self._layout), [""])))

    def decoder(self) -> Graph:
        """The plain form, for other programs: one token of one text, cached at its position."""
        token, position = (Node("input", (), (1,), name, "int") for name in ("tokens", "positions"))
        places = np.arange(self._dims.n_text_ctx, dtype=np.int32).reshape(1, 1, 1, -1)
        later = combine("greater", constant(places), reshape(position, 1, 1, 1, 1))
        mask = combine("where", later, constant(np.float32(NEVER)), constant(np.float32(0)))
        shape, inputs = DecoderShape(1, 1, self._dims.n_text_ctx), [token, position]
        logits, _, text = self._decode(shape, token, _Places(position, [position], [mask]), [""], inputs)
        return Graph(inputs, {"logits": logits, **dict(self._named("next_text", text, [""]))})

    def logging_decoder(self, shape: DecoderShape, layers: Sequence[int], *, whole_logs: bool) -> Graph:
        """The form for a static KV cache. A lone window's cross-attention in `layers` is an output.

        So is each log as it has become if `whole_logs`, and otherwise only a lone window's new entries.
        """
        windows, count, length = shape
        tokens, positions = (
            Node("input", (), (windows, count), name, "int") for name in ("tokens", "positions")
        )
        endings = [f".{lane}" for lane in range(windows)]
        # Apart, since not every GPU can slice integers.
        offsets = [Node("input", (), (1,), f"offset{ending}", "int") for ending in endings]
        mask = Node("input", (), (windows, count, length), "mask", "f32")
        inputs = [tokens, positions, mask, *offsets]
        masks = split(reshape(convert(mask, "float"), windows, 1, count, length), windows, 0)
        places = _Places(reshape(positions, windows * count), offsets, masks)
        logits, audio, text = self._decode(shape, reshape(tokens, windows * count), places, endings, inputs)
        outputs = {"logits": convert(logits, "f32")}
        if whole_logs:
            outputs |= self._named("next_text", text, endings)
        else:
            outputs |= self._named("new_text", [_Memory([layer.added]) for layer in text], endings)
        if windows == 1:
            outputs |= {f"attention_{layer}": audio[layer].weights[0] for layer in layers}
        return Graph(inputs, outputs)

    def _decode(
        self, shape: DecoderShape, tokens: Node, places: _Places, endings: list[str], inputs: list[Node]
    ) -> tuple[Node, list[_Memory], list[_Memory]]:
        """The logits, and the memories of audio and text, whose parts are added to `inputs`."""
        dims = self._dims

        def memories(kind: str, length: int) -> list[_Memory]:
            size = (1, dims.n_text_head, length, dims.n_text_state // dims.n_text_head)
            made = [
                _Memory([[Node("input", (), size) for _ in range(2)] for _ in endings])
                for _ in range(dims.n_text_layer)
            ]
            for name, node in self._named(kind, made, endings):
                node.detail = name
                inputs.append(node)
            return made

        audio, text = memories("audio", dims.n_audio_ctx), memories("text", shape.length)
        x = self._network.decode(cast(Indices, tokens), cast(DecodeBatch, places), audio, text)
        return reshape(self._network.logits(x), shape.windows * shape.tokens, dims.n_vocab), audio, text

    def _named(self, kind: str, layers: Sequence[_Memory], endings: list[str]) -> Iterator[tuple[str, Node]]:
        for lane, ending in enumerate(endings):
            parts = (part for layer in layers for part in layer.windows[lane])
            yield from zip((name + ending for name in cache_names(kind, self._dims)), parts, strict=True)


class _WeightNames:
    def __init__(self, dims: Dims) -> None:
        self._shapes = tensor_shapes(dims)

    def tensor(self, *names: str) -> Node:
        shapes = [self._shapes[name.replace(".key.bias", ".value.bias")] for name in names]
        return Node("weight", (), (sum(shape[0] for shape in shapes), *shapes[0][1:]), names)

    matrix = tensor


class _GraphOps:
    """For whole windows, so there is never a bias or stored padding."""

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
        return y if residual is None else combine("add", y, residual)

    def conv(self, x: Node, layer: Linear, *, stride: int) -> Node:
        shape = (x.shape[0], x.shape[1] // stride, layer.matrix.shape[0])
        return Node("gelu", (Node("conv", (x, *filter(None, layer)), shape, stride),), shape)

    def norm(self, x: Node, norm: Norm) -> Node:
        return Node("norm", (x, *norm), x.shape)

    def add_positions(self, x: Node, sources: Any, positional: Node, positions: Any) -> Node:
        return combine("add", x, positional)

    def embed(self, tokens: Node, table: Node, positional: Node, rows: _Places) -> Node:
        shape, windows = (*tokens.shape, table.shape[1]), len(rows.masks)
        parts = (Node("gather", pair, shape) for pair in ((table, tokens), (positional, rows.positions)))
        return reshape(combine("add", *parts), windows, shape[0] // windows, shape[1])

    def attention(self, qkv: Node, heads: int, bias: None, more_kv: None) -> Node:
        query, keys, values = split(qkv, 3, 2)
        if self._fused_attention:
            return Node("attention", (query, keys, values), query.shape, heads)
        return _attend(query, heads, _Memory([[_by_head(keys, heads), _by_head(values, heads)]]))

    def self_attention(self, qkv: Node, heads: int, rows: _Places, cache: _Memory) -> Node:
        query, *new = split(qkv, 3, 2)
        cache.added = [_by_head(part, heads) for part in new]
        for part, added in enumerate(cache.added):
            for logs, entries, offset in zip(
                cache.windows, split(added, qkv.shape[0], 0), rows.offsets, strict=True
            ):
                logs[part] = Node("update", (logs[part], entries, offset), logs[part].shape)
        return _attend(query, heads, cache, rows.masks)

    def store_kv(self, kv: Node, heads: int, bias: None, cache: None, slot: int) -> _Memory:
        return _Memory([[_by_head(part, heads) for part in split(kv, 2, 2)]])

    def cross_attention(self, query: Node, heads: int, rows: _Places, cache: _Memory) -> Node:
        return _attend(query, heads, cache)


def _attend(query: Node, heads: int, memory: _Memory, masks: Sequence[Node] = ()) -> Node:
    windows, count, width = query.shape
    scaled = combine("mul", _by_head(query, heads), constant(np.float32((width // heads) ** -0.5)))
    mixed = []
    for lane, (own, (keys, values)) in enumerate(zip(split(scaled, windows, 0), memory.windows, strict=True)):
        scores = Node("matmul", (own, keys), (1, heads, count, keys.shape[2]), True)
        scores = combine("add", scores, masks[lane]) if masks else scores
        memory.weights.append(Node("softmax", (scores,), scores.shape))
        mixed.append(Node("matmul", (memory.weights[-1], values), own.shape, False))
    return reshape(transpose(join(mixed), 0, 2, 1, 3), *query.shape)


def _by_head(x: Node, heads: int) -> Node:
    return transpose(reshape(x, *x.shape[:2], heads, x.shape[2] // heads), 0, 2, 1, 3)
