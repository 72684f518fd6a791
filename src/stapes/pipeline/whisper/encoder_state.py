"""Which audio the engine holds for a task, so that none is encoded twice."""

from collections.abc import Sequence

from stapes.engines import Alignment, AlignRequest, EncodeRequest, Encoding, LanguageRequest
from stapes.pipeline.checks.level import at_speaking_level
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window


class EncoderState:
    def __init__(self, setup: WhisperSetup) -> None:
        self._setup = setup
        self._window: Window | None = None
        self.thinned = False
        """Whether the padding of that audio was thinned."""

    def encode(self, window: Window, *, whole: bool = False) -> Steps[None]:
        """Encode a window, unless the engine holds it already. `whole` asks for all of its padding."""
        if window is self._window and not (whole and self.thinned):
            return
        samples = window.samples
        if self._setup.checks.level:
            samples = at_speaking_level(samples, window.levels)
        encoding: Encoding = yield EncodeRequest(samples, thin=not (whole or self._setup.options.exact))
        self._window, self.thinned = window, encoding.thinned

    def language_probs(self, window: Window) -> Steps[dict[str, float]]:
        yield from self.encode(window)
        probs: dict[str, float] = yield LanguageRequest()
        return probs

    def align(self, language: str, text: Sequence[int], positions: int) -> Steps[Alignment]:
        """Time a text within the first `positions` of the audio that the engine holds."""
        prompt = [*self._setup.task_tokens(language), self._setup.spec.tokenizer.no_timestamps]
        alignment: Alignment = yield AlignRequest(prompt, text, positions)
        return alignment
