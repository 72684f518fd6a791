"""Blocks from all through a file, to tell it from others without reading gigabytes."""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Sampling(NamedTuple):
    """Which blocks are read. Stored keys hold their checksums, so a caller's numbers must never change."""

    blocks: int
    block_bytes: int
    pinned_above: int | None = None
    """If set, a file up to this size is read whole, and a larger one's last block ends at its end."""

    def offsets(self, size: int) -> Iterable[int]:
        if self.pinned_above is None:
            return range(0, size, max(self.block_bytes, size // self.blocks))
        if size <= self.pinned_above:
            return range(0, size, self.block_bytes)
        return ((size - self.block_bytes) * number // (self.blocks - 1) for number in range(self.blocks))


def sampled_blocks(path: Path, sampling: Sampling) -> Iterator[bytes]:
    with path.open("rb") as file:
        for offset in sampling.offsets(os.fstat(file.fileno()).st_size):
            file.seek(offset)
            yield file.read(sampling.block_bytes)


def sampled_crc(path: Path, sampling: Sampling) -> int:
    return zlib.crc32(b"".join(sampled_blocks(path, sampling)))
