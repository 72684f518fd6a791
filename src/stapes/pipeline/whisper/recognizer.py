"""Whisper, as the pipeline sees it."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from stapes.checkpoints.hub import is_stock
from stapes.engines import Engine
from stapes.errors import OptionError
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.recognizer import LivePasses, Recognizer
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.whisper.language_id import LanguageDetector
from stapes.pipeline.whisper.script import script_warnings
from stapes.pipeline.whisper.setup import WhisperSetup, check_languages
from stapes.results import Segment
from stapes.units import SAMPLES_PER_POSITION
from stapes.util.notices import notify


class WhisperRecognizer:
    def __init__(self, setup: WhisperSetup) -> None:
        self._setup = setup
        self.options, self.checks, self.vocabulary = setup.options, setup.checks, setup.spec.tokenizer
        self.window_samples = setup.spec.dims.n_audio_ctx * SAMPLES_PER_POSITION
        # A translation's words do not lie on their sounds, and a model that is shown the previous text
        # passes over it.
        is_independent = self.options.task == "transcribe" and not self.options.condition_on_previous_text
        self.overlaps_windows = setup.checks.seam_repair and is_independent

    @classmethod
    def of(cls, name: str, engine: Engine, options: Options, checks: Checks, like: Recognizer | None) -> Self:
        """Check the options. `like` is the call's own, whose work and warnings a clip does not repeat."""
        try:
            engine.check(options)
            check_languages(engine.spec, options)
        except OptionError as error:
            raise OptionError(f"{name}: {error}") from None
        translates = options.task == "translate" and not (like and like.options.task == "translate")
        if translates and not engine.spec.variant.translates:
            message = "turbo and distilled models were not trained to translate; large-v3 and medium were"
            if is_stock(name):  # another model of that shape may have been tuned to translate
                raise OptionError(f"{name}: {message}")
            notify(f"{name}: {message}")
        return cls(
            WhisperSetup.of(engine.spec, options, checks, like._setup if isinstance(like, cls) else None)
        )

    def with_options(self, **changes: Any) -> Self:
        return type(self)(self._setup.with_options(**changes))

    def new_decoder(self) -> WhisperDecoder:
        return WhisperDecoder(self._setup)

    def new_live_passes(self) -> LivePasses:
        from stapes.pipeline.whisper.incremental_decoder import IncrementalPasses

        return IncrementalPasses(self._setup)

    def language_detector(self) -> LanguageDetector:
        return LanguageDetector(self._setup)

    def warnings_about(self, segments: Sequence[Segment]) -> Iterator[str]:
        return script_warnings(segments, self._setup)
