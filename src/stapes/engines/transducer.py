"""The interface of an engine for a transducer, such as Parakeet: a request gives a window's timed tokens."""

from typing import NamedTuple, Protocol

from stapes.engines import BatchEngine
from stapes.model.parakeet.dims import ParakeetDims
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.ops import Floats


class TransducerSpec(NamedTuple):
    """All of a transducer but its weights."""

    dims: ParakeetDims
    tokenizer: PieceTokenizer


class TransduceRequest(NamedTuple):
    """Asks for the tokens of up to `MAX_WINDOW_S` of audio. The answer is a list of `Emission`, in order."""

    samples: Floats
    glossary: tuple[str, ...] = ()
    """Terms to favour."""


class Emission(NamedTuple):
    """A token other than the blank. Times count steps of `SECONDS_PER_STEP` from the first sample."""

    token: int
    start: int
    duration: int
    """0 if the next token starts at the same step. The last token's may reach past the audio."""
    logprob: float
    """The model's own, with no bonus from a glossary."""


class Transducer(BatchEngine, Protocol):
    """A window may make any number of requests, one after another. Each stands alone."""

    spec: TransducerSpec

    def submit(self, window: int, request: TransduceRequest) -> None: ...
