"""What runs on the cluster: one loaded model, which turns recordings into results."""

import hashlib
import shutil
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple, cast

import stapes
from stapes.cluster.file_transfer import InputFile, ModelBundle
from stapes.errors import AudioError, OptionError
from stapes.results import Result
from stapes.util.dirs import cache_folder
from stapes.util.files import write_atomically
from stapes.util.notices import redirect
from stapes.util.storage import NamedFile, Url


class WorkerFailure(NamedTuple):
    message: str
    is_transient: bool
    """The bytes did not arrive, which says nothing against the recording."""
    kind: type[AudioError] = AudioError


class Worker:
    """A Ray actor."""

    def __init__(self) -> None:
        self._received: dict[InputFile, BinaryIO] = {}
        self._unreachable: set[str] = set()
        self._warnings: list[str] = []

    def host_and_version(self) -> tuple[str, str]:
        return socket.gethostname(), stapes.__version__

    def missing_files(self, files: Sequence[InputFile]) -> list[InputFile]:
        """Return the files that this machine does not see, which the driver must send."""
        return [file for file in files if not self._sees(file)]

    def missing_model_files(self, bundle: ModelBundle) -> list[InputFile]:
        if all(map(self._sees, bundle.files)):
            return []
        return [file for file in bundle.files if not _copy_of(bundle, file.address).is_file()]

    def receive(self, file: InputFile, chunk: bytes) -> None:
        if file not in self._received:
            # It has no name, so that it goes even if this process is killed.
            self._received[file] = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
        self._received[file].write(chunk)

    def load(
        self,
        bundles: Sequence[ModelBundle],
        load_options: dict[str, Any],
        options: dict[str, Any],
        speaker_networks: Sequence[ModelBundle],
    ) -> str:
        """Load the model and perhaps its adapter, which `bundles` are, and return how it runs."""
        model, *adapter = map(self._unpack, bundles)
        load_options["adapter"] = adapter[0] if adapter else None
        with redirect(self._warnings.append):
            self._model = stapes.load(model, **load_options)
            if speaker_networks:
                embedding, segmentation = map(self._unpack, speaker_networks)
                options = options | {"speaker_model": str(embedding)}
                self._model.diarizer(str(embedding), segmentation)
            self._model.check_options(**options)
        self._options = options
        return self._model.placement

    def transcribe(
        self, batch: Sequence[Sequence[InputFile]]
    ) -> tuple[list[Result | WorkerFailure], list[str]]:
        """Return an outcome for each recording (one file, or those of a dialogue), and the warnings."""
        outcomes: list[Result | WorkerFailure] = []
        with redirect(self._warnings.append), ExitStack() as opened:
            audios = [[opened.enter_context(self._open(file)) for file in files] for files in batch]
            recordings = [files if len(files) > 1 else files[0] for files in audios]
            for stream in self._model.stream_many(recordings, **self._options):
                try:
                    outcomes.append(stream.result())
                except AudioError as error:
                    outcomes.append(
                        WorkerFailure(str(error), isinstance(error.__cause__, OSError), type(error))
                    )
        self._received.clear()
        noted, self._warnings = self._warnings, []
        return outcomes, noted

    def _sees(self, file: InputFile) -> bool:
        # A store that is out of reach can take a minute to say so, which is too long to wait for every file.
        store = file.address.partition("://")[0] if isinstance(file.address, Url) else None
        if store not in self._unreachable:
            with suppress(OSError, OptionError):
                return file.is_here()
            if store is not None:
                self._unreachable.add(store)
        return False

    def _open(self, file: InputFile) -> BinaryIO:
        if (copy := self._received.pop(file, None)) is None:
            return cast(BinaryIO, NamedFile(file.name, file.open))
        copy.seek(0)
        return cast(BinaryIO, NamedFile(file.name, lambda: copy))

    def _unpack(self, bundle: ModelBundle) -> Path:
        if all(map(self._sees, bundle.files)):
            return Path(bundle.path)
        for file in bundle.files:
            path = _copy_of(bundle, file.address)
            with self._open(file) as content:
                if not path.is_file():  # another worker on this machine may have been quicker
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with write_atomically(path, private=True) as copy:
                        shutil.copyfileobj(content, copy)
        is_file = any(file.address == bundle.path for file in bundle.files)
        return _copy_of(bundle, bundle.path) if is_file else path.parent


def _copy_of(bundle: ModelBundle, address: str) -> Path:
    """Return where this machine keeps a file of the driver's model, for later runs too."""
    # This text is a stored format: another would make every node receive its models again.
    files = ", ".join(
        f"File(name={file.name!a}, address={file.address!a}, "
        f"stamp=Stamp(size={file.stamp.size}, version={file.stamp.version!a}), user=0)"
        for file in bundle.files
    )
    text = f"ModelParcel(path={bundle.path!a}, files=({files}{',' * (len(bundle.files) == 1)}))"
    folder = hashlib.sha256(text.encode()).hexdigest()[:16]
    return cache_folder() / "received" / folder / PureWindowsPath(address).name  # either kind of slash
