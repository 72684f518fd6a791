"""The checksum of the caches: every kernel set against NumPy, and what it must notice."""

import numpy as np
import pytest

from stapes.ops import checksum
from stapes.ops.checksum import file_checksum, numpy_checksum
from stapes.ops.machine import kernel_sets
from stapes.ops.native import NativeOps

PIECE = 256 << 10
DATA = np.random.default_rng(0).integers(256, size=17 * PIECE + 333, dtype=np.uint8)


@pytest.mark.parametrize("kernels", kernel_sets())
def test_every_set_gives_numpys_sum_on_any_number_of_threads(kernels):
    for size in (0, 1, 255, 256, 257, PIECE - 1, PIECE, PIECE + 1, len(DATA) - 1):
        data = DATA[1 : 1 + size]  # not aligned
        found = {NativeOps(kernels, "f32", threads).kernels.checksum(data) for threads in (1, 3)}
        assert found == {numpy_checksum(data)}


def test_flipped_bits_zeros_swaps_and_lengths_all_change_it():
    data, random = DATA[: 2 * PIECE + 700], np.random.default_rng(1)
    damaged = [data[:-1], np.append(data, np.uint8(0))]
    for place in (0, len(data) - 1, *random.choice(len(data), 40, replace=False)):
        damaged.append(data.copy())
        damaged[-1][place] ^= 1 << random.integers(8)
    for size in (4, 256, 4096, PIECE):
        damaged += [data.copy(), data.copy()]
        damaged[-2][size : 2 * size] = 0
        damaged[-1][: 2 * size] = np.roll(data[: 2 * size], size)
    ours = NativeOps(next(iter(kernel_sets())), "f32", 1).kernels.checksum
    assert len({ours(one) for one in (data, *damaged)}) == 1 + len(damaged)


def test_a_file_has_the_same_sum_without_kernels(tmp_path, monkeypatch):
    DATA.tofile(path := tmp_path / "data")
    with_kernels = file_checksum(path)
    monkeypatch.setattr(checksum, "kernel_sets", dict)
    assert file_checksum(path) == with_kernels
    DATA[:-1].tofile(path)
    assert file_checksum(path) != with_kernels
