"""What our own search steps through: a network with caches, on any runtime."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from stapes.model.layout import AudioLayout
from stapes.ops import Floats, Tensor
from stapes.search.logits import Logits

Row: TypeAlias = tuple[int, int, int, int]
"""A token, its position, its window and its slot."""


class Scored(NamedTuple):
    probability: Callable[[int], float]
    attention: Callable[[int, int], Floats]
    """By layer and head, (tokens + 1, positions): where it listened for each token, and for the end."""


class ModelRunner(Protocol):
    """It holds some windows' audio, and a text in each of its slots. Logits last until the next call."""

    windows: int
    slots: int

    @property
    def logits(self) -> Logits: ...

    def spectrum(self, samples: Floats, frames: int) -> Tensor:
        """The log-mel spectrogram, as `encode` takes it. After `frames` there is only silence."""

    def encode(
        self, window: int, mel: Tensor, layout: AudioLayout, between_layers: Callable[[], None]
    ) -> None: ...

    def prefill(
        self, window: int, slot: int, prompt: Sequence[int], wanted: Sequence[int], width: int = 1
    ) -> Tensor:
        """Begin the window's text anew, and give the logits that follow the `wanted` positions of the prompt.

        Up to `width` hypotheses will grow from it.
        """

    def score(self, window: int, slot: int, tokens: Sequence[int], first: int, choices: int) -> Scored:
        """Read a known text, whose tokens after position `first` were each one of the first `choices`."""

    def step(self, rows: Sequence[Row]) -> Tensor:
        """The logits after each row. The rows of one window come together."""

    def reorder(self, slots: Sequence[int], parents: Sequence[int], length: int) -> None:
        """Let each slot go on from the first `length` tokens of its parent."""
