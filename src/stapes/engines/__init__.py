"""The interface of an engine: it holds some windows, and answers each one's requests in batches."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from stapes.checkpoints import Checkpoint, GenerationSettings
from stapes.model.dims import Dims
from stapes.model.tokenizer import Tokenizer
from stapes.model.variants import WHISPER, Abilities, Variant, variant_of
from stapes.ops import Floats, Indices
from stapes.options import Options
from stapes.search.glossary import Glossary


class BatchEngine(Protocol):
    """All that the scheduler knows of an engine, for any kind of model. One thread at a time calls it.

    A window is known by the number that `admit` gave it, and has at most one request in flight.
    """

    capacity: int
    """The most windows that it holds at once."""

    def admit(self, options: Options) -> int | None:
        """Make room for a window with these options and return its number, or None if it must wait."""

    def submit(self, window: int, request: Any) -> None: ...

    def advance(self) -> dict[int, Any]:
        """Do a short piece of work, and return the answer or the exception of each request that ended."""

    def release(self, window: int) -> None:
        """Free the window's room, and cancel its request if it has one."""


class ModelSpec(NamedTuple):
    """All of a Whisper model but its weights."""

    dims: Dims
    tokenizer: Tokenizer
    settings: GenerationSettings

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "ModelSpec":
        return cls(checkpoint.dims, checkpoint.tokenizer, checkpoint.settings)

    @property
    def variant(self) -> Variant:
        return variant_of(self.dims)

    @property
    def abilities(self) -> Abilities:
        return WHISPER

    @property
    def languages(self) -> tuple[str, ...]:
        return self.tokenizer.languages


class EncodeRequest(NamedTuple):
    """Asks for up to 30 s to be encoded, in place of the window's audio. The answer is an `Encoding`."""

    samples: Floats
    thin: bool
    """Whether the engine may thin the padding."""


class Encoding(NamedTuple):
    """What the positions of an encoder's output stand for. The output itself stays in the engine."""

    position_of_frame: Indices
    """For each 20 ms frame of the 30 s, the position that stands for it. One may stand for several."""
    thinned: bool

    def over_frames(self, attention: Floats, frames: int) -> Floats:
        """Turn (tokens, positions) into (tokens, frames). A position's frames share its weight."""
        positions = self.position_of_frame[:frames]
        shares = np.bincount(self.position_of_frame)[positions].astype(np.float32)
        if shares.max() == 1 and np.array_equal(positions, np.arange(len(positions))):
            return attention[:, : len(positions)]  # saves a copy for each head
        return attention.take(positions, axis=1) / shares


class LanguageRequest:
    """Asks which language the encoded audio is in. The answer maps each code to its probability."""


class DecodeRequest(NamedTuple):
    """Asks for the text of the encoded audio, at one temperature. The answer is a `DecodeResult`."""

    prompt: Sequence[int]
    options: Options
    temperature: float
    seed: Sequence[int]
    glossary: Glossary | None = None
    should_stop: Callable[[Sequence[int]], bool] | None = None
    """A stopping criterion, which is shown the best tokens so far every few steps."""


class DecodeResult(NamedTuple):
    tokens: tuple[int, ...]
    """Without the prompt and the end of text."""
    avg_logprob: float
    no_speech_prob: float
    ended: bool
    """Whether the model ended the text, and not a limit."""


class AlignRequest(NamedTuple):
    """Asks when each token of a known text was spoken. The answer is an `Alignment`."""

    prompt: Sequence[int]
    text: Sequence[int]
    frames: int
    """The length of the audio without its padding, in frames of 20 ms."""


class Alignment(NamedTuple):
    spans: list[tuple[int, int]]
    """For each token, the 20 ms frames at which it begins and ends."""
    probability: Callable[[int], float]
    """Gives a token's probability by its index, on demand, as that costs more than all the rest."""


Request: TypeAlias = EncodeRequest | LanguageRequest | DecodeRequest | AlignRequest


class Engine(BatchEngine, Protocol):
    """An engine for Whisper. A window's first request is to encode."""

    spec: ModelSpec

    def check(self, options: Options) -> None:
        """Raise OptionError for an option that this engine or model cannot honour."""

    def submit(self, window: int, request: Request) -> None: ...


def run_requests(engine: Engine, requests: Mapping[int, Request]) -> dict[int, Any]:
    """Return the answer for each window. This is for timing and testing an engine with no scheduler."""
    for window, request in requests.items():
        engine.submit(window, request)
    answers: dict[int, Any] = {}
    while len(answers) < len(requests):
        for window, answer in engine.advance().items():
            if isinstance(answer, Exception):
                raise answer
            answers[window] = answer
    return answers
