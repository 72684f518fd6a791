"""The interface of an engine for a transducer, such as Parakeet: a request gives a window's timed tokens."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from stapes.engines import BatchEngine
from stapes.model.parakeet.dims import ParakeetDims
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.model.variants import PARAKEET, Abilities
from stapes.ops import Floats

MAX_TOKENS_PER_STEP = 10
"""After so many tokens at one step, a search moves on, as NeMo's does."""


class TransducerSpec(NamedTuple):
    """All of a transducer but its weights."""

    dims: ParakeetDims
    tokenizer: PieceTokenizer

    @property
    def abilities(self) -> Abilities:
        return PARAKEET

    @property
    def languages(self) -> tuple[str, ...]:
        return PARAKEET.languages or ()


class Emission(NamedTuple):
    """A token other than the blank. Times count steps of `SECONDS_PER_STEP` from the first sample."""

    token: int
    start: int
    duration: int
    """0 if the next token starts at the same step. The last token's may reach past the audio."""
    logprob: float
    """The model's own, with no bonus from a glossary."""


class Joint(Protocol):
    """The prediction and joint networks over one encoded window, for a search of the caller's own."""

    @property
    def steps(self) -> int: ...

    def predict(self, state: Any | None, token: int) -> Any:
        """Return a new state, after one more token. `predict(None, blank)` is that of an empty text."""

    def logits(self, state: Any, step: int) -> Floats:
        """Return those of the tokens, the blank, and then the durations."""


class TransduceRequest(NamedTuple):
    """Asks for the tokens of up to `MAX_WINDOW_S` of audio. The answer is a list of `Emission`, in order."""

    samples: Floats
    search: Callable[[Joint], list[Emission]] | None = None
    """Takes the place of the greedy search, which shares its steps with other windows."""


class Transducer(BatchEngine, Protocol):
    """A window may make any number of requests, one after another. Each stands alone."""

    spec: TransducerSpec

    def submit(self, window: int, request: TransduceRequest) -> None: ...
