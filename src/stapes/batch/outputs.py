"""Writing a transcript, and checking beforehand that it can be written and overwrites no input."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from stapes.batch.model_paths import model_paths
from stapes.batch.naming import STDIN
from stapes.batch.request import BatchRequest
from stapes.errors import OptionError, OutputError
from stapes.util.drafts import draft_file, remove_stale_drafts
from stapes.util.storage import Location, Url, location_of
from stapes.writers.destination import descriptor_of, is_stream, put

STDOUT = Path("/dev/stdout")  # only a name for descriptor 1, so it serves on Windows too
_PROBE = ".stapes-probe.part"  # always the same, so that each run removes one that a killed run left


def write_output(
    location: Location, content: str | bytes, origin: str | None, previous: str | None = None
) -> str | None:
    """Write a whole transcript as `put` does, or raise OutputError."""
    with _blaming(location):
        return put(location, content.encode() if isinstance(content, str) else content, origin, previous)


def is_output_stream(location: Location) -> bool:
    """Return whether this is a pipe or a device, which is written in place."""
    return isinstance(location, Path) and (location == STDOUT or is_stream(location))


def refuse_overwriting(request: BatchRequest, recordings: Sequence[str], outputs: Sequence[Location]) -> None:
    """Raise OptionError if an output is the same file as something that the run reads, or as another."""
    if not outputs and request.save is None:
        return
    taken = {_identity(file): "the model" for part in request.model_parts for file in model_paths(part)}
    taken |= {_identity(path): role for path, role in request.sources.items()}
    for name in recordings:
        if name != STDIN:
            taken[_identity(location_of(name))] = f"the recording {name}"
        else:
            with suppress(OSError):  # standard input may be redirected from a file
                taken[os.fstat(0).st_dev, os.fstat(0).st_ino] = "the recording on standard input"
    for path in filter(None, [request.save, *outputs]):
        identity = _identity(path)
        if identity in taken and not is_output_stream(path):
            raise OptionError(f"{path}: writing there would overwrite {taken[identity]}")
        taken[identity] = "the saved model" if path is request.save else f"the transcript {path}"


def _identity(location: Location) -> tuple[int, int] | str:
    """Return a value that is equal for two names of one file, through links and letter case."""
    if isinstance(location, Url):
        return location
    try:
        status = location.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(location))
    return status.st_dev, status.st_ino


def check_file(path: Location) -> None:
    """Raise OutputError if what is there cannot be replaced. A store tells only when it is tried."""
    if isinstance(path, Url):
        return
    with _blaming(path):
        if (descriptor := 1 if path == STDOUT else descriptor_of(path)) is not None:
            os.fstat(descriptor)
        elif path.is_dir():
            raise OutputError(f"{path}: cannot write: it is a folder")
        elif path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def check_folder(folder: Location, target: Location) -> None:
    """Raise OutputError, which names `target`, unless a file can be made in `folder`.

    Only trying tells: permission bits say nothing of read-only mounts, quotas and access lists.
    """
    with _blaming(target):
        if isinstance(folder, Url):
            _probe(folder / _PROBE)
            return
        if not folder.is_dir():
            raise OutputError(f"{target}: cannot write: its folder does not exist")
        remove_stale_drafts(folder)
        with draft_file(folder, private=True):
            pass


def make_folder(folder: Path) -> None:
    with _blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    check_folder(folder, folder)


def _probe(url: Url) -> None:
    """Write a file and read it, as a store that cannot be read would not show what a transcript replaces."""
    try:
        url.write_bytes(b"")
    except KeyboardInterrupt:
        _remove(url)
        raise
    try:
        with suppress(FileNotFoundError):  # another run's check has removed it
            url.read_bytes()
    finally:
        _remove(url)


def _remove(probe: Url) -> None:
    with suppress(OSError):
        probe.unlink()


@contextmanager
def _blaming(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{location}: cannot write: {error.strerror or error}") from error
