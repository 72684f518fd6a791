"""Whether an output can be written, and what it would overwrite, found out before the work begins."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stapes.errors import OutputError
from stapes.util.storage import Url
from stapes.writers.destination import descriptor_of

STDOUT = Path("/dev/stdout")  # only a name for descriptor 1, so it serves on Windows too

# A model's folder may be the working folder, so only what belongs to the model is protected.
_MODEL_FILES = (
    "*.safetensors",
    "*.safetensors.index.json",
    "*config.json",
    "*model.bin",
    "added_tokens.json",
    "merges.txt",
    "normalizer.json",
    "pytorch_model*.bin",
    "special_tokens_map.json",
    "tokenizer.json",
    "vocab.json",
    "vocabulary.*",
)


def model_files(model: str | Path) -> list[Path]:
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path's version raises for an unknown user)
    if path.is_dir() or path.suffix == ".safetensors":
        folder = path if path.is_dir() else path.parent
        return [file for name in _MODEL_FILES for file in folder.glob(name)]
    return [path] if path.is_file() else []


def identity(path: Path | Url) -> tuple[int, int] | str:
    """Equal for two names of one file, through links and letter case."""
    if isinstance(path, Url):
        return path
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def check_file(path: Path) -> None:
    with _blaming(path):
        if (descriptor := 1 if path == STDOUT else descriptor_of(path)) is not None:
            os.fstat(descriptor)
        elif path.is_dir():
            raise OutputError(f"{path}: cannot write: it is a folder")
        elif path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def check_folder(folder: Path, target: Path) -> None:
    """Only trying tells: permission bits say nothing of read-only mounts, quotas and access lists."""
    probe = folder / _probe_name()
    with _blaming(target):
        if not folder.is_dir():
            raise OutputError(f"{target}: cannot write: its folder does not exist")
        try:
            probe.touch(exist_ok=False)
        finally:
            with suppress(OSError):
                probe.unlink()


def make_folder(folder: Path) -> None:
    with _blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    check_folder(folder, folder)


def check_store(folder: Url, target: Url) -> None:
    probe = folder / _probe_name()
    with _blaming(target):
        probe.write_bytes(b"")
    with suppress(OSError):
        probe.unlink()


def _probe_name() -> str:
    return f".stapes-{os.urandom(6).hex()}.part"


@contextmanager
def _blaming(path: Path | Url) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {error.strerror}") from error
