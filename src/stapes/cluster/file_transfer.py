"""The files that a worker needs, described so that it can tell whether it sees the same ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from stapes.checkpoints.sources import ModelSource
from stapes.util.storage import NamedFile, Stamp, Url

_CHUNK_BYTES = 16 << 20


class InputFile(NamedTuple):
    name: str
    """As the user gave it."""
    address: str
    """An absolute path, or a Url."""
    stamp: Stamp
    job_number: int = 0
    """Tells apart the uses of a file that was given twice."""

    @classmethod
    def at(cls, name: str, job_number: int = 0) -> Self:
        address = name if isinstance(name, Url) else str(Path(name).absolute())
        return cls(name, address, _stamp(address), job_number)

    def is_here(self) -> bool:
        return _stamp(self.address) == self.stamp

    def open(self) -> BinaryIO:
        return self.address.open() if isinstance(self.address, Url) else Path(self.address).open("rb")

    def chunks(self) -> Iterator[bytes]:
        with NamedFile(self.name, self.open) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


class ModelBundle(NamedTuple):
    """The files of a model or an adapter, which lie in one folder."""

    path: str
    files: tuple[InputFile, ...]

    @classmethod
    def of(cls, source: ModelSource) -> Self:
        files = dict.fromkeys(source.files)
        return cls(str(source.path), tuple(InputFile.at(str(file)) for file in files))


def _stamp(address: str) -> Stamp:
    if isinstance(address, Url):
        return address.stamp()
    status = Path(address).stat()
    return Stamp(status.st_size, str(int(status.st_mtime)))  # network file systems round differently
