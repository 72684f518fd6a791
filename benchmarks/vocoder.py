"""A source-filter vocoder, which gives the hallucination filter's data new voices."""

import numpy as np
from corpora import SAMPLE_RATE
from numpy.random import Generator

from stapes.ops import Floats

SIZE, HOP = 512, 128
FRAME_RATE = SAMPLE_RATE // HOP
HERTZ = np.fft.rfftfreq(SIZE, 1 / SAMPLE_RATE)
_WINDOW = np.hanning(SIZE)
_ENVELOPE_QUEFRENCY = 30


def analyse(samples: Floats) -> tuple[Floats, Floats]:
    """Return each frame's spectrum, and its spectral envelope."""
    spectra = _stft(samples)
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + 1e-6))
    cepstra[:, _ENVELOPE_QUEFRENCY : 1 - _ENVELOPE_QUEFRENCY] = 0
    return spectra, np.exp(np.fft.rfft(cepstra).real)


def synthesize(envelopes: Floats, pitch: Floats, breath: Floats | float, random: Generator) -> Floats:
    """Filter pulses and noise. For each frame, `pitch` is in hertz and `breath` is the share of noise."""
    count = (len(envelopes) - 1) * HOP
    hertz = np.interp(np.arange(count) / HOP, np.arange(len(pitch)), pitch)
    cycles = hertz.cumsum() / SAMPLE_RATE
    times = np.interp(np.arange(1, cycles[-1]), cycles, np.arange(count))
    at, late = times.astype(int), times % 1
    pulses = np.bincount(at, 1 - late, count + 1) + np.bincount(at + 1, late, count + 1)
    pulses = pulses[:count] * np.sqrt(SAMPLE_RATE / hertz) - np.sqrt(hertz / SAMPLE_RATE)
    share = np.interp(np.arange(count) / HOP, np.arange(len(pitch)), np.broadcast_to(breath, len(pitch)))
    source = np.sqrt(1 - share) * pulses + np.sqrt(share) * random.standard_normal(count)
    return overlap_add(_stft(source) * envelopes)


def overlap_add(spectra: Floats) -> Floats:
    frames = np.fft.irfft(spectra) * _WINDOW
    places = HOP * np.arange(len(frames))[:, None] + np.arange(SIZE)
    return np.bincount(places.ravel(), frames.ravel())[SIZE // 2 : -SIZE // 2].astype(np.float32)


def wander(count: int, step: float, random: Generator) -> Floats:
    """Return a curve through values of unit variance that lie `step` apart."""
    values = random.normal(size=int(count / step) + 2)
    return np.interp(np.arange(count) / step, np.arange(len(values)), values)


def _stft(samples: Floats) -> Floats:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, SIZE // 2), SIZE)[::HOP]
    return np.fft.rfft(frames * _WINDOW)
