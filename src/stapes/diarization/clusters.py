"""Clusters of speaker embeddings, and how alike two of them are.

An embedding is taken as a voice plus noise, and that of a short stretch is mostly noise. Plain cosines would
then need a threshold for each length of stretch and size of cluster. So the noise's expected share is taken
out of a centroid's norm (the correction for attenuation), and two clusters of one voice have a similarity
near 1 however little speech they hold.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.ops import Floats

Labels: TypeAlias = NDArray[np.intp]

NOISE_S = 1.0
"""The length of a stretch whose embedding is half voice and half noise."""


@dataclass(frozen=True)
class Clusters:
    sums: Floats
    """(clusters, size): the sum of the stretches' estimates of the voice, each weighted by its length."""
    noise: Floats
    """What noise is expected to add to a sum's squared norm."""
    durations_s: Floats

    @classmethod
    def of(cls, embeddings: Floats, durations_s: Floats) -> "Clusters":
        """Return a cluster for each stretch."""
        weights: Floats = np.sqrt(durations_s * (durations_s + NOISE_S))  # length / sqrt(reliability)
        return cls(unit(embeddings) * weights[:, None], weights**2 - durations_s**2, durations_s)

    def __len__(self) -> int:
        return len(self.sums)

    def grouped(self, labels: Labels) -> "Clusters":
        """Return the union of the clusters of each label. Labels go up from 0, and -1 leaves one out."""
        return Clusters(*(sum_by_label(part, labels) for part in (self.sums, self.noise, self.durations_s)))

    def voices(self, which: slice = slice(None)) -> Floats:
        """Return vectors whose dot products are the corrected cosines."""
        sums = self.sums[which]
        squares = np.square(sums).sum(axis=1)
        # Unlike stretches can leave less than the noise, and so nothing to go by.
        voices: Floats = sums / np.sqrt(np.maximum(squares - self.noise[which], squares / 8))[:, None]
        return voices


def reliability(durations_s: Floats) -> Floats:
    """Return the voice's share of an embedding of this much speech, which is the cosine between two such."""
    return durations_s / (durations_s + NOISE_S)


def unit(vectors: Floats) -> Floats:
    normalised: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return normalised


def sum_by_label(values: Floats, labels: Labels) -> Floats:
    """Return the sum of the rows of each label from 0 up, in order."""
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(labels[order], prepend=-1)))
