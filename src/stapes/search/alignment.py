"""Token times from the decoder's cross-attention, by dynamic time warping (DTW), as in openai-whisper."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stapes.model.dims import Dims
from stapes.ops import Floats

Head = tuple[int, int]
FrameSpan = tuple[int, int]

_CHOSEN_HEADS = 8
_NEAR = 15  # positions: 0.3 s
# Heads that follow the speech put well over this share of their attention near their own path.
_LEAST_FOCUS = 0.4
# No token takes longer than this. The rest of a longer span is a pause, music, or speech that was skipped.
LONGEST_TOKEN = 35
_LEADING_SHARE = 0.15
_OUTLIER_TOKENS, _IMPROBABLE = 3, 0.01


def align_tokens(attention: Callable[[Head], Floats], named: Sequence[Head], dims: Dims) -> list[FrameSpan]:
    """Return the frames at which each row of the attention begins and ends.

    If the model names no heads, or those that it names do not follow this speech, the sharpest are taken.
    """
    paths = [_common_path([attention(head) for head in named])] if named else []
    if not paths or paths[0][0] < _LEAST_FOCUS:
        heads = [(layer, head) for layer in dims.upper_layers for head in range(dims.n_text_head)]
        heads.sort(key=lambda head: -_sharpness(attention(head)))
        paths.append(
            _common_path([attention(head) for head in heads[: min(_CHOSEN_HEADS, 1 + len(heads) // 3)]])
        )
    return max(paths)[1]


def move_outliers(spans: Sequence[FrameSpan], probability: Callable[[int], float]) -> list[FrameSpan]:
    """Move improbable tokens that a long gap follows to the end of that gap.

    The decoder attends to the next sound whatever the text, so it places a first word on a cough or a click.
    """
    moved = list(spans)
    for after, (last, following) in enumerate(pairwise(spans), 1):
        before_gap = (
            range(max(0, after - _OUTLIER_TOKENS), after) if following[0] - last[1] > LONGEST_TOKEN else ()
        )
        if outliers := [at for at in before_gap if probability(at) < _IMPROBABLE]:
            moved[outliers[0] : after] = [(following[0] - _NEAR, following[0])] * (after - outliers[0])
    return moved


def _sharpness(weights: Floats) -> float:
    """Return a score that is high when each token attends to few frames, and each frame has few tokens."""
    squares = np.square(weights)
    return float(np.sqrt(squares.sum(axis=0)).sum() + np.sqrt(squares.sum(axis=1)).sum())


def _common_path(heads: Sequence[Floats]) -> tuple[float, list[FrameSpan]]:
    """Return the share of the heads' attention that lies near their common path, and the path."""
    total, evidence = np.zeros_like(heads[0]), np.zeros_like(heads[0])
    for weights in heads:
        total += weights
        evidence += (weights - weights.mean(axis=0)) / (weights.std(axis=0) + 1e-9)
    bounds = pairwise([*dtw(evidence).tolist(), total.shape[1]])
    spans = [_attended_part(row, *bound) for row, bound in zip(total, bounds, strict=True)]
    near = (row[max(0, begin - _NEAR) : end + _NEAR] for row, (begin, end) in zip(total, spans, strict=True))
    return float(sum(weights.sum() for weights in near) / (len(heads) * len(total))), spans


def _attended_part(weights: Floats, begin: int, end: int) -> FrameSpan:
    if end - begin <= LONGEST_TOKEN:
        return begin, end
    first = begin + int(np.convolve(weights[begin:end], np.ones(LONGEST_TOKEN), "valid").argmax())
    last = first + LONGEST_TOKEN
    if first - begin < _NEAR:  # the path's own start is the sharper
        return begin, last
    mass = weights[first:last].cumsum()
    return first + int(mass.searchsorted(_LEADING_SHARE * mass[-1])), last


def dtw(gains: Floats) -> NDArray[np.intp]:
    """Return the column at which the best path from corner to corner enters each row."""
    rows, columns = gains.shape
    sums = np.pad(np.nan_to_num(gains).cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    entries, diagonal = np.zeros((rows, columns), np.intp), np.zeros((rows, columns), bool)
    best, every = sums[0, 1:], np.arange(columns)
    for row in range(1, rows):
        slanted = np.append(-np.inf, best[:-1])
        diagonal[row] = slanted >= best
        # Entering at k and running along to j gains sums[j + 1] - sums[k], so a running maximum finds k.
        entering = np.maximum(best, slanted) - sums[row, :-1]
        leading = np.maximum.accumulate(entering)
        entries[row] = np.maximum.accumulate(np.where(entering == leading, every, 0))
        best = leading + sums[row, 1:]
    starts, column = np.zeros(rows, np.intp), columns - 1
    for row in range(rows - 1, 0, -1):
        starts[row] = entries[row, column]
        column = starts[row] - diagonal[row, starts[row]]
    return starts
