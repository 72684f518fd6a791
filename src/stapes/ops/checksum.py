"""A checksum that keeps up with memory. It is for damage, and is no defence against forgery."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from stapes.ops.buffers import Block
from stapes.ops.machine import kernel_sets

Checksum = Callable[[Block], int]

_LANES, _PIECE = 64, 256 << 10  # as in kernels/checksum.h
_STRIPE = 4 * _LANES
_FILE_CHUNK = 4 << 20


def file_checksum(path: Path) -> int:
    """Return a checksum of a whole file, which is the same on every machine."""
    checksum, chunk, sums = _fastest(), np.empty(_FILE_CHUNK, np.uint8), []
    with path.open("rb") as file:
        while size := file.readinto(chunk.data):
            sums.append(checksum(chunk[:size]))
    return _fold(len(sums), sums)


def _fastest() -> Checksum:
    """Return the kernel, or NumPy's function of the same values in an installation without kernels."""
    if not (sets := kernel_sets()):
        return numpy_checksum
    from stapes._kernels import Kernels

    return Kernels(next(iter(sets)), "f32", 1).checksum


def numpy_checksum(data: Block) -> int:
    """Return 64 bits that depend on every byte, on its place, and on the length."""
    whole, rest = np.split(data, [len(data) // _PIECE * _PIECE])
    sums = _piece_sums(whole.reshape(-1, _PIECE))
    if len(rest):
        sums += _piece_sums(np.pad(rest, (0, -len(rest) % _STRIPE))[None])
    return _fold(len(data), sums)


def _piece_sums(pieces: Block) -> list[int]:
    lanes = np.ones((len(pieces), _LANES), np.uint32)
    for stripe in np.hsplit(pieces.view("<u4"), pieces.shape[1] // _STRIPE):
        lanes += stripe
        lanes *= np.uint32(0x9E3779B1)
        lanes ^= lanes >> np.uint32(15)
    return [_fold(0, piece) for piece in lanes.tolist()]


def _fold(total: int, values: list[int]) -> int:
    for value in values:
        total = (total + value) * 0x9E3779B97F4A7C15 % (1 << 64)
        total ^= total >> 32
    return total
