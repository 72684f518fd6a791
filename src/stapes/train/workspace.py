"""The output folder of a run, and the checkpoint that lies in it until the run is finished."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from stapes.checkpoints.folders import WEIGHTS
from stapes.errors import OptionError, OutputError
from stapes.util.drafts import remove_stale_drafts
from stapes.util.files import write_atomically
from stapes.util.output_files import Provenance, move_output

CHECKPOINT_FOLDER = "stapes-checkpoint"
FORMAT_VERSION = 1


class Workspace:
    def __init__(self, output: Path) -> None:
        self.output, self._folder = output, output / CHECKPOINT_FOLDER
        # The files' names, and the keys within them, are a stored format.
        self._prepared, self._state = self._folder / "lessons.pt", self._folder / "state.pt"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the output folder. A run that ends before its first checkpoint leaves nothing behind."""
        output, existed = self.output, self.output.exists()
        if existed and not output.is_dir():
            raise OptionError(f"{output}: it is a file; name a new folder")
        if existed and not self._prepared.exists() and any(one != self._folder for one in output.iterdir()):
            raise OptionError(f"{output}: it already has files in it; name a new folder, or remove that one")
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._folder / "lock").acquire(timeout=0)
        except Timeout:
            raise OutputError(f"{output}: another stapes is tuning a model there") from None
        try:
            with lock:
                with suppress(OSError):  # FAT has no modes
                    self._folder.chmod(self._folder.stat().st_mode & ~0o077)  # it holds the data's texts
                remove_stale_drafts(self._folder)
                yield
        finally:
            if not self._prepared.exists():
                shutil.rmtree(self._folder, ignore_errors=True)
                with suppress(OSError):
                    if not existed:
                        output.rmdir()

    def load_prepared(self, signature: dict[str, Any]) -> dict[str, Any] | None:
        """Return what an earlier run prepared. Raises if it made progress with another `signature`."""
        if (saved := self._load(self._prepared)) is None:
            return None
        if not (changed := [name for name in signature if saved["signature"].get(name) != signature[name]]):
            return saved
        if self._state.exists():
            raise OptionError(
                f"{self.output}: it holds an unfinished run that differs in {', '.join(changed)}; "
                "resume that with its own command, remove it, or name a new folder"
            )
        return None

    def save_prepared(self, signature: dict[str, Any], prepared: dict[str, Any]) -> None:
        self._state.unlink(missing_ok=True)
        self._save(self._prepared, prepared | {"signature": signature})

    def load_state(self) -> dict[str, Any] | None:
        return self._load(self._state)

    def save_state(self, state: dict[str, Any]) -> None:
        self._save(self._state, state)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """Lend an empty folder, on the disk that the user chose for the output."""
        folder = self._folder / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, draft: Path) -> None:
        """Move a draft's files into the output, the weights last, so that no half of a model loads."""
        for path in sorted(draft.iterdir(), key=lambda path: path.name == WEIGHTS):
            move_output(path, self.output / path.name, Provenance("finetune"))

    def finish(self) -> None:
        self._prepared.unlink()

    def _save(self, path: Path, content: dict[str, Any]) -> None:
        try:
            with write_atomically(path, private=True) as file:
                torch.save(content | {"format_version": FORMAT_VERSION}, file)
        except (OSError, RuntimeError) as error:
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise OutputError(f"{path}: cannot be written: {getattr(cause, 'strerror', cause)}") from error

    def _load(self, path: Path) -> dict[str, Any] | None:
        if not path.exists():
            return None
        try:
            with zipfile.ZipFile(path) as archive:  # PyTorch writes checksums, and does not read them
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(damaged)
            content: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
            newer = content["format_version"] > FORMAT_VERSION
        except Exception as error:  # an unpickler may raise anything
            raise OutputError(
                f"{path}: the checkpoint is damaged; remove {self.output} to start again"
            ) from error
        if newer:
            raise OutputError(f"{path}: it was written by a newer stapes; upgrade to resume it")
        return content
