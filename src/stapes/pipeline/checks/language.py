"""Language re-detection: the model is asked again without a ring tone or music, and in every window."""

from collections.abc import Mapping

import numpy as np

from stapes.pipeline.windows import Piece, Window
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.voice import voice_positions

_UNDISTRACTED = 0.95  # the probability at which the first answer stands
_LEAST_VOICE, _LEAST_DISTRACTION = 25, 100  # positions

LEAST_CHANGE = 150
"""The positions of speech that another language must last for."""
_SURE_OF_A_WINDOW, _SURE_OF_A_PART, _ODDS_TO_CHANGE = 0.5, 0.8, 20.0
# The model takes these for each other, however long it listens.
_KIN = (
    {"hi", "ur"},
    {"id", "ms"},
    {"nn", "no"},
    {"bs", "hr", "sr"},
    {"yue", "zh"},
    {"cs", "sk"},
    {"gl", "es"},
)
# A fifth of a window in another language takes only a few percent from the first.
_LEAST_DOUBT, _RISE_IN_DOUBT = 0.03, 2.5


def window_to_redetect(window: Window, probs: Mapping[str, float]) -> Window | None:
    """Return the window's voiced parts, if the model was unsure and the window holds much else."""
    if max(probs.values()) >= _UNDISTRACTED:
        return None
    voiced = voice_positions(window.samples)
    if voiced.sum() < _LEAST_VOICE or (~voiced).sum() < _LEAST_DISTRACTION:
        return None
    kept = np.repeat(voiced, SAMPLES_PER_POSITION)[: len(window.samples)]
    return Window(window.samples[kept], (Piece(0, 0),))


def is_another_language(
    window: Window, probs: Mapping[str, float], heard: str, *, part: bool = False
) -> bool:
    """Return whether the likeliest language is surely not `heard`. A `part` of a window needs more proof."""
    likeliest = max(probs, key=probs.__getitem__)
    if likeliest == heard or any({likeliest, heard} <= kin for kin in _KIN):
        return False
    if probs[likeliest] < max(_SURE_OF_A_PART if part else _SURE_OF_A_WINDOW, _ODDS_TO_CHANGE * probs[heard]):
        return False
    return bool(voice_positions(window.samples).sum() >= LEAST_CHANGE)


def may_be_mixed(window: Window, doubt: float, doubt_before: float) -> bool:
    """Return whether a window may hold two languages, by the doubt about it and about the last one."""
    return window.positions >= 3 * LEAST_CHANGE and doubt >= max(_LEAST_DOUBT, _RISE_IN_DOUBT * doubt_before)
