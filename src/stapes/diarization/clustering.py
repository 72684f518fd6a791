"""Finds how many people speak, and each one's voice, by agglomerative clustering with centroid linkage."""

import math

import numpy as np

from stapes.diarization.clusters import Clusters, Labels, unit
from stapes.diarization.evidence import Evidence
from stapes.diarization.stretches import Contrasts, find_stretches

SAME_VOICE = 0.7
"""Clusters more similar than this are one speaker, however large they are."""
PENALTY_S = 0.6
"""What another speaker must show in a minute of speech: its seconds times its shortfall from SAME_VOICE."""
CONTRAST = 0.2
"""How much less similar two clusters count as, if the windows always tell them apart."""
TELEPHONE = 0.045
"""How much less similar they count as if both are in a telephone's band, which makes voices alike."""
CHANNEL = 0.26
"""How much less again, for each unit of distance between their channels."""

# One person's channel varies by up to the first distance, and any beyond the second counts the same.
_NEAR, _FAR = 0.5, 1.7
# How often the windows are taken to tell two clusters apart until they have heard both for a while.
_PRIOR_APART, _PRIOR_S = 0.2, 1.0
_MOST_SHORTFALL = 0.4  # so that one odd sound is no speaker, however odd it is
_STRICTER = (0.75, 0.8, 0.85, 0.9)  # in place of SAME_VOICE, if the caller knows of more speakers
_BLOCK, _MOST_CLUSTERS = 500, 1000
_REFINEMENTS = 3


def find_speakers(evidence: Evidence, least: int = 1, most: int | None = None) -> Clusters:
    """Return a cluster for each speaker: fewer than `least` if no more voices can be told apart."""
    stretches, contrasts = find_stretches(evidence)
    labels = _cluster(stretches, contrasts, SAME_VOICE, most or len(stretches))
    for threshold in _STRICTER:
        if labels.max() + 1 < least:
            labels = max(labels, _cluster(stretches, contrasts, threshold, least), key=np.max)
    speakers = stretches.grouped(labels)
    # Spherical k-means mends the early merges, which were made on little evidence.
    for _ in range(_REFINEMENTS):
        refined = stretches.grouped((stretches.sums @ unit(speakers.sums).T).argmax(axis=1))
        speakers = refined if len(refined) == len(speakers) else speakers
    return speakers


def _cluster(stretches: Clusters, contrasts: Contrasts, threshold: float, most: int) -> Labels:
    """Return each stretch's cluster. Going by blocks, and then by their largest, keeps the cost linear."""
    labels = np.full(len(stretches), -1)
    for block in np.array_split(np.arange(len(stretches)), -(-len(stretches) // _BLOCK)):
        alone = np.full(len(stretches), -1)
        alone[block] = np.arange(len(block))
        state = _Agglomeration(stretches, contrasts, alone)
        state.merge_similar(threshold)
        labels[block] = labels.max() + 1 + state.labels()[block]
    ranks = np.argsort(np.argsort(-stretches.grouped(labels).durations_s, kind="stable"))
    state = _Agglomeration(stretches, contrasts, np.where(ranks < _MOST_CLUSTERS, ranks, -1)[labels])
    state.merge_similar(threshold)
    # Laughter and stray sounds add up, so the more speech there is, the more another voice has to show.
    minutes = max(stretches.durations_s.sum() / 60, 0.5)
    state.merge_doubtful(threshold, PENALTY_S * math.sqrt(minutes), most)
    return state.labels()


class _Agglomeration:
    """Clusters and their similarities. One that is merged away keeps its row, and is similar to none."""

    def __init__(self, stretches: Clusters, contrasts: Contrasts, labels: Labels) -> None:
        """Start from these labels of the stretches, where -1 leaves one out."""
        self._first_labels, self._clusters = labels, stretches.grouped(labels)
        self._rows = np.arange(len(self._clusters))
        self._merged_into = self._rows.copy()
        self._voices = self._clusters.voices()
        pairs = labels[contrasts.pairs]
        is_known = (pairs >= 0).all(axis=1)
        self._heard_s, self._apart_s = np.zeros((2, len(self._rows), len(self._rows)), np.float32)
        for matrix, seconds in ((self._heard_s, contrasts.heard_s), (self._apart_s, contrasts.apart_s)):
            np.add.at(matrix, tuple(pairs[is_known].T), seconds[is_known])
            matrix += matrix.T
        self._similarities = np.empty_like(self._heard_s)
        self._compare(slice(None))

    def labels(self) -> Labels:
        numbers = np.cumsum(self._merged_into == self._rows) - 1
        return np.append(numbers[self._merged_into], -1)[self._first_labels]

    def merge_similar(self, threshold: float) -> None:
        while self._similarities.flat[best := int(self._similarities.argmax())] > threshold:
            self._merge(*divmod(best, len(self._rows)))

    def merge_doubtful(self, threshold: float, penalty_s: float, most: int) -> None:
        """Merge the least distinct cluster into its nearest, until all are distinct and few enough."""
        durations_s = self._clusters.durations_s
        for count in range(np.count_nonzero(self._merged_into == self._rows), 1, -1):
            nearest = self._similarities.argmax(axis=1)
            # The weight of a difference between two means, as in Ward's method.
            weights_s = 1 / (1 / durations_s + 1 / durations_s[nearest])
            shortfalls = np.minimum(threshold - self._similarities[self._rows, nearest], _MOST_SHORTFALL)
            margins_s = np.where(self._merged_into == self._rows, weights_s * shortfalls, np.inf)
            weakest = int(margins_s.argmin())
            if margins_s[weakest] >= penalty_s and count <= most:
                return
            self._merge(weakest, int(nearest[weakest]))

    def _merge(self, source: int, target: int) -> None:
        clusters, matrices = self._clusters, (self._heard_s, self._apart_s, self._heard_s.T, self._apart_s.T)
        for part in (*clusters.parts, *matrices):
            part[target] += part[source]
        self._merged_into[self._merged_into == source] = target
        self._similarities[source] = self._similarities[:, source] = -np.inf
        row = slice(target, target + 1)
        self._voices[row] = clusters.voices(row)
        self._compare(row)

    def _compare(self, rows: slice) -> None:
        apart = (self._apart_s[rows] + _PRIOR_APART * _PRIOR_S) / (self._heard_s[rows] + _PRIOR_S)
        narrow = np.outer(self._clusters.narrowness[rows], self._clusters.narrowness)
        channels = self._clusters.channel_distances(rows).clip(_NEAR, _FAR) - _NEAR
        found = self._voices[rows] @ self._voices.T - CONTRAST * apart
        found -= narrow * (TELEPHONE + CHANNEL * channels)
        found[(self._rows[rows, None] == self._rows) | (self._merged_into != self._rows)] = -np.inf
        self._similarities[rows], self._similarities[:, rows] = found, found.T
