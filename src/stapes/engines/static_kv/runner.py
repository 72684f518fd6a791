"""Stepping on a runtime that wants fixed shapes and cannot follow a table of ancestors.

All of a window's hypotheses append their keys and values to one log, and a mask shows each token only the
entries of its own text. So beams copy nothing and share one read of their window's audio, and the same
decoder serves a prompt, a step and an alignment.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.engines.runner import Row, Scored
from stapes.model.dims import Dims
from stapes.ops import Floats, Indices, Tensor
from stapes.ops.machine import NUMPY, choose_kernel_set
from stapes.options import MAX_BEAM_SIZE, Options
from stapes.search.logits import HostLogits, Logits, token_probabilities

USUAL_WIDTH = Options.beam_size
WIDTHS = (1, USUAL_WIDTH, 2 * USUAL_WIDTH, MAX_BEAM_SIZE)
"""A number of hypotheses is rounded up to one of these, so that there are few shapes."""
SPARE_ENTRIES = 16
"""At the end of a log, for the tokens that only fill a fixed shape."""

Attention = Callable[[int, int], Floats]
"""By layer and head: (tokens, positions)."""


def rounded_width(width: int) -> int:
    return next(one for one in WIDTHS if one >= width)


def kv_length(dims: Dims, width: int) -> int:
    """Room for the longest prompt, and for `width` texts of the greatest length that share nothing."""
    entries = -(-dims.n_text_ctx // 2) * (width + 1) + max(width, SPARE_ENTRIES)
    return -(-entries // 16) * 16  # fused attention wants its masks aligned


class Feed(NamedTuple):
    """The next tokens of one window."""

    window: int
    tokens: Sequence[int]
    positions: Sequence[int]
    offset: int
    """Where in the log they go."""
    seen: NDArray[np.bool_]
    """(tokens, offset + tokens): the entries that each attends to."""


class PaddedBatch(NamedTuple):
    """Feeds, padded to one shape."""

    tokens: Indices
    """(lanes, count)"""
    positions: Indices
    offsets: Indices
    """(lanes,)"""
    seen: NDArray[np.bool_]
    """(lanes, count, reach)"""
    rows: list[int]
    """Which of the lanes x count were fed, in the order of the feeds."""

    @classmethod
    def of(cls, feeds: Sequence[Feed], lanes: range, count: int, reach: int, length: int) -> "PaddedBatch":
        """A lane for each window in `lanes`. Those with no feed write to the end of their logs."""
        tokens, positions = np.zeros((2, len(lanes), count), np.int32)
        offsets = np.full(len(lanes), length - count, np.int32)
        seen = np.zeros((len(lanes), count, reach), bool)
        seen[:, :, 0] = True  # attention to nothing would be NaN
        rows: list[int] = []
        for feed in feeds:
            lane, (fed, used) = feed.window - lanes.start, feed.seen.shape
            tokens[lane, :fed], positions[lane, :fed], offsets[lane] = (
                feed.tokens,
                feed.positions,
                feed.offset,
            )
            seen[lane, :fed, :used] = feed.seen
            rows += range(lane * count, lane * count + fed)
        return cls(tokens, positions, offsets, seen, rows)

    def numbers(self) -> NDArray[np.int64]:
        """(3, lanes, count): the tokens, their positions, and their entries in the logs."""
        entries = self.offsets[:, None] + np.arange(self.tokens.shape[1])
        return np.stack([self.tokens, self.positions, entries], dtype=np.int64)


def host_logits() -> HostLogits:
    """On one thread, as the runtime has its own."""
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
        self._seen = np.zeros((self.slots, kv_length(dims, MAX_BEAM_SIZE)), bool)

    @abstractmethod
    def _read(self, feed: Feed, wanted: Sequence[int], width: int, attend: bool) -> tuple[Tensor, Attention]:
        """Begin a log for `width` hypotheses. Give the logits at `wanted`, and if asked its attention."""

    @abstractmethod
    def _step(self, feeds: Sequence[Feed]) -> Tensor:
        """The logits after each token, in order."""

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], wanted: Sequence[int], width: int = 1
    ) -> Tensor:
        return self._read(self._begin(window, slot, prompt), wanted, rounded_width(width), attend=False)[0]

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> Scored:
        wanted = range(first, len(tokens))
        logits, attention = self._read(self._begin(window, slot, tokens), wanted, 1, attend=True)
        chosen = tokens[first + 1 :]
        found = token_probabilities(self.logits, logits[:-1], chosen, choices) if chosen else []
        return Scored(found.__getitem__, attention)

    def step(self, rows: Sequence[Row]) -> Tensor:
        feeds = []
        for window, group in groupby(rows, lambda row: row[2]):
            tokens, positions, _, slots = zip(*group, strict=True)
            offset = self._used[window]
            self._used[window] = used = offset + len(tokens)
            self._seen[slots, range(offset, used)] = True
            feeds.append(Feed(window, tokens, positions, offset, self._seen[slots, :used]))
        return self._step(feeds)

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        self._seen[slots, :] = self._seen[parents, :]

    def _begin(self, window: int, slot: int, tokens: Sequence[int]) -> Feed:
        count = self._used[window] = len(tokens)
        self._seen[slot, :count], self._seen[slot, count:] = True, False
        return Feed(window, tokens, range(count), 0, np.tri(count, dtype=bool))
