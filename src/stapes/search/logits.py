"""What a search does with rows of logits, which may lie on a GPU."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stapes.ops import Floats, Indices, Tensor, TopK


class LogitBias(NamedTuple):
    """An amount to add to some tokens' logits in some rows. Minus infinity bans them."""

    rows: slice
    tokens: NDArray[np.intp]
    amount: float


class Logits(Protocol):
    def change(self, logits: Tensor, changes: Sequence[LogitBias]) -> None: ...

    def topk_logsumexp(self, logits: Tensor, spans: Indices, best: int) -> TopK:
        """`spans` is (rows, spans, 2): the begin and end of each."""

    def fetch(self, logits: Tensor) -> Floats:
        """Every value, which only sampling needs."""


class HostLogits:
    """For NumPy arrays."""

    def __init__(self, summarise: Callable[[Floats, Indices, int], TopK]) -> None:
        self._summarise = summarise

    def change(self, logits: Floats, changes: Sequence[LogitBias]) -> None:
        for rows, tokens, amount in changes:
            if amount == -np.inf:  # in half the time of a sum
                logits[rows, tokens] = amount
            else:
                logits[rows, tokens] += amount

    def topk_logsumexp(self, logits: Floats, spans: Indices, best: int) -> TopK:
        return self._summarise(logits, spans, best)

    def fetch(self, logits: Floats) -> Floats:
        return logits


def token_probabilities(reader: Logits, logits: Tensor, tokens: Sequence[int], choices: int) -> list[float]:
    """Of one token in each row, among the first `choices`."""
    spans = np.array([[(0, choices), (token, token + 1)] for token in tokens], np.int32)
    everything, chosen = reader.topk_logsumexp(logits, spans, 1).log_sums.T
    return list(map(float, np.exp(np.minimum(chosen - everything, 0))))
