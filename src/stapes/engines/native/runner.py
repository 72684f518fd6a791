"""The network with its caches, on operations that take NumPy arrays: the native engine's `Stepper`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines.native.footprint import USUAL_ROWS_PER_WINDOW, windows_in_flight
from stapes.engines.runner import Row, Scored
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout
from stapes.model.weights import Weights
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Floats, HostOps, Indices
from stapes.options import MAX_BEAM_SIZE
from stapes.search.logits import HostLogits, token_probabilities

_LOGITS_AT_ONCE = 18


class _RecordedStep(NamedTuple):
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
        self.slots = max(MAX_BEAM_SIZE, USUAL_ROWS_PER_WINDOW * self.windows)
        layers = range(dims.n_text_layer)
        self._audio = [ops.cross_kv_cache(self.windows, *audio_shape) for _ in layers]
        self._text = [ops.self_kv_cache(self.slots, dims.n_text_ctx, dims.n_text_state) for _ in layers]
        self._indirection = np.zeros((self.slots, dims.n_text_ctx), np.int32)
        self._steps: dict[int, _RecordedStep] = {}

    def spectrum(self, samples: Floats, frames: int) -> Floats:
        return log_mel(samples, self.network.dims.n_mels, frames, self.ops.band_powers)

    def encode(
        self, window: int, mel: Floats, layout: AudioLayout, between_layers: Callable[[], None] = lambda: None
    ) -> None:
        audio = self.network.encode(mel[None], layout, lambda qkv: between_layers())
        self.network.cross_kv(audio, layout, self._audio, window, between_layers)

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], wanted: Sequence[int], width: int = 1
    ) -> Floats:
        logits: Floats = self.network.logits(self._read(window, slot, prompt).take(wanted, axis=1))[0]
        return logits

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> Scored:
        queries: list[Floats] = []
        x = self._read(window, slot, tokens, lambda query: queries.append(query[0, first:]))

        @cache
        def probabilities(begin: int) -> list[float]:
            chosen = tokens[begin + 1 : begin + 1 + _LOGITS_AT_ONCE]
            logits = self.network.logits(x[:, begin : begin + len(chosen)])[0]
            return token_probabilities(self.logits, logits, chosen, choices)

        def probability(index: int) -> float:
            return probabilities(first + index - index % _LOGITS_AT_ONCE)[index % _LOGITS_AT_ONCE]

        def attention(layer: int, head: int) -> Floats:
            heads = self.network.dims.n_text_head
            return self.ops.attention_weights(queries[layer], heads, head, self._audio[layer], window)

        return Scored(probability, attention)

    def _read(
        self,
        window: int,
        slot: int,
        tokens: Sequence[int],
        on_query: Callable[[Floats], None] = lambda query: None,
    ) -> Floats:
        self._indirection[slot] = slot
        positions, windows, slots = np.array([[0], [window], [slot]], np.int32)
        rows = DecodeBatch(positions, windows, slots, self._indirection)
        x: Floats = self.network.decode(np.array([tokens], np.int32), rows, self._audio, self._text, on_query)
        return x

    def step(self, rows: Sequence[Row]) -> Floats:
        step = self._steps.get(len(rows)) or self._steps.setdefault(len(rows), self._record_step(len(rows)))
        step.inputs.T[:] = rows
        return step.run()

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        self._indirection[slots, :length] = self._indirection[parents, :length]
        self._indirection[slots, length] = slots

    def _record_step(self, count: int) -> _RecordedStep:
        inputs = np.zeros((4, count), np.int32)
        tokens, rows = (
            inputs[0].reshape(count, 1),
            DecodeBatch(inputs[1], inputs[2], inputs[3], self._indirection),
        )
        network, audio, text = self.network, self._audio, self._text
        run = self.ops.record(lambda: network.logits(network.decode(tokens, rows, audio, text))[:, 0])
        return _RecordedStep(inputs, run)
