"""The model runner over recorded graphs, of which there is one for each of a few shapes."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines import ModelSpec
from stapes.engines.runner import CrossAttentionWeights
from stapes.engines.static_kv.runner import (
    USUAL_WIDTH,
    Feed,
    PaddedBatch,
    StaticKVRunner,
    host_logits,
    kv_length,
)
from stapes.graphs.tracing import MASKED_SCORE, DecoderShape
from stapes.model.dims import Dims
from stapes.ops import Floats, Tensor

_PREFILL_CHUNK = 4  # tokens; a step waits on memory, so these cost little more than one


def lone_shape(dims: Dims, width: int) -> DecoderShape:
    """Return the shape that serves prefill, alignment, and the steps of one window."""
    return DecoderShape(1, max(width, _PREFILL_CHUNK), kv_length(dims, width))


def alignment_layers(spec: ModelSpec) -> list[int]:
    """Return the decoder layers whose attention an alignment may ask for."""
    return sorted({*spec.dims.upper_layers, *(layer for layer, _ in spec.settings.alignment_heads)})


def decoder_inputs(batch: PaddedBatch) -> dict[str, Tensor]:
    mask = np.where(batch.mask, np.float32(0), np.float32(MASKED_SCORE))
    offsets = {f"offset.{lane}": offset for lane, offset in enumerate(batch.offsets[:, None])}
    return {"tokens": batch.tokens, "positions": batch.positions, "mask": mask, **offsets}


class GraphRunner(StaticKVRunner):
    def __init__(self, spec: ModelSpec, windows: int) -> None:
        super().__init__(spec.dims, windows, host_logits())
        self._layers = alignment_layers(spec)
        self._widths = [1] * windows

    @abstractmethod
    def _run(self, shape: DecoderShape, first: int, batch: PaddedBatch) -> Floats:
        """Return logits of (windows x count, n_vocab), from window `first` on, valid until the next run."""

    @abstractmethod
    def _attention(self, shape: DecoderShape, layer: int) -> Floats:
        """Return the cross-attention of the last run of a lone shape, as (heads, count, positions)."""

    def batch_shape(self, width: int) -> DecoderShape | None:
        """Return the shape of a step of all windows at once. A wider beam is a batch in itself."""
        if self.windows == 1 or width > USUAL_WIDTH:
            return None
        return DecoderShape(self.windows, width, kv_length(self.dims, width))

    def log_mel(self, samples: Floats, frames: int) -> Floats:
        mel = log_mel(samples, self.dims.n_mels, frames).T
        return np.ascontiguousarray(
            np.pad(mel, ((0, 0), (0, 2 * self.dims.n_audio_ctx - frames)), "edge")[None]
        )

    def _prefill(
        self, feed: Feed, logits_at: Sequence[int], width: int, attend: bool
    ) -> tuple[Floats, CrossAttentionWeights]:
        self._widths[feed.window] = width
        shape, logits = lone_shape(self.dims, width), []
        attention: defaultdict[int, list[Floats]] = defaultdict(list)
        for begin in range(0, len(feed.tokens), shape.tokens):
            end = begin + shape.tokens
            part = Feed(
                feed.window,
                feed.tokens[begin:end],
                feed.positions[begin:end],
                begin,
                feed.mask[begin:end, :end],
            )
            kept = [position - begin for position in logits_at if begin <= position < end]
            logits.append(self._feed(shape, feed.window, [part])[kept])
            for layer in self._layers if attend else ():
                attention[layer].append(self._attention(shape, layer)[:, kept])
        return np.concatenate(logits), lambda layer, head: np.concatenate(
            [one[head] for one in attention[layer]]
        )

    def _step(self, feeds: Sequence[Feed]) -> Floats:
        logits: dict[int, Floats] = {}
        for width in {self._widths[feed.window] for feed in feeds}:
            alike = [feed for feed in feeds if self._widths[feed.window] == width]
            if len(alike) > 1 and (shape := self.batch_shape(width)):
                together = self._feed(shape, 0, alike)
                if len(alike) == len(feeds):
                    return together
                ends = np.cumsum([len(feed.tokens) for feed in alike])
                logits |= zip((feed.window for feed in alike), np.split(together, ends[:-1]), strict=True)
            else:
                shape = lone_shape(self.dims, width)
                logits |= {feed.window: self._feed(shape, feed.window, [feed]) for feed in alike}
        return np.concatenate([logits[feed.window] for feed in feeds])

    def _feed(self, shape: DecoderShape, first: int, feeds: Sequence[Feed]) -> Floats:
        batch = PaddedBatch.of(
            feeds, range(first, first + shape.windows), shape.tokens, shape.length, shape.length
        )
        return self._run(shape, first, batch)[batch.rows]
