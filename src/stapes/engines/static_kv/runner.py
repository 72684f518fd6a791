"""A static KV cache with a tree mask, for runtimes that want fixed shapes and have no cache indirection.

All of a window's hypotheses append their keys and values to one cache, and a mask shows each token only the
entries of its own text, as in the tree attention of speculative decoding. So beams copy nothing and share
one read of their window's audio, and the same decoder serves a prefill, a step and an alignment.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.engines.runner import CrossAttentionWeights, ScoredText, StepRow
from stapes.model.dims import Dims
from stapes.ops import Indices, Tensor
from stapes.ops.machine import NUMPY, choose_kernel_set
from stapes.options import MAX_BEAM_SIZE, Options
from stapes.search.logits import HostLogits, Logits, token_probabilities

USUAL_WIDTH = Options.beam_size
WIDTHS = (1, USUAL_WIDTH, 2 * USUAL_WIDTH, MAX_BEAM_SIZE)
"""A number of hypotheses is rounded up to one of these, so that there are few shapes."""
SPARE_ENTRIES = 16
"""Room at the end of a cache, for the tokens that only fill a fixed shape."""


def rounded_width(width: int) -> int:
    return next(one for one in WIDTHS if one >= width)


def kv_length(dims: Dims, width: int) -> int:
    """Return the room for the longest prompt, and for `width` longest texts that share nothing."""
    entries = -(-dims.n_text_ctx // 2) * (width + 1) + max(width, SPARE_ENTRIES)
    return -(-entries // 16) * 16  # fused attention wants its masks aligned


class Feed(NamedTuple):
    """The next tokens of one window."""

    window: int
    tokens: Sequence[int]
    positions: Sequence[int]
    offset: int
    """Where in the cache they go."""
    mask: NDArray[np.bool_]
    """(tokens, offset + tokens): the entries that each attends to."""


class PaddedBatch(NamedTuple):
    """Feeds, padded to one shape."""

    tokens: Indices
    """(lanes, count)"""
    positions: Indices
    offsets: Indices
    """(lanes,)"""
    mask: NDArray[np.bool_]
    """(lanes, count, reach)"""
    rows: list[int]
    """Which of the lanes x count were fed, in the order of the feeds."""

    @classmethod
    def of(cls, feeds: Sequence[Feed], lanes: range, count: int, reach: int, length: int) -> "PaddedBatch":
        """Pad feeds to a lane for each window in `lanes`. Idle lanes write to the end of their caches."""
        tokens, positions = np.zeros((2, len(lanes), count), np.int32)
        offsets = np.full(len(lanes), length - count, np.int32)
        mask = np.zeros((len(lanes), count, reach), bool)
        mask[:, :, 0] = True  # attention to nothing would be NaN
        rows: list[int] = []
        for feed in feeds:
            lane, (fed, used) = feed.window - lanes.start, feed.mask.shape
            tokens[lane, :fed], positions[lane, :fed], offsets[lane] = (
                feed.tokens,
                feed.positions,
                feed.offset,
            )
            mask[lane, :fed, :used] = feed.mask
            rows += range(lane * count, lane * count + fed)
        return cls(tokens, positions, offsets, mask, rows)

    def numbers(self) -> NDArray[np.int64]:
        """Return (3, lanes, count): the tokens, their positions, and their entries in the caches."""
        entries = self.offsets[:, None] + np.arange(self.tokens.shape[1])
        return np.stack([self.tokens, self.positions, entries], dtype=np.int64)


def host_logits() -> HostLogits:
    """Return a reader of logits that works on one thread, as the runtime has its own."""
    if (kernels := choose_kernel_set("f32")) == NUMPY:
        from stapes.ops.numpy_ops import NumpyOps

        return HostLogits(NumpyOps().topk_logsumexp)
    from stapes.ops.native import NativeOps

    return HostLogits(NativeOps(kernels, "f32", 1).topk_logsumexp)


class StaticKVRunner(ABC):
    """The bookkeeping of a `Stepper`. A subclass encodes, and runs the decoder on feeds."""

    def __init__(self, dims: Dims, windows: int, logits: Logits) -> None:
        self.dims, self.windows, self.logits = dims, windows, logits
        self.slots = max(MAX_BEAM_SIZE, USUAL_WIDTH * windows)
        self._used = [0] * windows
        self._mask = np.zeros((self.slots, kv_length(dims, MAX_BEAM_SIZE)), bool)

    @abstractmethod
    def _prefill(
        self, feed: Feed, logits_at: Sequence[int], width: int, attend: bool
    ) -> tuple[Tensor, CrossAttentionWeights]:
        """Begin a cache for `width` hypotheses. Return the logits, and if asked the attention."""

    @abstractmethod
    def _step(self, feeds: Sequence[Feed]) -> Tensor:
        """Return the logits after each token, in order."""

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], logits_at: Sequence[int], width: int = 1
    ) -> Tensor:
        return self._prefill(
            self._begin(window, slot, prompt), logits_at, rounded_width(width), attend=False
        )[0]

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> ScoredText:
        logits_at = range(first, len(tokens))
        logits, attention = self._prefill(self._begin(window, slot, tokens), logits_at, 1, attend=True)
        chosen = tokens[first + 1 :]
        found = token_probabilities(self.logits, logits[:-1], chosen, choices) if chosen else []
        return ScoredText(found.__getitem__, attention)

    def step(self, rows: Sequence[StepRow]) -> Tensor:
        feeds = []
        for window, group in groupby(rows, lambda row: row[2]):
            tokens, positions, _, slots = zip(*group, strict=True)
            offset = self._used[window]
            self._used[window] = used = offset + len(tokens)
            self._mask[slots, range(offset, used)] = True
            feeds.append(Feed(window, tokens, positions, offset, self._mask[slots, :used]))
        return self._step(feeds)

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        self._mask[slots, :] = self._mask[parents, :]

    def _begin(self, window: int, slot: int, tokens: Sequence[int]) -> Feed:
        count = self._used[window] = len(tokens)
        self._mask[slot, :count], self._mask[slot, count:] = True, False
        return Feed(window, tokens, range(count), 0, np.tri(count, dtype=bool))
