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
    def add_biases(self, logits: Tensor, biases: Sequence[LogitBias]) -> None: ...

    def topk_logsumexp(self, logits: Tensor, spans: Indices, best: int) -> TopK:
        """Return the top k and the log-sum-exp of each span. `spans` is (rows, spans, begin and end)."""

    def fetch(self, logits: Tensor) -> Floats:
        """Return every value on the host, which only sampling needs."""

    def gather(self, logits: Tensor, tokens: NDArray[np.intp]) -> Floats:
        """Return those tokens' values in each row, on the host."""


class HostLogits:
    """Logits that are NumPy arrays."""

    def __init__(self, topk_logsumexp: Callable[[Floats, Indices, int], TopK]) -> None:
        self._topk_logsumexp = topk_logsumexp

    def add_biases(self, logits: Floats, biases: Sequence[LogitBias]) -> None:
        for rows, tokens, amount in biases:
            if amount == -np.inf:  # in half the time of a sum
                logits[rows, tokens] = amount
            else:
                logits[rows, tokens] += amount

    def topk_logsumexp(self, logits: Floats, spans: Indices, best: int) -> TopK:
        return self._topk_logsumexp(logits, spans, best)

    def fetch(self, logits: Floats) -> Floats:
        return logits

    def gather(self, logits: Floats, tokens: NDArray[np.intp]) -> Floats:
        return logits.take(tokens, axis=1)


def token_probabilities(reader: Logits, logits: Tensor, tokens: Sequence[int], choices: int) -> list[float]:
    """Return the probability of one token in each row, by a softmax over the ids below `choices`."""
    spans = np.array([[(0, choices), (token, token + 1)] for token in tokens], np.int32)
    everything, chosen = reader.topk_logsumexp(logits, spans, 1).log_sums.T
    return list(map(float, np.exp(np.minimum(chosen - everything, 0))))
