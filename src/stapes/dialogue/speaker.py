"""One speaker's samples on their way to windows, each of which holds no more than one turn."""

from stapes.ops import Floats
from stapes.pipeline.checks.seams import SeamRepair
from stapes.pipeline.context import RequestContext
from stapes.pipeline.sources import Segmenter
from stapes.pipeline.windows import Window
from stapes.units import SAMPLE_RATE
from stapes.vad import Stretch

# Others speak in the gaps, and a word that is timed on the wrong side of one would come in the wrong turn.
_LONGEST_SEAM = SAMPLE_RATE // 2


class SpeakerSegmenter(Segmenter):
    def __init__(self, name: str, context: RequestContext) -> None:
        super().__init__(context)
        self.name, self.decoder = name, context.recognizer.new_decoder()
        self.seams = SeamRepair(context.recognizer.vocabulary, keep_words=True)
        self.spoken_s: float | None = None
        """How long their segments last so far; None before the first."""
        self._held_from: int | None = None
        self._held_to = 0

    @property
    def settled(self) -> int:
        """No window that is still to come begins before this sample."""
        return self._decided if self._held_from is None else min(self._decided, self._held_from)

    @property
    def _decided(self) -> int:
        """The detector has given all the speech before this sample."""
        return self._next_sample - (self._detector.max_held_samples if self._detector else 0)

    def feed(self, block: Floats) -> list[Window]:
        windows = super().feed(block)
        return windows + self._end_turn(self._decided)

    def _cut(self, stretches: list[Stretch]) -> list[Window]:
        windows = []
        for stretch in stretches:
            windows += self._end_turn(stretch.first_sample)
            full = super()._cut([stretch])
            if full:
                self._held_from = round(full[-1].clock(full[-1].duration_s) * SAMPLE_RATE)
            elif self._held_from is None:
                self._held_from = stretch.first_sample
            self._held_to = stretch.first_sample + len(stretch.samples)
            windows += full
        return windows

    def _end_turn(self, silent_to: int) -> list[Window]:
        if self._held_from is None or silent_to - self._held_to <= _LONGEST_SEAM:
            return []
        self._held_from = None
        return self._flush()
