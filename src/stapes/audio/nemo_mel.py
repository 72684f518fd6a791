"""NeMo's log-mel spectrogram, which Parakeet takes: pre-emphasized, and normalized band by band."""

from collections.abc import Callable
from functools import cache

import numpy as np

from stapes.audio.mel import mel_filters
from stapes.ops import Floats
from stapes.ops.spectra import FilterBank, band_powers
from stapes.units import FRAME_WIDTH, SAMPLES_PER_FRAME

N_FFT = 512
PREEMPHASIS = 0.97
MIN_SAMPLES = 2 * SAMPLES_PER_FRAME
"""With fewer frames, a band has no deviation."""
_POWER_GUARD, _DEVIATION_GUARD = 2.0**-24, 1e-5


@cache
def _bank(n_mels: int) -> FilterBank:
    hann = np.pad(np.hanning(FRAME_WIDTH), (N_FFT - FRAME_WIDTH) // 2).astype(np.float32)
    return FilterBank(hann, SAMPLES_PER_FRAME, mel_filters(n_mels, N_FFT))


def normalized_log_mel(
    samples: Floats, n_mels: int, measure: Callable[[Floats, FilterBank], Floats] = band_powers
) -> Floats:
    """Return (frames, n_mels), in which each band has mean 0 and deviation 1."""
    edge = N_FFT // 2
    signal = np.zeros(len(samples) + 2 * edge, np.float32)
    signal[edge:-edge] = samples
    signal[edge + 1 : -edge] -= np.float32(PREEMPHASIS) * samples[:-1]
    mel = measure(signal[:-SAMPLES_PER_FRAME], _bank(n_mels))

    mel += _POWER_GUARD
    np.log(mel, out=mel)
    # In float32 the mean of a silent band would be a little off, and the division would make much of that.
    mel -= mel.mean(axis=0, dtype=np.float64).astype(np.float32)
    mel /= np.sqrt(np.square(mel).sum(axis=0) / (len(mel) - 1)) + _DEVIATION_GUARD
    return mel
