"""What the mean spectrum says of a voice's channel: its microphone, its place in the room and its line.

The embedding network never hears it, as a chunk's mean is taken from its filter bank. Yet within one
recording it tells people apart, most of all on a telephone, where their voices are most alike.
"""

import numpy as np

from stapes.diarization.clusters import sum_by_label
from stapes.diarization.evidence import Evidence
from stapes.diarization.fbank import N_MELS
from stapes.ops import Floats

N_CEPSTRA = 32

_PRIOR_CELLS = 30  # the weight of the diagonal in the covariance
_LEAST_VARIANCE = 1e-3
_TELEPHONE_BINS, _HIGHER_BINS = slice(12, 55), slice(64, 77)  # 0.4 to 3.2 kHz, and 4.5 to 7 kHz
_WIDE_DB, _NARROW_DB = 15, 25  # by how much the higher bins are softer


def whitened_cepstra(evidence: Evidence) -> Floats:
    """Return each cell's mean cepstrum, scaled so that words alone move that of t seconds by 1 / sqrt(t).

    How much they do is measured within the recording's chunks (within-class covariance normalisation).
    """
    cosines = np.cos(np.outer(np.arange(N_MELS) + 0.5, np.arange(N_CEPSTRA)) * np.pi / N_MELS)
    cepstra = evidence.spectra @ (cosines * np.sqrt(2 / N_MELS)).astype(np.float32)
    chunk_of = evidence.chunk_of.astype(np.intp)
    means = sum_by_label(cepstra, chunk_of) / np.bincount(chunk_of)[:, None]
    residuals = (cepstra - means[chunk_of]) * np.sqrt(evidence.durations_s)[:, None]
    scatter, freedom = residuals.T @ residuals, max(1, len(cepstra) - len(means))
    prior = np.diag(np.diag(scatter) / freedom + _LEAST_VARIANCE)
    variances, axes = np.linalg.eigh((scatter + _PRIOR_CELLS * prior) / (freedom + _PRIOR_CELLS))
    whitening = (axes / np.sqrt(N_CEPSTRA * variances)).astype(np.float32)
    return np.asarray((cepstra - cepstra.mean(axis=0)) @ whitening)


def narrowness(spectra: Floats) -> Floats:
    """Return 1 for each mean log spectrum that ends where a telephone's does, and 0 for one that goes on."""
    drop_db = (
        10 / np.log(10) * (spectra[:, _TELEPHONE_BINS].mean(axis=1) - spectra[:, _HIGHER_BINS].mean(axis=1))
    )
    return np.asarray(np.interp(drop_db, (_WIDE_DB, _NARROW_DB), (0, 1)), np.float32)
