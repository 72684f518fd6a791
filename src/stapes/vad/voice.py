"""Acoustic cues that tell a talking voice from other loud sound."""

from typing import NamedTuple

import numpy as np

from stapes.ops import Floats
from stapes.vad.masks import Mask, bridge, widen

_FRAME, _HOP, _FFT = 640, 320, 1024  # 40 ms every 20 ms, in bins of 15.6 Hz
_SPEECH_BINS, _PITCH_BINS = (
    slice(4, 230),
    slice(4, 128),
)  # to 3.6 kHz, so that telephones count alike; to 2 kHz
_BAND_EDGES = np.geomspace(12, 225, 13).astype(int)
_SHORTEST_PERIOD, _SHORTEST_SPOKEN_PERIOD, _LONGEST_PERIOD = 16, 42, 230  # 1000, 380 and 70 Hz
_LEAST_PERIODICITY = 0.3
_LOUD_RANGE_DB = 20
_PHONEME_FRAMES = 5
_TALK_FRAMES, _LEAST_GLIDING_FRAMES = 50, 8


class VoiceCues(NamedTuple):
    """Measures of pitch and spectrum, taken over the loud part of a sound."""

    gliding: float
    """The share with a pitch in the speaking range that slides, where an instrument's holds or jumps."""
    movement: float
    """How far the spectrum's shape changes in the time of one phoneme, in powers of ten."""
    shrill: float
    """The share with a pitch above the speaking range, as in a cry or a crow."""


class _FrameFeatures(NamedTuple):
    power: Floats
    loud: Mask
    gliding: Mask
    shrill: Mask


def _analyse(samples: Floats, loud_range_db: float) -> _FrameFeatures:
    padded = np.pad(samples, (0, max(0, _FRAME + (_PHONEME_FRAMES + 1) * _HOP - len(samples))))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[::_HOP]
    shaped = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(_FRAME).astype(np.float32)
    power = np.asarray(np.square(np.abs(np.fft.rfft(shaped, _FFT))) + 1e-12, np.float32)
    levels = 10 * np.log10(power[:, _SPEECH_BINS].sum(axis=1))
    loud = levels > np.sort(levels)[len(levels) * 19 // 20] - loud_range_db

    # From magnitudes and not powers, so that one strong harmonic does not pass for a pitch.
    harmonics = np.zeros_like(power)
    harmonics[:, _PITCH_BINS] = np.sqrt(power[:, _PITCH_BINS])
    correlation = np.fft.irfft(harmonics)
    candidates = correlation[:, _SHORTEST_PERIOD:_LONGEST_PERIOD]
    period = candidates.argmax(axis=1) + _SHORTEST_PERIOD
    pitched = loud & (candidates.max(axis=1) > _LEAST_PERIODICITY * correlation[:, 0])
    spoken = pitched & (period >= _SHORTEST_SPOKEN_PERIOD)
    slide = np.abs(np.diff(np.log(period)))
    gliding = spoken[1:] & spoken[:-1] & (slide > 0.004) & (slide < 0.08)
    return _FrameFeatures(power, loud, gliding, pitched & ~spoken)


def voice_positions(samples: Floats) -> Mask:
    """Return for each of the encoder's positions whether the sound around it may be speech."""
    # A voice may be far quieter than the music before it.
    gliding = _analyse(samples, 2 * _LOUD_RANGE_DB).gliding
    positions = -(-len(samples) // _HOP)
    padded = np.pad(gliding, (_TALK_FRAMES // 2 + 1, _TALK_FRAMES))
    dense = np.convolve(padded, np.ones(_TALK_FRAMES), "valid")[:positions] >= _LEAST_GLIDING_FRAMES
    return widen(bridge(dense, _TALK_FRAMES), _TALK_FRAMES // 2)


def voice_cues(samples: Floats) -> VoiceCues:
    power, loud, gliding, shrill = _analyse(samples, _LOUD_RANGE_DB)
    bands = np.log10(np.add.reduceat(power[:, : _BAND_EDGES[-1] + 1], _BAND_EDGES[:-1], axis=1))
    bands = np.maximum(bands, bands.max() - 5)
    shapes = np.pad(bands - bands.mean(axis=1, keepdims=True), ((1, 1), (0, 0)))
    shapes = (shapes[:-2] + shapes[1:-1] + shapes[2:]) / 3
    changes = np.sqrt(np.square(shapes[_PHONEME_FRAMES:] - shapes[:-_PHONEME_FRAMES]).mean(axis=1))
    changes = changes[loud[_PHONEME_FRAMES:] & loud[:-_PHONEME_FRAMES]]
    return VoiceCues(
        gliding=float(gliding.sum() / loud.sum()),
        movement=float(changes.mean()) if len(changes) else 0.0,
        shrill=float(shrill.sum() / loud.sum()),
    )
