"""What runs on the cluster: one loaded model, which turns recordings into results."""

import hashlib
import shutil
import socket
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple, cast

import stapes
from stapes.cluster.file_transfer import File, ModelParcel
from stapes.errors import AudioError, OptionError
from stapes.results import Result
from stapes.util.dirs import cache_folder
from stapes.util.files import write_atomically
from stapes.util.storage import NamedFile, Url


class Failure(NamedTuple):
    message: str
    passing: bool
    """The bytes did not arrive, which says nothing against the recording."""


class Worker:
    """A Ray actor."""

    def __init__(self) -> None:
        self._received: dict[File, BinaryIO] = {}
        self._unreachable: set[str] = set()
        self._warnings: list[str] = []

    def introduce(self) -> tuple[str, str]:
        return socket.gethostname(), stapes.__version__

    def lacking(self, files: Sequence[File]) -> list[File]:
        """Those that the driver must send."""
        return [file for file in files if not self._sees(file)]

    def lacking_of_model(self, parcel: ModelParcel) -> list[File]:
        if all(map(self._sees, parcel.files)):
            return []
        return [file for file in parcel.files if not _copy_of(parcel, file.address).is_file()]

    def receive(self, file: File, chunk: bytes) -> None:
        if file not in self._received:
            # It has no name, so that it goes even if this process is killed.
            self._received[file] = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
        self._received[file].write(chunk)

    def load(
        self, parcels: Sequence[ModelParcel], load_options: dict[str, Any], options: dict[str, Any]
    ) -> str:
        """`parcels` are the model and perhaps its adapter. Returns how it runs."""
        model, *adapter = map(self._unpack, parcels)
        load_options["adapter"] = adapter[0] if adapter else None
        with self._noting_warnings():
            self._model = stapes.load(model, **load_options)
            self._model.stream_many([], **options)  # checks them
        self._options = options
        return self._model.placement

    def transcribe(self, batch: Sequence[Sequence[File]]) -> tuple[list[Result | Failure], list[str]]:
        """An outcome for each recording, which is one file or those of a dialogue, and the warnings."""
        outcomes: list[Result | Failure] = []
        with self._noting_warnings(), ExitStack() as opened:
            audios = [[opened.enter_context(self._open(file)) for file in files] for files in batch]
            recordings = [files if len(files) > 1 else files[0] for files in audios]
            for stream in self._model.stream_many(recordings, **self._options):
                try:
                    outcomes.append(stream.result())
                except AudioError as error:
                    outcomes.append(Failure(str(error), isinstance(error.__cause__, OSError)))
        self._received.clear()
        noted, self._warnings = self._warnings, []
        return outcomes, noted

    def _sees(self, file: File) -> bool:
        # A store that is out of reach can take a minute to say so, which is too long to wait for every file.
        store = file.address.partition("://")[0] if isinstance(file.address, Url) else None
        if store not in self._unreachable:
            with suppress(OSError, OptionError):
                return file.is_here()
            if store is not None:
                self._unreachable.add(store)
        return False

    def _open(self, file: File) -> BinaryIO:
        if (copy := self._received.pop(file, None)) is None:
            return cast(BinaryIO, NamedFile(file.name, file.open))
        copy.seek(0)
        return cast(BinaryIO, NamedFile(file.name, lambda: copy))

    def _unpack(self, parcel: ModelParcel) -> Path:
        if all(map(self._sees, parcel.files)):
            return Path(parcel.path)
        for file in parcel.files:
            path = _copy_of(parcel, file.address)
            with self._open(file) as content:
                if not path.is_file():  # another worker on this machine may have been quicker
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with write_atomically(path) as copy:
                        shutil.copyfileobj(content, copy)
        is_file = any(file.address == parcel.path for file in parcel.files)
        return _copy_of(parcel, parcel.path) if is_file else path.parent

    @contextmanager
    def _noting_warnings(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", stapes.StapesWarning)
            yield
        self._warnings += [str(warning.message) for warning in caught]


def _copy_of(parcel: ModelParcel, address: str) -> Path:
    """Where this machine keeps a file of the driver's model, for later runs too."""
    folder = hashlib.sha256(ascii(parcel).encode()).hexdigest()[:16]
    return cache_folder() / "received" / folder / PureWindowsPath(address).name  # either kind of slash
