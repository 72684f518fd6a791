"""Level normalization. Whisper's features follow the gain, and it mistakes very quiet speech for silence."""

from dataclasses import replace

import numpy as np

from stapes.ops import Floats
from stapes.pipeline.windows import Window
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.energy import levels_db, speech_and_floor_db
from stapes.vad.masks import runs, widen
from stapes.vad.voice import voice_positions

_QUIET_PEAK_DB, _USUAL_PEAK_DB = -35.0, -15.0  # of the loudest frame
# A soft speaker's peaks are this far below the window's speech, and their sounds this far above its noise.
_SOFT_BY_DB, _CLEAR_OF_NOISE_DB = 15.0, 12.0
_LEFT_BELOW_DB = 6.0
_RAMP, _LEAST_SOUND = 10, 25  # positions


def at_speaking_level(samples: Floats, levels: Floats | None = None) -> Floats:
    """Raise very quiet audio to an ordinary level, and return any other as it is."""
    loudest_db = float((levels_db(samples, SAMPLES_PER_POSITION) if levels is None else levels).max())
    return samples if loudest_db > _QUIET_PEAK_DB else samples * 10 ** ((_USUAL_PEAK_DB - loudest_db) / 20)


def with_soft_speech_raised(window: Window) -> Window:
    """Raise each stretch of talk that is far softer than the rest, as automatic gain control does."""
    levels, gains_db = window.levels, np.zeros(window.positions, np.float32)
    speech_db, floor_db = speech_and_floor_db(levels)
    if speech_db - _SOFT_BY_DB < floor_db + _CLEAR_OF_NOISE_DB:
        return window
    for begin, end in runs(~widen(levels > speech_db - _SOFT_BY_DB, 2 * _RAMP)).tolist():
        sounds = levels[begin:end][levels[begin:end] > floor_db + _CLEAR_OF_NOISE_DB]
        if len(sounds) >= _LEAST_SOUND and voice_positions(window.part(begin, end).samples).any():
            soft_db = np.sort(sounds)[len(sounds) * 9 // 10]
            gains_db[max(0, begin - _RAMP // 2) : end + _RAMP // 2] = speech_db - _LEFT_BELOW_DB - soft_db
    if not gains_db.any():
        return window
    ramped = np.convolve(np.pad(gains_db, _RAMP // 2, "edge"), np.full(_RAMP + 1, 1 / (_RAMP + 1)), "valid")
    at = np.arange(len(window.samples)) / SAMPLES_PER_POSITION
    gains = np.interp(at, np.arange(window.positions) + 0.5, 10 ** (ramped / 20))
    return replace(window, samples=(window.samples * gains).astype(np.float32))
