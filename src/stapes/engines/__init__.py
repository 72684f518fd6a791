"""Engines run windows: they encode them, and decode all that are in flight together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from stapes.checkpoints import Checkpoint, GenerationSettings
from stapes.model.dims import Dims
from stapes.model.tokenizer import Tokenizer
from stapes.ops import Floats
from stapes.options import Options
from stapes.search.glossary import Glossary


class ModelSpec(NamedTuple):
    """All of a model but its weights."""

    dims: Dims
    tokenizer: Tokenizer
    settings: GenerationSettings

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "ModelSpec":
        return cls(checkpoint.dims, checkpoint.tokenizer, checkpoint.settings)


@dataclass(frozen=True, kw_only=True)
class DecodeRequest:
    """One try at decoding a window."""

    prompt: Sequence[int]
    options: Options
    temperature: float
    seed: Sequence[int]
    glossary: Glossary | None = None
    hopeless: Callable[[Sequence[int]], bool] | None = None
    """Shown the best tokens so far now and then, it can end the attempt early."""


class DecodeResult(NamedTuple):
    tokens: tuple[int, ...]
    """Without the prompt and the end of text."""
    avg_logprob: float
    no_speech_prob: float
    ended: bool
    """Whether the model ended the text, and not a limit."""


class Alignment(NamedTuple):
    """For each token of a text."""

    spans: list[tuple[int, int]]
    """The encoder positions at which it begins and ends."""
    probability: Callable[[int], float]
    """By the token's index. Worked out on demand, as it costs more than all the rest."""


class Engine(Protocol):
    """One thread at a time calls an engine. A window is known by the slot that it was given."""

    card: ModelSpec
    capacity: int
    """The most windows that it holds at once."""

    def check(self, options: Options) -> None:
        """Raise OptionError for an option that this engine or model cannot honour."""

    def admit(self, options: Options) -> int | None:
        """A slot with room for these options, or None while there is none."""

    def encode(self, slot: int, samples: Floats, *, thin: bool, between_layers: Callable[[], None]) -> bool:
        """Hear up to 30 s in that slot, and say whether its padding was in fact thinned."""

    def languages(self, slot: int) -> dict[str, float]:
        """The probability of each language."""

    def submit(self, slot: int, attempt: DecodeRequest) -> None: ...

    def advance(self) -> dict[int, DecodeResult | Exception]:
        """Take every attempt in flight a step further, and give the outcomes of those that ended."""

    def align(self, slot: int, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        """Time a text within the first `positions` of the slot's window."""

    def release(self, slot: int) -> None:
        """Free the slot, and cancel its attempt if there is one."""
