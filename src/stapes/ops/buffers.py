"""Memory for the kernels. Fresh pages cost more than the arithmetic on them, so results reuse old ones."""

import contextlib
import math
import mmap
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Block = NDArray[np.uint8]

_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def reserve(size: int, *, huge_pages: bool) -> Block:
    """Return zeros that take memory only once they are touched. Huge pages suit what is touched densely."""
    huge_pages = huge_pages and size >= _HUGE_PAGE
    alignment = _HUGE_PAGE if huge_pages else _CACHE_LINE
    if size < 16 * mmap.PAGESIZE:
        block = np.zeros(size + alignment, np.uint8)
    else:
        try:
            # A private mapping, so that a forked child writes to its own copy.
            pages = mmap.mmap(-1, size + alignment, access=mmap.ACCESS_COPY)
        except OSError as error:
            raise MemoryError(f"cannot reserve {size >> 20} MB") from error
        advice = getattr(mmap, "MADV_HUGEPAGE" if huge_pages else "MADV_NOHUGEPAGE", None)
        if advice is not None:
            with contextlib.suppress(OSError):  # a kernel built without huge pages
                pages.madvise(advice)
        block = np.frombuffer(pages, np.uint8)
    start = -block.__array_interface__["data"][0] % alignment
    return block[start : start + size]


class Arena:
    """Hands out arrays whose memory comes back when the array and all its views are gone."""

    def __init__(self) -> None:
        self._blocks: defaultdict[int, list[tuple[int, Block]]] = defaultdict(list)
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        kind = np.dtype(dtype)
        size = 1 << (math.prod(shape) * kind.itemsize - 1).bit_length()
        free = self._free[size]
        if not free:
            block = reserve(size, huge_pages=True)
            free.append(block.__array_interface__["data"][0])
            self._blocks[size].append((free[0], block))
        return np.asarray(_Lease(self, free, shape, kind.str))

    def reclaim(self) -> None:
        """Treat every block as free, even those that arrays still point to."""
        self._free = defaultdict(list)
        for size, blocks in self._blocks.items():
            self._free[size] = [address for address, _ in reversed(blocks)]


class _Lease:
    __slots__ = ("__array_interface__", "_address", "_arena", "_free")

    def __init__(self, arena: Arena, free: list[int], shape: tuple[int, ...], typestr: str) -> None:
        self._arena, self._free, self._address = arena, free, free.pop()
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": typestr,
            "data": (self._address, False),
        }

    def __del__(self) -> None:
        self._free.append(self._address)
