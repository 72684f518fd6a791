"""A slot of the engine, and the sound that it holds."""

from collections.abc import Callable, Sequence

from stapes.engines import Alignment, Engine
from stapes.options import Options
from stapes.pipeline.windows import Window
from stapes.vad.energy import at_speaking_level


class EncoderSlot:
    def __init__(
        self, engine: Engine, slot: int, options: Options, between_layers: Callable[[], None]
    ) -> None:
        self._engine, self._slot, self._options = engine, slot, options
        self._between_layers = between_layers
        self._window: Window | None = None
        self.thinned = False

    def hear(self, window: Window, *, whole: bool = False) -> None:
        """Encode a window, unless that was the last. `whole` asks for all of its padding."""
        if window is self._window and not (whole and self.thinned):
            return
        samples = window.samples if self._options.vad == "off" else at_speaking_level(window.samples)
        self.thinned = self._engine.encode(
            self._slot, samples, thin=not (whole or self._options.exact), between_layers=self._between_layers
        )
        self._window = window

    def languages(self, window: Window) -> dict[str, float]:
        self.hear(window)
        return self._engine.languages(self._slot)

    def align(self, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        return self._engine.align(self._slot, prompt, text, positions)
