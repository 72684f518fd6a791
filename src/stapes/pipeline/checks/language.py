"""Language re-detection. A ring tone or music can sway the model, so it is asked again without them."""

from collections.abc import Mapping

import numpy as np

from stapes.pipeline.windows import Piece, Window
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.voice import voice_positions

_UNDISTRACTED = 0.95  # the probability at which the first answer stands
_LEAST_VOICE, _LEAST_DISTRACTION = 25, 100  # positions


def window_to_redetect(window: Window, probs: Mapping[str, float]) -> Window | None:
    """Return the window's voiced parts, if the model was unsure and the window holds much else."""
    if max(probs.values()) >= _UNDISTRACTED:
        return None
    voiced = voice_positions(window.samples)
    if voiced.sum() < _LEAST_VOICE or (~voiced).sum() < _LEAST_DISTRACTION:
        return None
    kept = np.repeat(voiced, SAMPLES_PER_POSITION)[: len(window.samples)]
    return Window(window.samples[kept], (Piece(0, 0),))
