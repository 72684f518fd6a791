"""The network."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from stapes.model.parakeet.dims import SUBSAMPLING, ParakeetDims
from stapes.model.parakeet.weights import Convolution, FeedForward, ParakeetWeights, RelativeAttention
from stapes.ops import Floats, Indices
from stapes.ops.conformer import ConformerOps

# The first convolution makes 3 MB of each second, so a window is subsampled in pieces that a cache holds.
_FRAMES_AT_ONCE = 31 * SUBSAMPLING


@dataclass(frozen=True, repr=False, eq=False)
class Parakeet:
    dims: ParakeetDims
    weights: ParakeetWeights
    ops: ConformerOps

    def encode_layers(self, mel: Floats) -> Generator[None, None, Floats]:
        """Encode (frames, n_mels) to (steps, n_pred_state), and pause before each layer."""
        ops, w = self.ops, self.weights
        pieces = [self._subsample(mel, first) for first in range(0, len(mel), _FRAMES_AT_ONCE)]
        x = ops.dense(np.concatenate(pieces)[None], w.subsampling.out)
        del pieces
        for layer in w.encoder:
            yield
            x = self._feed_forward(x, layer.feed_forward1)
            x = self._attend(x, layer.attn)
            x = self._convolve(x, layer.conv)
            x = self._feed_forward(x, layer.feed_forward2)
            x = ops.norm(x, layer.norm_out)
        return ops.dense(x, w.encoder_projector).reshape(-1, self.dims.n_pred_state)

    def initial_state(self) -> Floats:
        """Return one row's state before any token: each LSTM layer's hidden and cell, and the prediction."""
        return np.zeros((2 * self.dims.n_pred_layer + 1, 1, self.dims.n_pred_state), np.float32)

    def predict(self, tokens: Indices, states: Floats) -> Floats:
        """Return the states after one more token. They are those of `initial_state`, stacked on axis 1."""
        ops, w, after = self.ops, self.weights, np.empty_like(states)
        x = ops.lookup(tokens, w.embedding)
        for index, layer in enumerate(w.lstm):
            hidden, cell = states[2 * index : 2 * index + 2]
            gates = ops.dense(x, layer.input, residual=ops.dense(hidden, layer.recurrent))
            x, after[2 * index + 1] = ops.lstm_cell(gates, cell)
            after[2 * index] = x
        after[-1] = ops.dense(x, w.decoder_projector)
        return after

    def joint(self, encoded: Floats, predictions: Floats) -> Floats:
        """Join two of (rows, 1, n_pred_state) to the logits (rows, n_vocab + n_durations)."""
        return self.ops.dense(np.maximum(encoded + predictions, 0), self.weights.head)[:, 0]

    def _subsample(self, mel: Floats, first: int) -> Floats:
        """Return (steps, bins * channels) for the piece from frame `first` on."""
        ops, w = self.ops, self.weights.subsampling
        before = min(first, SUBSAMPLING)  # a step hears no further back than the one before, and never ahead
        x = ops.depthwise(
            mel[first - before : first + _FRAMES_AT_ONCE, :, None], w.first, stride=2, then="relu"
        )
        for depthwise, pointwise in w.separable:
            x = ops.dense(ops.depthwise(x, depthwise, stride=2), pointwise, then="relu")
        return x.reshape(len(x), -1)[before // SUBSAMPLING :]

    def _feed_forward(self, x: Floats, w: FeedForward) -> Floats:
        return self.ops.dense(self.ops.dense(x, w.up, norm=w.norm, then="silu"), w.down, residual=x)

    def _attend(self, x: Floats, w: RelativeAttention) -> Floats:
        qkv = self.ops.dense(x, w.qkv, norm=w.norm)
        return self.ops.dense(
            self.ops.relative_attention(qkv, self.dims.n_head, w.positions), w.out, residual=x
        )

    def _convolve(self, x: Floats, w: Convolution) -> Floats:
        gated = self.ops.glu(self.ops.dense(x, w.up, norm=w.norm))
        mixed = self.ops.depthwise(gated.reshape(-1, 1, self.dims.n_state), w.depthwise, then="silu")
        return self.ops.dense(mixed.reshape(x.shape), w.down, residual=x)
