"""The network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout
from stapes.model.weights import Mlp, Weights
from stapes.ops import Cache, DecodeBatch, Indices, Linear, Ops, Tensor


@dataclass(frozen=True)
class Whisper:
    dims: Dims
    weights: Weights
    ops: Ops

    def encode(
        self, mel: Tensor, layout: AudioLayout, on_qkv: Callable[[Tensor], None] = lambda qkv: None
    ) -> Tensor:
        """(rows, frames, n_mels) to (rows, positions, n_audio_state). `on_qkv` is shown each layer's."""
        ops, w, heads = self.ops, self.weights, self.dims.n_audio_head
        x = ops.conv(ops.conv(mel, w.conv1, stride=1), w.conv2, stride=2)
        x = ops.add_positions(x, layout.sources, w.audio_positional, layout.positions)
        for index, (attn, mlp) in enumerate(w.encoder):
            qkv = ops.linear(x, attn.qkv, norm=attn.norm)
            on_qkv(qkv)
            seen = ops.attention(qkv, heads, layout.bias, layout.padding[index] if layout.padding else None)
            x = ops.linear(seen, attn.out, residual=x)
            del qkv, seen  # so that the next layer has their buffers again
            x = self._mlp(x, mlp)
        x = ops.norm(x, w.ln_post)
        return ops.concat(x, layout.padding[-1]) if layout.padding else x

    def cross_kv(
        self,
        audio: Tensor,
        layout: AudioLayout,
        caches: Sequence[Cache] | None = None,
        slot: int = 0,
        between_layers: Callable[[], None] = lambda: None,
    ) -> list[Cache]:
        """Each decoder layer's keys and values of encoded audio, kept in the slots from `slot` on."""
        ops, heads, filled = self.ops, self.dims.n_text_head, []
        for index, layer in enumerate(self.weights.decoder):
            between_layers()
            cache = caches[index] if caches else None
            filled.append(
                ops.store_kv(ops.linear(audio, layer.cross_attn.kv), heads, layout.bias, cache, slot)
            )
        return filled

    def decode(
        self,
        tokens: Indices,
        rows: DecodeBatch,
        audio: Sequence[Cache],
        text: Sequence[Cache] | None = None,
        on_query: Callable[[Tensor], None] = lambda query: None,
    ) -> Tensor:
        """(rows, count) to (rows, count, n_text_state). With `text`, the tokens follow those cached there.

        `on_query` is shown what each layer asks of the audio, which tells when a token was spoken.
        """
        ops, w, heads = self.ops, self.weights, self.dims.n_text_head
        x = ops.embed(tokens, w.token_embedding, w.text_positional, rows)
        for index, (attn, cross_attn, mlp) in enumerate(w.decoder):
            qkv = ops.linear(x, attn.qkv, norm=attn.norm)
            x = ops.linear(
                ops.self_attention(qkv, heads, rows, text[index] if text else None), attn.out, residual=x
            )
            query = ops.linear(x, cross_attn.query, norm=cross_attn.norm)
            on_query(query)
            x = ops.linear(ops.cross_attention(query, heads, rows, audio[index]), cross_attn.out, residual=x)
            x = self._mlp(x, mlp)
        return x

    def logits(self, x: Tensor) -> Tensor:
        """(rows, count, n_text_state) to (rows, count, n_vocab)."""
        return self.ops.linear(x, Linear(self.weights.token_embedding, None), norm=self.weights.ln)

    def _mlp(self, x: Tensor, mlp: Mlp) -> Tensor:
        return self.ops.linear(self.ops.linear(x, mlp.up, norm=mlp.norm, gelu=True), mlp.down, residual=x)
