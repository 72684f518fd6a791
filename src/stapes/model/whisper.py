"""The network."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout
from stapes.model.weights import Mlp, Weights
from stapes.ops import Cache, DecodeBatch, Indices, Linear, Ops, Tensor
from stapes.util.generators import exhaust


@dataclass(frozen=True, repr=False, eq=False)
class Whisper:
    dims: Dims
    weights: Weights
    ops: Ops

    def encode(self, mel: Tensor, layout: AudioLayout) -> Tensor:
        """Encode (rows, frames, n_mels) to (rows, positions, n_audio_state)."""
        return exhaust(self.encode_layers(mel, layout))

    def encode_layers(self, mel: Tensor, layout: AudioLayout) -> Generator[Tensor, None, Tensor]:
        """Do the work of `encode`, and pause in each layer to yield its queries, keys and values."""
        ops, w, heads = self.ops, self.weights, self.dims.n_audio_head
        x = ops.conv(ops.conv(mel, w.conv1, stride=1), w.conv2, stride=2)
        x = ops.add_positions(x, layout.sources, w.audio_positional, layout.positions)
        for index, (attn, mlp) in enumerate(w.encoder):
            qkv = ops.linear(x, attn.qkv, norm=attn.norm)
            yield qkv
            mixed = ops.attention(qkv, heads, layout.bias, layout.padding[index] if layout.padding else None)
            x = ops.linear(mixed, attn.out, residual=x)
            del qkv, mixed  # so that the next layer has their buffers again
            x = self._mlp(x, mlp)
        x = ops.norm(x, w.ln_post)
        return ops.concat(x, layout.padding[-1]) if layout.padding else x

    def cross_kv(self, audio: Tensor, layout: AudioLayout) -> list[Cache]:
        """Project the encoder's output to each decoder layer's cross-attention keys and values."""
        return [self.layer_cross_kv(layer, audio, layout) for layer in range(self.dims.n_text_layer)]

    def layer_cross_kv(
        self, layer: int, audio: Tensor, layout: AudioLayout, cache: Cache | None = None, window: int = 0
    ) -> Cache:
        """Do that for one layer, and store the rows in `cache` from `window` on, or in a new cache."""
        kv = self.ops.linear(audio, self.weights.decoder[layer].cross_attn.kv)
        return self.ops.store_kv(kv, self.dims.n_text_head, layout.bias, cache, window)

    def decode(
        self,
        tokens: Indices,
        batch: DecodeBatch,
        cross_kv: Sequence[Cache],
        self_kv: Sequence[Cache] | None = None,
        cross_queries: list[Tensor] | None = None,
    ) -> Tensor:
        """Decode (rows, count) to (rows, count, n_text_state), after the tokens in the KV cache `self_kv`.

        `cross_queries` collects each layer's queries of the audio, from which tokens are timed.
        """
        ops, w, heads = self.ops, self.weights, self.dims.n_text_head
        x = ops.embed(tokens, w.token_embedding, w.text_positional, batch)
        for index, (attn, cross_attn, mlp) in enumerate(w.decoder):
            qkv = ops.linear(x, attn.qkv, norm=attn.norm)
            cache = self_kv[index] if self_kv else None
            x = ops.linear(ops.self_attention(qkv, heads, batch, cache), attn.out, residual=x)
            query = ops.linear(x, cross_attn.query, norm=cross_attn.norm)
            if cross_queries is not None:
                cross_queries.append(query)
            x = ops.linear(
                ops.cross_attention(query, heads, batch, cross_kv[index]), cross_attn.out, residual=x
            )
            x = self._mlp(x, mlp)
        return x

    def logits(self, x: Tensor) -> Tensor:
        """Project (rows, count, n_text_state) to (rows, count, n_vocab)."""
        return self.ops.linear(x, Linear(self.weights.token_embedding, None), norm=self.weights.ln)

    def _mlp(self, x: Tensor, mlp: Mlp) -> Tensor:
        return self.ops.linear(self.ops.linear(x, mlp.up, norm=mlp.norm, gelu=True), mlp.down, residual=x)
