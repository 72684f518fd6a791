"""Quantization: rounding float32 to a file's types, with the scales that give the least squared error."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.blocks import BLOCK_TYPES, pack_factors, pack_levels
from stapes.checkpoints.table import STORAGE, StoredTensor
from stapes.errors import ModelError

Floats = NDArray[np.float32]

_LARGEST_F16 = 65504.0
# The search tries to put a run's extreme this many levels beyond the last one, which clips it a little.
_OVERSHOOTS = (0.0, -0.9, -0.6, -0.3, 0.3, 0.6, 0.9, 1.2)
_NEIGHBOURS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1))
NEAREST_PLAIN_TYPE = {"q4_k": "q4_0", "q5_k": "q5_0", "q6_k": "q8_0"}
"""The type that stands in for each k-quant, where a row's length is no multiple of 256."""


def fits(dtype: str, width: int) -> bool:
    return dtype not in BLOCK_TYPES or width % BLOCK_TYPES[dtype].values == 0


def encode_tensor(tensor: StoredTensor, dtype: str) -> Iterator[memoryview]:
    """Yield the tensor's bytes in a type, a few rows at a time."""
    for start, stop in tensor.row_spans():
        if tensor.dtype == dtype and tensor.block_bits:
            stored = tensor.stored_rows(start, stop)  # rounding it again could only lose more
        else:
            values = tensor.read_rows(start, stop)
            if dtype not in ("f32", "bf16") and max(values.max(), -values.min()) > _LARGEST_F16:
                raise ModelError(f"{tensor.path}: {tensor.name} has values too large for {dtype}: use f32")
            stored = encode(values, dtype)
        yield np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data


def row_peaks(matrices: Sequence[StoredTensor]) -> Floats:
    """Return the greatest magnitude in each row of these matrices; 1 for a row of zeros."""
    peaks = np.concatenate(
        [np.abs(one.read_rows(*span)).max(axis=1) for one in matrices for span in one.row_spans()]
    )
    return np.asarray(np.where(peaks > 1e-30, peaks, 1), np.float32)


def encode_with_scales(matrices: Sequence[StoredTensor], scales: Floats, dtype: str) -> Iterator[memoryview]:
    """Yield the matrices as integers: each row times its scale, rounded."""
    for matrix in matrices:
        for start, stop in matrix.row_spans():
            yield (
                np.rint(matrix.read_rows(start, stop) * scales[start:stop, None]).astype(STORAGE[dtype]).data
            )
        scales = scales[matrix.shape[0] :]


def encode(values: Floats, dtype: str) -> NDArray[Any]:
    if dtype == "bf16":
        bits = values.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(STORAGE[dtype])
    if dtype not in BLOCK_TYPES:
        return values.astype(STORAGE[dtype], copy=False)
    if dtype == "q8_0":
        return _eight_bits(values.reshape(-1, 32))
    # With a run in each column, its sums and extremes are vectorised.
    runs = np.ascontiguousarray(values.reshape(-1, 16 if dtype == "q6_k" else 32).T)
    return {"q4_0": _plain, "q5_0": _plain, "q4_k": _offset_k, "q5_k": _offset_k, "q6_k": _six_k}[dtype](
        runs, dtype
    )


def _eight_bits(runs: Floats) -> NDArray[Any]:
    """Quantize to q8_0 by each block's peak. With eight bits, a search for the scale gains nothing."""
    blocks = np.empty(len(runs), BLOCK_TYPES["q8_0"].layout)
    blocks["scale"] = np.abs(runs.T, order="C").max(axis=0) / 127
    levels = runs * _inverse(blocks["scale"].astype(np.float32))[:, None]
    blocks["low"] = np.rint(levels, out=levels).clip(-127, 127, out=levels).astype(np.int8).view(np.uint8)
    return blocks


def _plain(runs: Floats, dtype: str) -> NDArray[Any]:
    half = 1 << BLOCK_TYPES[dtype].bits - 1
    scale = _as_f16(_best_scale(runs, half))
    blocks = pack_levels(dtype, _bytes(_levels(runs, scale, -half, half - 1) + half, dtype))
    blocks["scale"] = scale
    return blocks


def _six_k(runs: Floats, dtype: str) -> NDArray[Any]:
    wanted = _best_scale(runs, 32).reshape(-1, 16)
    scale = _as_f16(_extreme(wanted.T) / np.float32(-128))[:, None]
    nearest = np.rint(wanted * _inverse(scale))
    choices = [(nearest + step).clip(-128, 127) for step in (0, 1, -1)]
    errors = [_error(runs, (scale * factors).ravel(), -32, 31) for factors in choices]
    factors = _pick(choices, errors)
    blocks = pack_levels(dtype, _bytes(_levels(runs, (scale * factors).ravel(), -32, 31) + 32, dtype))
    blocks["scale"], blocks["factors"] = scale[:, 0], factors
    return blocks


def _offset_k(runs: Floats, dtype: str) -> NDArray[Any]:
    top = (1 << BLOCK_TYPES[dtype].bits) - 1
    wanted = [part.reshape(-1, 8) for part in _best_scale_and_depth(runs, top)]
    scale, depth = (_as_f16(part.max(axis=1) / 63)[:, None] for part in wanted)
    nearest = [np.rint(part * _inverse(unit)) for part, unit in zip(wanted, (scale, depth), strict=True)]
    # Both factors have only six bits, and the nearest pair is often not the best.
    scales, depths = ([(nearest[side] + step[side]).clip(0, 63) for step in _NEIGHBOURS] for side in (0, 1))
    errors = [
        _error(runs + (depth * of_depth).ravel(), (scale * of_scale).ravel(), 0, top)
        for of_scale, of_depth in zip(scales, depths, strict=True)
    ]
    of_scale, of_depth = _pick(scales, errors), _pick(depths, errors)
    levels = _levels(runs + (depth * of_depth).ravel(), (scale * of_scale).ravel(), 0, top)
    blocks = pack_levels(dtype, _bytes(levels, dtype))
    blocks["scale"], blocks["depth"] = scale[:, 0], depth[:, 0]
    blocks["factors"] = pack_factors(of_scale.astype(np.uint8), of_depth.astype(np.uint8))
    return blocks


def _best_scale(runs: Floats, half: int) -> Floats:
    """Return each run's least-squares scale for levels from -half to half - 1.

    Its sign gives the extreme value the longer side.
    """
    extreme, scales, errors = _extreme(runs), [], []
    for overshoot in _OVERSHOOTS:
        levels = _levels(runs, extreme / -(half + overshoot), -half, half - 1)
        match = _dot(levels, runs)
        scales.append(match * _inverse(_dot(levels, levels)))  # the least squares for these levels
        errors.append(-match * scales[-1])
    return _pick(scales, errors)


def _best_scale_and_depth(runs: Floats, top: int) -> tuple[Floats, Floats]:
    """Fit each run to `scale * level - depth` by least squares, with a depth that is not negative."""
    lowest, total, count = np.minimum(runs.min(axis=0), 0), runs.sum(axis=0), len(runs)
    span, scales, depths, errors = runs.max(axis=0) - lowest, [], [], []
    for overshoot in _OVERSHOOTS:
        step = span / (top + overshoot)
        levels = _levels(runs - (lowest + step * (overshoot / 2)), step, 0, top)
        sums, squares, match = levels.sum(axis=0), _dot(levels, levels), _dot(levels, runs)
        scale = (count * match - sums * total) * _inverse(count * squares - sums * sums)
        depth = np.maximum((scale * sums - total) / count, 0)
        scale = np.maximum((match + depth * sums) * _inverse(squares), 0)
        scales.append(scale)
        depths.append(depth)
        errors.append(
            scale * (scale * squares - 2 * (match + depth * sums)) + depth * (count * depth + 2 * total)
        )
    return _pick(scales, errors), _pick(depths, errors)


def _levels(runs: Floats, scale: Floats, least: int, most: int) -> Floats:
    levels: Floats = runs * _inverse(scale)
    np.rint(levels, out=levels).clip(least, most, out=levels)
    return levels


def _error(runs: Floats, scale: Floats, least: int, most: int) -> Floats:
    difference = _levels(runs, scale, least, most)
    difference *= scale
    difference -= runs
    return _dot(difference, difference)


def _pick(choices: Sequence[Floats], errors: Sequence[Floats]) -> Floats:
    """Return for each run the choice with the least error."""
    return np.asarray(np.choose(np.argmin(errors, axis=0).reshape(choices[0].shape), choices), np.float32)


def _extreme(runs: Floats) -> Floats:
    most, least = runs.max(axis=0), runs.min(axis=0)
    return np.asarray(np.where(most > -least, most, least), np.float32)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b), np.float32)


def _inverse(x: Floats) -> Floats:
    return np.asarray(np.divide(1, x, out=np.zeros_like(x), where=np.abs(x) > 1e-30), np.float32)


def _as_f16(x: Floats) -> Floats:
    return x.astype(np.float16).astype(np.float32)


def _bytes(levels: Floats, dtype: str) -> NDArray[np.uint8]:
    return levels.astype(np.uint8).T.reshape(-1, BLOCK_TYPES[dtype].values)
