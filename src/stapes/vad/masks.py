"""Runs of frames, as arrays of True and False."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def runs(mask: Mask) -> NDArray[np.intp]:
    """Return where each run of True begins and ends, as (runs, 2)."""
    edged = np.zeros(len(mask) + 2, bool)
    edged[1:-1] = mask
    changes: Mask = edged[1:] != edged[:-1]
    return changes.nonzero()[0].reshape(-1, 2)


def mask_of(spans: Iterable[Sequence[int] | NDArray[np.intp]], length: int) -> Mask:
    mask = np.zeros(length, bool)
    for begin, end in spans:
        mask[max(0, begin) : max(0, end)] = True
    return mask


def widen(mask: Mask, frames: int) -> Mask:
    return mask_of([(begin - frames, end + frames) for begin, end in runs(mask).tolist()], len(mask))


def bridge(mask: Mask, longest: int) -> Mask:
    """Fill the gaps of up to `longest` frames between runs."""
    gaps = runs(mask).reshape(-1)[1:-1].reshape(-1, 2)
    return mask | mask_of(gaps[gaps[:, 1] - gaps[:, 0] <= longest].tolist(), len(mask))


def without_short(mask: Mask, shortest: int) -> Mask:
    return mask_of([run for run in runs(mask).tolist() if run[1] - run[0] >= shortest], len(mask))
