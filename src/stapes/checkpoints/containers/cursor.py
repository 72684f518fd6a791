"""Reading a binary file from front to back, never trusting a length that it states."""

import struct
from pathlib import Path
from typing import BinaryIO

from stapes.errors import ModelError


class Cursor:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.offset = path, file.tell()
        self._file, self._size = file, path.stat().st_size

    @property
    def at_end(self) -> bool:
        return self.offset == self._size

    def skip(self, n_bytes: int) -> None:
        self._advance(n_bytes)
        self._file.seek(self.offset)

    def take(self, n_bytes: int) -> bytes:
        self._advance(n_bytes)
        return self._file.read(n_bytes)

    def text(self, n_bytes: int) -> str:
        return self.take(n_bytes).decode(errors="replace")

    def numbers(self, codes: str) -> tuple[int, ...]:
        """Read little-endian numbers, by the codes of `struct`."""
        return struct.unpack("<" + codes, self.take(struct.calcsize("<" + codes)))

    def count(self, code: str, most: int, things: str) -> int:
        (count,) = self.numbers(code)
        if count > most:
            raise ModelError(f"{self.path}: the file is damaged: it claims {count:,} {things}")
        return count

    def _advance(self, n_bytes: int) -> None:
        self.offset += n_bytes
        if self.offset > self._size:
            raise ModelError(
                f"{self.path}: the file is cut off or damaged: it has {self._size:,} bytes, "
                f"and needs {self.offset:,} or more; copy or download it again"
            )
