"""Checks one kernel set's int8 products against another's, in about a millisecond."""

import numpy as np

from stapes.ops import Floats, Linear
from stapes.ops.native import NativeOps

_WIDTH = 128
_MOST_ROWS = 7  # one more than the tallest tile, so that every height runs
# Two sets that round differently are under 0.04 apart, and a wrong product is about 1 away.
_TOLERANCE = 0.1


def sets_agree(kernel_set: str, reference: str) -> bool:
    """Return whether two sets give the same linear layer and attention, but for rounding."""
    pairs = zip(_results(kernel_set), _results(reference), strict=True)
    return all(
        np.linalg.norm(found - wanted) <= _TOLERANCE * np.linalg.norm(wanted) for found, wanted in pairs
    )


def _results(kernel_set: str) -> list[Floats]:
    ops = NativeOps(kernel_set, "int8", 1)
    # A chirp serves as noise, as numpy.random is slow to import.
    noise = np.sin(np.arange(40 * _WIDTH, dtype=np.float64) ** 2).astype(np.float32)
    layer = Linear(ops.pack(noise.reshape(-1, _WIDTH)), None)
    qkv = noise[::-1][: _MOST_ROWS * 3 * _WIDTH].reshape(1, _MOST_ROWS, -1).copy()
    results = []
    for rows in range(1, _MOST_ROWS + 1):
        results += [ops.linear(qkv[:, :rows, :_WIDTH], layer), ops.attention(qkv[:, :rows], 1, None)]
    return results
