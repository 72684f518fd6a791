"""Says which speakers talk in each frame, by the votes of the windows and of the cell that holds it."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from stapes.diarization.clusters import reliability, unit
from stapes.diarization.evidence import Evidence
from stapes.diarization.segmentation import STRIDE_FRAMES, WEIGHTS
from stapes.ops import Floats, Indices

NOBODY = -1
CELL_VOTE = 6.0
"""The say of a cell of a long chunk, where the windows together have 1."""
OVERLAP_VOTE = 2.0
"""That of a cell of two voices, which each speaker gets by their share in it."""
CONCENTRATION = 36.0
"""How fast the odds of a speaker grow with a cell's cosine, as in a von Mises-Fisher distribution."""
SWITCH = 0.2
"""The probability that a cell's speaker is drawn afresh, and is not that of the cell before it."""
RIDGE = 0.05
"""Steadies the regression that finds each speaker's share in a cell of two voices."""


def assign_frames(evidence: Evidence, centroids: Floats) -> Indices:
    """Return (frames, 2): the indices of each frame's speakers, the likelier first, and otherwise NOBODY."""
    # The last row, of zeros, is for the frames that no cell holds.
    scores, cell_votes = (np.pad(one, ((0, 1), (0, 0))) for one in _judge_cells(evidence, unit(centroids)))
    labels = np.full((len(evidence.counts), 2), NOBODY, np.int32)
    votes, weights = np.zeros((len(WEIGHTS), len(centroids))), np.zeros(len(WEIGHTS))
    for window, first in enumerate(range(0, len(labels), STRIDE_FRAMES)):
        if window < len(evidence.activities):
            activity = evidence.activities[window][: len(labels) - first] / 255
            n_frames, cells = len(activity), evidence.cell_of[first : first + len(activity)]
            for local, speaker in enumerate(_identify(activity.T @ scores[cells])):
                votes[:n_frames, speaker] += WEIGHTS[:n_frames] * activity[:, local]
            weights += WEIGHTS
        own = slice(first, first + STRIDE_FRAMES)
        counts = evidence.counts[own, None]
        total = votes[: len(counts)] / weights[: len(counts), None] + cell_votes[evidence.cell_of[own]]
        ranked = np.argsort(-total, axis=1, kind="stable")[:, :2]
        labels[own, : ranked.shape[1]] = np.where(np.arange(ranked.shape[1]) < counts, ranked, NOBODY)
        votes = np.pad(votes[STRIDE_FRAMES:], ((0, STRIDE_FRAMES), (0, 0)))
        weights = np.pad(weights[STRIDE_FRAMES:], (0, STRIDE_FRAMES))
    return labels


def without_noises(labels: Indices, is_certain: NDArray[np.bool_]) -> Indices:
    """Take out the speakers whom the windows mostly doubt: music, an engine or a dog."""
    heard = labels[:, 0] != NOBODY
    noises = np.flatnonzero(np.bincount(labels[heard, 0], is_certain[heard] - 0.5) < 0)
    return np.where(np.isin(labels, noises), NOBODY, labels)


def _judge_cells(evidence: Evidence, centroids: Floats) -> tuple[Floats, Floats]:
    """Return how much each cell sounds like each speaker, and its votes."""
    norms = np.sqrt(np.einsum("ij,ij->i", evidence.embeddings, evidence.embeddings))
    cosines, is_overlap = evidence.embeddings @ centroids.T / norms[:, None], evidence.is_overlap[:, None]
    # By cosines alone, the second voice would be whoever sounds most like the first.
    shares = cosines @ np.linalg.inv(
        centroids @ centroids.T + RIDGE * np.eye(len(centroids), dtype=np.float32)
    )
    chunks_s = np.bincount(evidence.chunk_of, evidence.durations_s).astype(np.float32)
    trust = reliability(chunks_s)[evidence.chunk_of, None]
    posteriors = _forward_backward(CONCENTRATION * np.sqrt(trust) * cosines, evidence.chunk_of)
    return np.where(is_overlap, shares, cosines), np.where(
        is_overlap, OVERLAP_VOTE * shares, CELL_VOTE * trust * posteriors
    )


def _forward_backward(scores: Floats, chunk_of: Indices) -> Floats:
    """Return each cell's posterior over the speakers, in a hidden Markov model of its chunk."""
    likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True))
    posteriors = likelihoods.copy()
    for step, side in ((1, 0), (-1, 1)):
        # How many cells of its chunk come before each, in this direction.
        edges = np.searchsorted(chunk_of, chunk_of + side) - side
        depths, priors = np.abs(np.arange(len(chunk_of)) - edges), np.ones_like(likelihoods)
        for depth in range(1, depths.max() + 1):
            cells = np.flatnonzero(depths == depth)
            earlier = priors[cells - step] * likelihoods[cells - step]
            priors[cells] = (1 - SWITCH) * earlier / earlier.sum(
                axis=1, keepdims=True
            ) + SWITCH / scores.shape[1]
        posteriors *= priors
    normalised: Floats = posteriors / posteriors.sum(axis=1, keepdims=True)
    return normalised


def _identify(scores: NDArray[np.float64]) -> tuple[int, ...]:
    """Return a speaker for each of a window's own, given their scores: all different, if there are enough."""
    rows = scores.tolist()
    candidates: list[list[int]] = np.argsort(-scores, axis=1, kind="stable")[:, : len(scores)].tolist()
    return max(
        product(*candidates),
        key=lambda chosen: (len(set(chosen)), sum(row[one] for row, one in zip(rows, chosen, strict=True))),
    )
