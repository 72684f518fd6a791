"""GGML's quantization types: blocks of small whole numbers that share a scale, and perhaps an offset."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


class BlockType(NamedTuple):
    code: int
    """The type's number in the tensor tables of GGML and GGUF."""
    values: int
    bits: int
    layout: np.dtype[Any]


def _layout(**fields: int | str) -> np.dtype[Any]:
    """Return a block's dtype, in which a field given as a number has that many raw bytes."""
    return np.dtype(
        [(name, kind if isinstance(kind, str) else f"({kind},)u1") for name, kind in fields.items()]
    )


BLOCK_TYPES = {
    "q4_0": BlockType(2, 32, 4, _layout(scale="<f2", low=16)),
    "q4_1": BlockType(3, 32, 4, _layout(scale="<f2", offset="<f2", low=16)),
    "q5_0": BlockType(6, 32, 5, _layout(scale="<f2", high=4, low=16)),
    "q5_1": BlockType(7, 32, 5, _layout(scale="<f2", offset="<f2", high=4, low=16)),
    "q8_0": BlockType(8, 32, 8, _layout(scale="<f2", low=32)),
    "q4_k": BlockType(12, 256, 4, _layout(scale="<f2", depth="<f2", factors=12, low=128)),
    "q5_k": BlockType(13, 256, 5, _layout(scale="<f2", depth="<f2", factors=12, high=32, low=128)),
    "q6_k": BlockType(14, 256, 6, _layout(low=128, high=64, factors="(16,)i1", scale="<f2")),
}
# For each type, how many bytes in a row hold the same bits of consecutive values: the low four, and the rest.
_RUNS = {"q4_0": (16, 0), "q4_1": (16, 0), "q5_0": (16, 1), "q5_1": (16, 1)}
_RUNS |= {"q4_k": (32, 0), "q5_k": (32, 32), "q6_k": (64, 32)}


class Levels(NamedTuple):
    """Quantized values, `levels * scales + floors`. Each 32 levels share a scale and a floor."""

    levels: Bytes
    scales: NDArray[np.float32]
    floors: NDArray[np.float32]


def dequantize(dtype: str, blocks: NDArray[Any]) -> NDArray[np.float32]:
    """Return the blocks' values, as (blocks, values)."""
    scale = blocks["scale"].astype(np.float32)[:, None]
    if dtype == "q8_0":
        values = scale * blocks["low"].view(np.int8)
    elif dtype == "q6_k":
        levels = _levels(dtype, blocks).astype(np.float32).reshape(len(blocks), 16, 16)
        values = (levels - 32) * (scale * blocks["factors"])[..., None]
    else:
        parts = unpack_blocks(dtype, blocks)
        values = parts.levels.reshape(-1, 32) * parts.scales.reshape(-1, 1) + parts.floors.reshape(-1, 1)
    return np.asarray(values, np.float32).reshape(len(blocks), BLOCK_TYPES[dtype].values)


def unpack_blocks(dtype: str, blocks: NDArray[Any]) -> Levels:
    """Unpack blocks of a 4- or 5-bit type into three arrays, each with a row for each block."""
    scales = blocks["scale"].astype(np.float32)[:, None]
    if dtype.endswith("_k"):
        factors, depths = unpack_factors(blocks["factors"])
        scales, floors = scales * factors, -blocks["depth"].astype(np.float32)[:, None] * depths
    elif dtype.endswith("_1"):
        floors = blocks["offset"].astype(np.float32)[:, None]
    else:
        floors = scales * -(1 << BLOCK_TYPES[dtype].bits - 1)
    return Levels(_levels(dtype, blocks), scales, floors)


def _levels(dtype: str, blocks: NDArray[Any]) -> Bytes:
    low_run, high_run = _RUNS[dtype]
    levels = _split(blocks["low"], 4, low_run)
    if high_run:
        levels |= _split(blocks["high"], BLOCK_TYPES[dtype].bits - 4, high_run) << 4
    return levels


def pack_levels(dtype: str, levels: Bytes) -> NDArray[Any]:
    """Pack (blocks, values) levels into blocks, whose scales are still to be filled in."""
    kind, (low_run, high_run) = BLOCK_TYPES[dtype], _RUNS[dtype]
    blocks = np.zeros(len(levels), kind.layout)
    blocks["low"] = _join(levels & np.uint8(15), 4, low_run)
    if high_run:
        blocks["high"] = _join(levels >> np.uint8(4), kind.bits - 4, high_run)
    return blocks


def unpack_factors(packed: Bytes) -> tuple[Bytes, Bytes]:
    """Unpack a k-quant's twelve bytes into eight 6-bit factors of the scale and eight of the depth.

    The depth is GGML's `dmin`: what is subtracted from each value.
    """
    scales, depths, rest = np.split(packed, 3, axis=1)
    return (
        np.hstack([scales & 63, rest & 15 | scales >> 6 << 4]),
        np.hstack([depths & 63, rest >> 4 | depths >> 6 << 4]),
    )


def pack_factors(scales: Bytes, depths: Bytes) -> Bytes:
    firsts = [factors[:, :4] | factors[:, 4:] >> 4 << 6 for factors in (scales, depths)]
    return np.hstack([*firsts, scales[:, 4:] & 15 | depths[:, 4:] << 4])


def _split(packed: Bytes, bits: int, run: int) -> Bytes:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    runs = packed.reshape(len(packed), packed.shape[1] // run, 1, run)
    return (runs >> shifts & np.uint8((1 << bits) - 1)).reshape(len(packed), packed.shape[1] * len(shifts))


def _join(levels: Bytes, bits: int, run: int) -> Bytes:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    joined: Bytes = np.bitwise_or.reduce(levels.reshape(len(levels), -1, len(shifts), run) << shifts, axis=2)
    return joined.reshape(len(levels), -1)
