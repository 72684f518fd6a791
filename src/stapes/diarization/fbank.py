"""Kaldi's log-mel filter bank, with its defaults but for 80 bins and no dither."""

from functools import cache

import numpy as np

from stapes.ops import Floats
from stapes.ops.sequences import SequenceOps
from stapes.ops.spectra import FilterBank
from stapes.units import SAMPLE_RATE

N_MELS, FRAME_WIDTH, HOP = 80, 400, 160

_FFT_WIDTH, _LOWEST_HZ, _PREEMPHASIS = 512, 20, 0.97


def fbank(ops: SequenceOps, samples: Floats) -> Floats:
    """Return (frames, bins) for the frames that lie wholly within the samples."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME_WIDTH)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    # The window is zero at a frame's first sample.
    padded = np.zeros((len(frames), _FFT_WIDTH), np.float32)
    padded[:, 1:FRAME_WIDTH] = frames[:, 1:] - _PREEMPHASIS * frames[:, :-1]
    return np.log(np.maximum(ops.band_powers(padded.reshape(-1), _bank()), np.finfo(np.float32).eps))


@cache
def _bank() -> FilterBank:
    povey = np.pad(np.hanning(FRAME_WIDTH) ** 0.85, (0, _FFT_WIDTH - FRAME_WIDTH))
    mels = np.log1p(np.linspace(0, SAMPLE_RATE / 2, _FFT_WIDTH // 2 + 1) / 700)
    edges, step = np.linspace(np.log1p(_LOWEST_HZ / 700), mels[-1], N_MELS + 2, retstep=True)
    triangles = np.maximum(0, 1 - np.abs(mels - edges[1:-1, None]) / step)
    return FilterBank(povey.astype(np.float32), _FFT_WIDTH, triangles.astype(np.float32))
