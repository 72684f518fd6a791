"""One speaker's samples on their way to windows, each of which holds a single spell of talk."""

from stapes.ops import Floats
from stapes.pipeline.sources import RequestContext, Segmenter
from stapes.pipeline.windows import Window
from stapes.units import SAMPLE_RATE
from stapes.vad import Stretch

# Others speak in the gaps, and a word that is timed on the wrong side of one would come in the wrong turn.
_LONGEST_SEAM = SAMPLE_RATE // 2
# No detector holds back as much as this before it gives its verdict.
_UNJUDGED = 50 * SAMPLE_RATE


class SpeakerSegmenter(Segmenter):
    def __init__(self, name: str, order: RequestContext) -> None:
        super().__init__(order)
        self.name = name
        self.spoken_s: float | None = None
        """How long their segments last so far; None before the first."""
        self._held_from: int | None = None
        self._held_to = 0

    @property
    def settled(self) -> int:
        """No window that is still to come begins before this sample."""
        judged = self._next_sample - _UNJUDGED
        return judged if self._held_from is None else min(judged, self._held_from)

    def feed(self, block: Floats) -> list[Window]:
        windows = super().feed(block)
        return windows + self._end_spell(self._next_sample - _UNJUDGED)

    def _cut(self, stretches: list[Stretch]) -> list[Window]:
        windows = []
        for stretch in stretches:
            windows += self._end_spell(stretch.first_sample)
            full = super()._cut([stretch])
            if full:
                self._held_from = round(full[-1].clock(full[-1].duration_s) * SAMPLE_RATE)
            elif self._held_from is None:
                self._held_from = stretch.first_sample
            self._held_to = stretch.first_sample + len(stretch.samples)
            windows += full
        return windows

    def _end_spell(self, silent_to: int) -> list[Window]:
        if self._held_from is None or silent_to - self._held_to <= _LONGEST_SEAM:
            return []
        self._held_from = None
        return self._flush()
