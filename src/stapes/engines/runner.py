"""The model runner that our own search drives: the network with its KV caches, on any runtime."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from stapes.model.layout import AudioLayout
from stapes.ops import Floats, Tensor
from stapes.search.logits import Logits

StepRow: TypeAlias = tuple[int, int, int, int]
"""A token, its position, its window and its slot."""
CrossAttentionWeights: TypeAlias = Callable[[int, int], Floats]
"""Gives the weights of a layer and a head, as (tokens, positions)."""


class ScoredText(NamedTuple):
    probability: Callable[[int], float]
    """Gives a token's probability by its index."""
    attention: CrossAttentionWeights
    """Has a row for each token, and one for the end of the text."""


class ModelRunner(Protocol):
    """Holds a cross-attention KV cache for each window, and a self-attention one for each slot.

    A slot serves one hypothesis. Logits last until the next call.
    """

    windows: int
    slots: int

    @property
    def logits(self) -> Logits: ...

    def log_mel(self, samples: Floats, frames: int) -> Tensor:
        """Return the spectrogram as `encode` takes it. After `frames` there is only silence."""

    def encode(self, window: int, mel: Tensor, layout: AudioLayout) -> Generator[object, None, None]:
        """Fill the window's cache as the result is iterated. It pauses between layers if it can."""

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], logits_at: Sequence[int], width: int = 1
    ) -> Tensor:
        """Begin the window's text anew, and return the logits after those positions of the prompt.

        Up to `width` hypotheses will grow from it.
        """

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> ScoredText:
        """Score the tokens after position `first` by teacher forcing, among the ids below `choices`."""

    def step(self, rows: Sequence[StepRow]) -> Tensor:
        """Append each row's token, and return the logits after it. The rows of one window come together."""

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        """Let each slot go on from the first `length` tokens of its parent."""
