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
    """Every field is a sum over a cluster's stretches."""

    sums: Floats
    """(clusters, size): the stretches' estimates of the voice, each weighted by its length."""
    durations_s: Floats
    cepstra: Floats
    """(clusters, coefficients): see `channels`. They too are weighted by length."""
    narrow_s: Floats
    """How much of the speech has only a telephone's band."""

    @classmethod
    def of(cls, embeddings: Floats, durations_s: Floats, cepstra: Floats, narrow_s: Floats) -> "Clusters":
        """Return a cluster for each stretch."""
        sums = voices_of(embeddings, durations_s) * durations_s[:, None]
        return cls(sums, durations_s, cepstra, narrow_s)

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def parts(self) -> tuple[Floats, ...]:
        return self.sums, self.durations_s, self.cepstra, self.narrow_s

    @property
    def narrowness(self) -> Floats:
        return self.narrow_s / self.durations_s

    def grouped(self, labels: Labels) -> "Clusters":
        """Return the union of the clusters of each label. Labels go up from 0, and -1 leaves one out."""
        return Clusters(*(sum_by_label(part, labels) for part in self.parts))

    def channel_distances(self, which: slice) -> Floats:
        """Return the squared distances from these clusters' mean cepstra to all, less what words explain."""
        means = self.cepstra / self.durations_s[:, None]
        excess = np.square(means).sum(axis=1) - 1 / self.durations_s
        distances: Floats = excess[which, None] + excess - 2 * means[which] @ means.T
        return distances

    def voices(self, which: slice = slice(None)) -> Floats:
        """Return vectors whose dot products are the corrected cosines."""
        sums = self.sums[which]
        squares, noise = np.square(sums).sum(axis=1), NOISE_S * self.durations_s[which]
        # Unlike stretches can leave less than the noise, and so nothing to go by.
        return np.asarray(sums / np.sqrt(np.maximum(squares - noise, squares / 8))[:, None], np.float32)


def voices_of(embeddings: Floats, durations_s: Floats) -> Floats:
    """Return vectors whose dot products are the corrected cosines of these single stretches."""
    return np.asarray(unit(embeddings) / np.sqrt(reliability(durations_s))[:, None], np.float32)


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
