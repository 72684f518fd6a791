"""A limit on reading speed, and a least gap between cues."""

import math

from stapes.util.notices import notify
from stapes.writers.cues import SubtitleCue
from stapes.writers.escaping import MARKUP_PLACE
from stapes.writers.options import FormatOptions

# To win time, a cue may come this much before its speech, and then hold the next back for as long.
_MOST_SHIFT_MS = 500
_LEAST_TRIMMED_MS = 300  # a gap is taken from the cue before it, down to this


class Pacer:
    """Gives cues new times. It holds back the latest, whose end depends on the next."""

    def __init__(self, options: FormatOptions, tick_ms: int) -> None:
        """`tick_ms` is the precision of the format's times."""
        self._speed, self._longest_ms = options.max_reading_speed, math.floor(1000 * options.max_cue_duration)
        self._tick_ms = tick_ms
        self._gap_ms = self._whole_ticks(round(1000 * options.min_cue_gap))
        self._held: SubtitleCue | None = None
        self._free_ms = 0
        """When the held cue may begin."""
        self._count = self._too_quick = 0

    def add(self, cues: list[SubtitleCue]) -> list[SubtitleCue]:
        paced = []
        for cue in cues:
            if self._held is not None:
                paced.append(self._paced(self._held, cue.start_ms - self._gap_ms, _MOST_SHIFT_MS))
                if cue.start_ms < self._held.end_ms:  # a file's own cues, shown together on purpose
                    paced[-1] = paced[-1]._replace(end_ms=max(paced[-1].end_ms, self._held.end_ms))
                    self._free_ms = max(cue.start_ms, paced[-1].start_ms)
            self._held = cue
        return paced

    def finish(self, duration_ms: int) -> list[SubtitleCue]:
        held, self._held = self._held, None
        paced = [self._paced(held, max(duration_ms, held.end_ms), 0)] if held else []
        if self._too_quick:
            notify(
                f"{self._too_quick} of {self._count} cues have over {self._speed:g} characters a second, "
                "as the speech leaves no time for them; only a shorter text would meet `max_reading_speed`"
            )
        return paced

    def _paced(self, cue: SubtitleCue, room_ends_ms: int, most_delay_ms: int) -> SubtitleCue:
        length = len(cue.text) - cue.text.count(MARKUP_PLACE)
        needed_ms = self._whole_ticks(1000 * length / self._speed) if self._speed else 0
        wanted_ms = min(needed_ms, self._longest_ms)
        start_ms = cue.start_ms
        if wanted_ms:
            start_ms = max(min(start_ms, room_ends_ms - wanted_ms), start_ms - _MOST_SHIFT_MS)
        start_ms = max(start_ms, self._free_ms)
        end_ms = max(
            min(cue.end_ms, room_ends_ms),
            min(start_ms + wanted_ms, room_ends_ms + most_delay_ms * bool(wanted_ms)),
            start_ms + max(1, min(cue.end_ms - cue.start_ms, _LEAST_TRIMMED_MS)),
        )
        self._free_ms = end_ms + self._gap_ms
        self._count += 1
        self._too_quick += end_ms - start_ms < needed_ms
        return cue._replace(start_ms=start_ms, end_ms=end_ms)

    def _whole_ticks(self, ms: float) -> int:
        return math.ceil(ms / self._tick_ms) * self._tick_ms
