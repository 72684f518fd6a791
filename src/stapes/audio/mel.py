"""Whisper's log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes.dims import FRAME_WIDTH, SAMPLE_RATE, SAMPLES_PER_FRAME

POWER_FLOOR = 1e-10
DYNAMIC_RANGE = 8.0  # in powers of ten
_FRAMES_AT_ONCE = 256  # their spectra fit the second-level cache


@cache
def mel_filters(n_mels: int) -> NDArray[np.float32]:
    """(n_mels, 201): triangles of equal area on Slaney's scale, linear to 1 kHz and logarithmic above."""
    knee, log_step = 15.0, np.log(6.4) / 27
    mels = np.linspace(0, knee + np.log(SAMPLE_RATE / 2 / 1000) / log_step, n_mels + 2)
    edges = np.where(mels < knee, mels * 1000 / knee, 1000 * np.exp((mels - knee) * log_step))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, SAMPLE_RATE / 2, FRAME_WIDTH // 2 + 1)
    triangles = np.maximum(0, np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)))
    return np.asarray(triangles * 2 / (high - low), np.float32)


@cache
def _bands(n_mels: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The bins under each filter and their weights, both (n_mels, widest filter)."""
    filters = mel_filters(n_mels)
    width = int(np.count_nonzero(filters, axis=1).max())
    bins = np.minimum((filters > 0).argmax(axis=1), filters.shape[1] - width)[:, None] + np.arange(width)
    return bins, np.take_along_axis(filters, bins, axis=1)


def log_mel(samples: NDArray[np.float32], n_mels: int, frames: int) -> NDArray[np.float32]:
    """(frames, n_mels) of the samples, padded with silence to that many frames."""
    signal = np.zeros(frames * SAMPLES_PER_FRAME, np.float32)
    signal[: len(samples)] = samples
    signal = np.pad(signal, FRAME_WIDTH // 2, mode="reflect")
    framed = np.lib.stride_tricks.sliding_window_view(signal, FRAME_WIDTH)[::SAMPLES_PER_FRAME][:frames]
    hann = np.hanning(FRAME_WIDTH + 1)[:-1].astype(np.float32)

    bins, weights = _bands(n_mels)
    mel = np.empty((frames, n_mels), np.float32)
    for first in range(0, frames, _FRAMES_AT_ONCE):
        spectrum = np.fft.rfft(framed[first : first + _FRAMES_AT_ONCE] * hann)
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        # Not a matrix product, which would wake NumPy's BLAS threads to fight ours.
        mel[first : first + _FRAMES_AT_ONCE] = np.einsum("mbf,mb->mf", power.T.copy()[bins], weights).T

    np.log10(np.maximum(mel, POWER_FLOOR, out=mel), out=mel)
    np.maximum(mel, mel.max() - DYNAMIC_RANGE, out=mel)
    mel += 4
    mel /= 4
    return mel
