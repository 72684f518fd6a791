"""Whisper's log-mel spectrogram."""

from collections.abc import Callable
from functools import cache

import numpy as np

from stapes.ops import Floats
from stapes.ops.spectra import FilterBank, band_powers
from stapes.units import FRAME_WIDTH, SAMPLE_RATE, SAMPLES_PER_FRAME

POWER_FLOOR = 1e-10
DYNAMIC_RANGE = 8.0  # in powers of ten


@cache
def mel_filters(n_mels: int, n_fft: int = FRAME_WIDTH) -> Floats:
    """Return the (n_mels, bins) filter bank: triangles of equal area on Slaney's mel scale."""
    knee, log_step = 15.0, np.log(6.4) / 27
    mels = np.linspace(0, knee + np.log(SAMPLE_RATE / 2 / 1000) / log_step, n_mels + 2)
    edges = np.where(mels < knee, mels * 1000 / knee, 1000 * np.exp((mels - knee) * log_step))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, SAMPLE_RATE / 2, n_fft // 2 + 1)
    triangles = np.maximum(0, np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)))
    return np.asarray(triangles * 2 / (high - low), np.float32)


@cache
def _bank(n_mels: int) -> FilterBank:
    hann = np.hanning(FRAME_WIDTH + 1)[:-1].astype(np.float32)
    return FilterBank(hann, SAMPLES_PER_FRAME, mel_filters(n_mels))


def log_mel(
    samples: Floats, n_mels: int, frames: int, measure: Callable[[Floats, FilterBank], Floats] = band_powers
) -> Floats:
    """Return the (frames, n_mels) log-mel spectrogram of the samples, padded with silence to fit."""
    edge = FRAME_WIDTH // 2
    signal = np.zeros(frames * SAMPLES_PER_FRAME + 2 * edge, np.float32)
    signal[edge : edge + len(samples)] = samples
    signal[:edge], signal[-edge:] = signal[2 * edge : edge : -1], signal[-edge - 2 : -2 * edge - 2 : -1]
    mel = measure(signal[:-SAMPLES_PER_FRAME], _bank(n_mels))

    np.log10(np.maximum(mel, POWER_FLOOR, out=mel), out=mel)
    np.maximum(mel, mel.max() - DYNAMIC_RANGE, out=mel)
    mel += 4
    mel /= 4
    return mel
