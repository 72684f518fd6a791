"""The native engine's model runner: the network and its KV caches, on operations that take NumPy arrays."""

from collections.abc import Callable, Generator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines.native.footprint import windows_in_flight
from stapes.engines.runner import ScoredText, StepRow
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout
from stapes.model.weights import Weights
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Floats, HostOps, Indices
from stapes.options import MAX_BEAM_SIZE, Options
from stapes.search.logits import HostLogits, token_probabilities

_LOGITS_AT_ONCE = 18


class _RecordedStep(NamedTuple):
    """A decoder step that one native call replays, as a CUDA graph does."""

    inputs: Indices
    """(4, rows): tokens, positions, windows and slots."""
    run: Callable[[], Floats]


class NativeRunner:
    def __init__(self, dims: Dims, weights: Weights, ops: HostOps) -> None:
        self.network = Whisper(dims, weights, ops)
        self.ops = ops
        self.logits = HostLogits(ops.topk_logsumexp)
        audio_shape = (dims.n_audio_ctx, dims.n_text_state, dims.n_text_head)
        self.window_bytes = dims.n_text_layer * ops.cross_kv_bytes(*audio_shape)
        self.windows = windows_in_flight(dims, self.window_bytes)
        self.slots = max(MAX_BEAM_SIZE, Options.beam_size * self.windows)
        layers = range(dims.n_text_layer)
        self._cross_kv = [ops.cross_kv_cache(self.windows, *audio_shape) for _ in layers]
        self._self_kv = [ops.self_kv_cache(self.slots, dims.n_text_ctx, dims.n_text_state) for _ in layers]
        self._indirection = np.zeros((self.slots, dims.n_text_ctx), np.int32)
        self._steps: dict[int, _RecordedStep] = {}

    def log_mel(self, samples: Floats, frames: int) -> Floats:
        return log_mel(samples, self.network.dims.n_mels, frames, self.ops.band_powers)

    def encode(self, window: int, mel: Floats, layout: AudioLayout) -> Generator[object, None, None]:
        audio = yield from self.network.encode_layers(mel[None], layout)
        for layer, kv_cache in enumerate(self._cross_kv):
            yield None
            self.network.layer_cross_kv(layer, audio, layout, kv_cache, window)

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], logits_at: Sequence[int], width: int = 1
    ) -> Floats:
        logits: Floats = self.network.logits(self._forward(window, slot, prompt).take(logits_at, axis=1))[0]
        return logits

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> ScoredText:
        queries: list[Floats] = []
        x = self._forward(window, slot, tokens, queries)

        @cache
        def probabilities(begin: int) -> list[float]:
            chosen = tokens[begin + 1 : begin + 1 + _LOGITS_AT_ONCE]
            logits = self.network.logits(x[:, begin : begin + len(chosen)])[0]
            return token_probabilities(self.logits, logits, chosen, choices)

        def probability(index: int) -> float:
            return probabilities(first + index - index % _LOGITS_AT_ONCE)[index % _LOGITS_AT_ONCE]

        def attention(layer: int, head: int) -> Floats:
            query, heads = queries[layer][0, first:], self.network.dims.n_text_head
            return self.ops.attention_weights(query, heads, head, self._cross_kv[layer], window)

        return ScoredText(probability, attention)

    def total_attention(self, tokens: Sequence[int]) -> Floats:
        """Return each position's share of all heads' attention from a text, in the first window and slot."""
        dims = self.network.dims
        scored = self.score(0, 0, tokens, 0, dims.n_vocab)
        heads = np.ndindex(dims.n_text_layer, dims.n_text_head)
        return np.asarray(np.mean([scored.attention(*head).mean(axis=0) for head in heads], axis=0))

    def step(self, rows: Sequence[StepRow]) -> Floats:
        step = self._steps.get(len(rows)) or self._steps.setdefault(len(rows), self._record_step(len(rows)))
        step.inputs.T[:] = rows
        return step.run()

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        self._indirection[slots, :length] = self._indirection[parents, :length]
        self._indirection[slots, length] = slots

    def _forward(
        self, window: int, slot: int, tokens: Sequence[int], queries: list[Floats] | None = None
    ) -> Floats:
        """Run the decoder over a whole text, which replaces the slot's."""
        self._indirection[slot] = slot
        positions, windows, slots = np.array([[0], [window], [slot]], np.int32)
        batch = DecodeBatch(positions, windows, slots, self._indirection)
        x: Floats = self.network.decode(
            np.array([tokens], np.int32), batch, self._cross_kv, self._self_kv, queries
        )
        return x

    def _record_step(self, count: int) -> _RecordedStep:
        inputs = np.zeros((4, count), np.int32)
        tokens = inputs[0].reshape(count, 1)
        batch = DecodeBatch(inputs[1], inputs[2], inputs[3], self._indirection)
        network, cross_kv, self_kv = self.network, self._cross_kv, self._self_kv
        run = self.ops.record(lambda: network.logits(network.decode(tokens, batch, cross_kv, self_kv))[:, 0])
        return _RecordedStep(inputs, run)
