"""The part of the hallucination filter that drops words which follow a window's last sound."""

from collections.abc import Sequence

import numpy as np

from stapes.pipeline.windows import Window
from stapes.units import SECONDS_PER_POSITION

_SLACK_S = 0.4
_ROUNDING_S = 1.0  # Whisper often rounds its last time up to a whole second
_MOST_SOUND = 2  # positions for each token, of which real speech takes ten or so


def may_be_invented(start_s: float, end_s: float, window: Window) -> bool:
    """Return whether the model's own times put its last phrase after the sound, which calls for aligning."""
    sound_left_s = window.loud[round(start_s / SECONDS_PER_POSITION) :].sum() * SECONDS_PER_POSITION
    return bool(sound_left_s <= _SLACK_S) or end_s > window.duration_s + _ROUNDING_S


def count_spoken(tokens: Sequence[bytes], spans: Sequence[tuple[int, int]], window: Window) -> int:
    """Return how many tokens come before the last words that have no sound to lie on."""
    sound_after = np.append(window.audible[::-1].cumsum()[::-1], 0)
    starts = [at for at, token in enumerate(tokens) if _starts_a_word(token)]
    left = [int(sound_after[min(spans[_first_letters(tokens, at)][0], window.positions)]) for at in starts]
    # A lone last word is often squeezed by the path's corner, so it takes two.
    for at, sound, next_sound in zip(starts, left, left[1:], strict=False):
        if at and sound - next_sound <= _MOST_SOUND and sound <= _MOST_SOUND * (len(tokens) - at):
            return at
    return len(tokens)


def _first_letters(tokens: Sequence[bytes], at: int) -> int:
    """Pass over a word's opening mark, such as "¿", to which the alignment gives whatever sound is left."""
    is_mark = not any(one.isalnum() or one == "\ufffd" for one in tokens[at].decode(errors="replace"))
    return min(at + is_mark, len(tokens) - 1)


def _starts_a_word(token: bytes) -> bool:
    """A space, or the first byte of a character that needs three, as those of scripts without spaces do."""
    return token[:1] == b" " or token[:1] >= b"\xe0"
