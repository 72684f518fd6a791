"""Loop recovery. Whisper cannot count: in a shorter window a loop goes away, and real repetition stays."""

import re
import zlib
from itertools import groupby

from stapes.pipeline.windows import Window, quietest
from stapes.units import SAMPLES_PER_POSITION

TRUSTED_REPEATS = 4
"""The longest run of one word that the model counts rightly."""

_SHORTEST_DIVISIBLE_S = 3.0


def compression_ratio(text: bytes) -> float:
    """Return openai-whisper's measure of repetition."""
    stripped = text.strip()
    return len(stripped) / len(zlib.compress(stripped))


def longest_run(text: str) -> int:
    """Return the most times that one word comes in a row."""
    return max((len(list(run)) for _, run in groupby(re.findall(r"\w+", text.lower()))), default=0)


def halves(window: Window) -> tuple[Window, ...]:
    """Divide a window at its best pause that is not near an end. Without one, the result is empty."""
    if window.duration_s < _SHORTEST_DIVISIBLE_S:
        return ()
    cut = quietest(window.samples, len(window.samples) // 4, len(window.samples) * 3 // 4)
    middle = cut // SAMPLES_PER_POSITION
    return () if window.loud[middle - 1 : middle + 2].all() else window.split(cut)
