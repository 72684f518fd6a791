"""What is clustered: stretches of one voice, and what the windows say of the pairs that they hear."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stapes.diarization.channels import narrowness, whitened_cepstra
from stapes.diarization.clusters import Clusters, Labels, sum_by_label, voices_of
from stapes.diarization.evidence import Evidence
from stapes.diarization.segmentation import FRAME_S, OVERLAPS, STRIDE_FRAMES
from stapes.ops import Floats

CHANGE = 0.7
"""A chunk is cut where its two sides are less similar than this."""
SHORTEST_S = 1.0
"""Shorter stretches are mostly one word, and resemble each other more than their speakers."""

_FEWEST_CELLS = 2


class Contrasts(NamedTuple):
    """Soft cannot-link constraints: a row for each two stretches in each window."""

    pairs: Labels
    heard_s: Floats
    """For how long the window hears the shorter one, shared among the windows that do."""
    apart_s: Floats
    """How much of that it gives to different speakers."""


def find_stretches(evidence: Evidence) -> tuple[Clusters, Contrasts]:
    """Return the stretches that are fit to found a speaker, or else the best that there are."""
    # People may only ever speak at once.
    is_solo = ~evidence.is_overlap | evidence.is_overlap.all()
    bounds = np.flatnonzero(np.diff(evidence.chunk_of, prepend=-1, append=-1)).tolist()
    spans = [span for begin, end in pairwise(bounds) if is_solo[begin] for span in _cut(evidence, begin, end)]
    durations_s = np.array([evidence.durations_s[span].sum() for span in spans])
    usable = np.flatnonzero(durations_s >= min(SHORTEST_S, durations_s.max()))
    stretch_of = np.full(len(evidence.embeddings), -1)
    for label, index in enumerate(usable):
        stretch_of[spans[index]] = label
    weights_s, durations_s = evidence.durations_s[:, None], durations_s[usable]
    spectra = sum_by_label(weights_s * evidence.spectra, stretch_of) / durations_s[:, None]
    stretches = Clusters.of(
        sum_by_label(evidence.embeddings, stretch_of),
        durations_s,
        sum_by_label(weights_s * whitened_cepstra(evidence), stretch_of),
        durations_s * narrowness(spectra),
    )
    return stretches, _contrasts(evidence, np.append(stretch_of, -1))


def _cut(evidence: Evidence, begin: int, end: int) -> Iterator[slice]:
    """Yield a chunk's cells in spans, divided wherever the voice changes."""
    if end - begin >= 2 * _FEWEST_CELLS:
        totals = (np.cumsum(part[begin:end], axis=0) for part in (evidence.embeddings, evidence.durations_s))
        (sums, whole), (before_s, whole_s) = (
            (one[_FEWEST_CELLS - 1 : -_FEWEST_CELLS], one[-1]) for one in totals
        )
        similarities = (voices_of(sums, before_s) * voices_of(whole - sums, whole_s - before_s)).sum(axis=1)
        if similarities.min() < CHANGE:
            middle = begin + _FEWEST_CELLS + int(similarities.argmin())
            yield from _cut(evidence, begin, middle)
            yield from _cut(evidence, middle, end)
            return
    yield slice(begin, end)


def _contrasts(evidence: Evidence, stretch_of: Labels) -> Contrasts:
    rows = []
    for window, activity in enumerate(evidence.activities):
        labels = stretch_of[evidence.cell_of[window * STRIDE_FRAMES :][: len(activity)]]
        heard = np.array(sorted(set(labels.tolist()) - {-1}), np.intp)
        speech_s = (heard[:, None] == labels) @ (
            activity[: len(labels)] * np.float32(FRAME_S / 255 / OVERLAPS)
        )
        totals_s = np.maximum(speech_s.sum(axis=1), 1e-6)
        shares = speech_s / totals_s[:, None]
        one, other = np.triu_indices(len(heard), 1)
        heard_s = np.minimum(totals_s[one], totals_s[other])
        apart_s = heard_s * (1 - (shares[one] * shares[other]).sum(axis=1))
        rows.append((np.stack([heard[one], heard[other]], axis=1), heard_s, apart_s))
    return Contrasts(*map(np.concatenate, zip(*rows, strict=True)))
