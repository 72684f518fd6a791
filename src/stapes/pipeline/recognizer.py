"""The seam between the pipeline and a family of models: all that sources and live streams ask of one."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from stapes.model.tokenizer import Vocabulary
from stapes.ops import Floats
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.scheduler import WindowDecoder
from stapes.results import Segment


class _HasLanguage(Protocol):
    @property
    def language(self) -> str | None: ...

    @property
    def language_probability(self) -> float | None: ...


class TranscriptDecoder(WindowDecoder[list[Segment]], _HasLanguage, Protocol):
    """A window decoder that gives timed segments, with their words at least where the options ask."""

    @property
    def unwritten(self) -> Sequence[tuple[float, float]]:
        """The start and the end of each stretch that it knows to be speech, and found no text for."""


class CommittedAudio(NamedTuple):
    """The end of an earlier utterance, and the words that were committed for it."""

    samples: Floats
    text: str


class CommittedContext(NamedTuple):
    """What a live pass is told of its window, so that it gives only the rest."""

    text: str = ""
    """The words that are committed for the window's first `positions`."""
    positions: int = 0
    language: str | None = None
    earlier: Sequence[CommittedAudio] = ()
    """The last utterances, without the silence between them."""


class LivePasses(_HasLanguage, Protocol):
    """Makes the window decoder of each pass over one live stream, and holds what they share."""

    @property
    def uses_earlier(self) -> bool:
        """Whether earlier utterances would help the next pass."""

    def decoder(self, context: CommittedContext, ends_in_pause: bool) -> WindowDecoder[list[Segment]]: ...


class Recognizer(Protocol):
    """A model with one call's options, which it has checked."""

    @property
    def options(self) -> Options: ...

    @property
    def checks(self) -> Checks: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def window_samples(self) -> int: ...

    @property
    def overlaps_windows(self) -> bool:
        """Whether seams are repaired."""

    def with_options(self, **changes: Any) -> "Recognizer":
        """Return a copy with other options, which must leave the prompt, the glossary and `vad` alone."""

    def new_decoder(self) -> TranscriptDecoder:
        """Return the decoder for the windows of one recording."""

    def new_live_passes(self) -> LivePasses: ...

    def language_detector(self) -> WindowDecoder[dict[str, float]]:
        """Return a decoder that gives each language's probability, or raise OptionError."""

    def warnings_about(self, segments: Sequence[Segment]) -> Iterable[str]:
        """Say what is wrong with a whole transcript."""
