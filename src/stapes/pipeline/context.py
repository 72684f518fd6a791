"""What a call hands to the sources of its windows."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from stapes.options import Options
from stapes.pipeline.recipe import made_with
from stapes.pipeline.scheduler import Scheduler, WindowDecoder
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.results import Segment
from stapes.units import SAMPLES_PER_POSITION
from stapes.util.stopwatch import Stopwatch


class TranscriptDecoder(WindowDecoder[list[Segment]], Protocol):
    """A window decoder that gives timed segments, with their words if the options ask."""

    @property
    def language(self) -> str | None: ...

    @property
    def language_probability(self) -> float | None: ...


class RequestContext(NamedTuple):
    """The model and the options of one recording."""

    scheduler: Scheduler
    stopwatch: Stopwatch
    setup: WhisperSetup
    sample_rate: int
    """That of audio which is given as an array."""
    model_facts: Mapping[str, Any] = {}
    """What a transcript says of the model that made it."""

    @property
    def options(self) -> Options:
        return self.setup.options

    @property
    def window_samples(self) -> int:
        return self.setup.spec.dims.n_audio_ctx * SAMPLES_PER_POSITION

    @property
    def overlaps_windows(self) -> bool:
        """Whether seams are repaired. A translation's words do not lie on their sounds, and a model that is
        shown the previous text passes over it."""
        options = self.options
        is_independent = options.task == "transcribe" and not options.condition_on_previous_text
        return self.setup.checks.seam_repair and is_independent

    @property
    def made_with(self) -> dict[str, Any]:
        return made_with(self.model_facts, self.options)

    def new_decoder(self) -> TranscriptDecoder:
        return WhisperDecoder(self.setup)

    def with_options(self, **changes: Any) -> "RequestContext":
        return self._replace(setup=self.setup.with_options(**changes))
