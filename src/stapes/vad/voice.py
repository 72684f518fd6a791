"""Acoustic cues that tell a talking voice from other loud sound."""

from functools import cache
from typing import NamedTuple

import numpy as np

from stapes.ops import Floats, Indices
from stapes.vad.masks import Mask, bridge, widen

_FRAME, _HOP, _FFT = 640, 320, 1024  # 40 ms every 20 ms, in bins of 15.6 Hz
_HANN = np.hanning(_FRAME)
_LEAST_FRAMES = 7
_BLOCK = 9  # frames: so few that they stay in the cache, and BLAS wakes no threads
_SPEECH_BINS = slice(4, 230)  # to 3.6 kHz, so that telephones count alike
_PITCH_BINS = slice(4, 128)  # to 2 kHz
_BAND_EDGES = np.linspace(np.sqrt(6), np.sqrt(230), 21) ** 2
_SHORTEST_PERIOD, _SHORTEST_SPOKEN_PERIOD, _LONGEST_PERIOD = 16, 42, 230  # 1000, 380 and 70 Hz
_LEAST_PERIODICITY = 0.3
_LOUD_RANGE_DB = 40  # a voice may be far quieter than the music before it
_TALK_FRAMES, _LEAST_GLIDING_FRAMES = 50, 8
_AUDIBLE_DECADES = 5.5  # of power, below the loudest frame nearby


class _Frames(NamedTuple):
    power: Floats
    period: Indices
    """The pitch's, in samples."""
    periodicity: Floats
    """From 0 for noise towards 1 for a clear pitch."""


def _analyse(samples: Floats) -> _Frames:
    missing = _FRAME + (_LEAST_FRAMES - 1) * _HOP - len(samples)
    padded = np.pad(samples, (0, missing)) if missing > 0 else samples
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[::_HOP]
    power = np.empty((len(frames), _SPEECH_BINS.stop), np.float32)
    correlation = np.empty((len(frames), _LONGEST_PERIOD - _SHORTEST_PERIOD), np.float32)
    # In float64, where NumPy's transforms take a quarter of the time.
    shaped = np.zeros((_BLOCK, _FFT))
    for begin in range(0, len(frames), _BLOCK):
        block, rows = frames[begin : begin + _BLOCK], slice(begin, begin + _BLOCK)
        np.multiply(block - block.mean(axis=1, keepdims=True), _HANN, out=shaped[: len(block), :_FRAME])
        spectra = np.fft.rfft(shaped[: len(block)])[:, : _SPEECH_BINS.stop]
        power[rows] = np.square(spectra.real) + np.square(spectra.imag) + 1e-12
        # From magnitudes and not powers, so that one strong harmonic does not pass for a pitch.
        magnitudes = np.sqrt(power[rows, _PITCH_BINS])
        np.matmul(magnitudes / magnitudes.sum(axis=1, keepdims=True), _cosines(), out=correlation[rows])
    period = (correlation.argmax(axis=1) + _SHORTEST_PERIOD).astype(np.int32)
    return _Frames(power, period, correlation.max(axis=1))


@cache
def _cosines() -> Floats:
    """Return the inverse transform from the bins that show a pitch to the periods that one may have."""
    bins, periods = np.arange(_FFT)[_PITCH_BINS], np.arange(_SHORTEST_PERIOD, _LONGEST_PERIOD)
    return np.asarray(np.cos(np.outer(bins, periods).astype(np.float32) * (2 * np.pi / _FFT)), np.float32)


def voice_positions(samples: Floats) -> Mask:
    """Return for each of the encoder's positions whether the sound around it may be speech."""
    power, period, periodicity = _analyse(samples)
    levels = 10 * np.log10(power[:, _SPEECH_BINS].sum(axis=1))
    loud = levels > np.sort(levels)[len(levels) * 19 // 20] - _LOUD_RANGE_DB
    spoken = loud & (periodicity > _LEAST_PERIODICITY) & (period >= _SHORTEST_SPOKEN_PERIOD)
    # A speaker's pitch slides, where an instrument's holds or jumps.
    slide = np.abs(np.diff(np.log(period)))
    gliding = spoken[1:] & spoken[:-1] & (slide > 0.004) & (slide < 0.08)
    positions = -(-len(samples) // _HOP)
    padded = np.pad(gliding, (_TALK_FRAMES // 2 + 1, _TALK_FRAMES))
    dense = np.convolve(padded, np.ones(_TALK_FRAMES), "valid")[:positions] >= _LEAST_GLIDING_FRAMES
    return widen(bridge(dense, _TALK_FRAMES), _TALK_FRAMES // 2)


def voice_features(samples: Floats) -> Floats:
    """Return (frames, 34): the spectrum's shape in 20 bands, how far each pair of bands is from its mean, the
    level, and the pitch's clarity, height and slide. None depends on the gain."""
    power, period, periodicity = _analyse(samples)
    bands = np.add.reduceat(power, _BAND_EDGES[:-1].round().astype(int), axis=1)
    nearby = np.lib.stride_tricks.sliding_window_view(
        np.pad(bands.sum(axis=1), _TALK_FRAMES // 2), _TALK_FRAMES + 1
    )
    relative = bands / nearby.max(axis=1, keepdims=True) + 10**-_AUDIBLE_DECADES
    decades, pitch = np.log10(relative), np.log(100 / period)
    slide = np.diff(pitch, prepend=pitch[0])
    pairs = decades[:, ::2] + decades[:, 1::2]
    columns = (
        decades - decades.mean(axis=1, keepdims=True),
        np.arcsinh(pairs - pairs.mean(axis=0)),  # shows a faint voice in steady noise
        np.log10(relative.sum(axis=1)) + 1,
        4 * periodicity - 1,
        2 * pitch * periodicity,
        np.where(np.abs(slide) < 0.12, np.tanh(40 * slide), 0) * 2 * periodicity,
    )
    return np.column_stack(columns).astype(np.float32)
