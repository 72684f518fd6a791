"""Writing a model in another format, whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from stapes.checkpoints import Checkpoint, ModelSource, locate, read_checkpoint
from stapes.checkpoints.folders import TRAINING_RECORD, companion_files, usual_weights
from stapes.checkpoints.signatures import READABLE, identify
from stapes.checkpoints.sources import model_files
from stapes.conversion.targets import TARGETS, choose_target
from stapes.errors import OptionError, OutputError, missing_extra
from stapes.util.drafts import draft_folder, remove_stale_drafts
from stapes.util.files import writing
from stapes.util.output_files import Provenance, move_output, open_output


def convert(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    to: str | None = None,
    quantize: str | None = None,
    adapter: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> None:
    """Write a model, given as to `load`, in the format `to` and the type `quantize`.

    The format defaults to that of the destination's extension. `force` replaces what is already there.
    """
    path = Path(destination)
    to, quantize = choose_target(path, to, quantize)
    _check_destination(path, TARGETS[to].is_folder, force)
    _writer(to)  # a missing extra should not wait for a download
    write_model(locate(source, adapter), path, to, quantize, force=force)


def _check_destination(path: Path, is_folder: bool, force: bool) -> None:
    with writing(path):
        if not Path(os.path.realpath(path)).parent.is_dir():
            raise OutputError(f"{path}: cannot be written: its folder does not exist")
        if not path.exists():
            return
        if not (path.is_dir() if is_folder else path.is_file()):
            wrong = (
                "this format is a folder, and that is not"
                if is_folder
                else "it is a folder or a device, not a file"
            )
            raise OutputError(f"{path}: cannot be written: {wrong}")
        remove_stale_drafts(path if is_folder else path.parent)
        if not force and (not is_folder or any(path.iterdir())):
            raise OptionError(f"{path}: it already exists; name another, or replace it with `force`")


def write_model(source: ModelSource, path: Path, to: str, quantize: str, *, force: bool = False) -> None:
    """Write a model, and keep what it replaces unless stapes made that from it, or with `force` from any."""
    target = TARGETS[to]
    _check_destination(path, target.is_folder, force=True)
    checkpoint = read_checkpoint(source)
    with writing(path):
        _protect(source, path)
        any_model = force and (target.is_folder or identify(path) in READABLE)
        provenance = Provenance(f"{source.path.resolve()} {source.fingerprint}", any_origin=any_model)
        with (_folder_atomically if target.is_folder else open_output)(path, provenance) as place:
            _writer(to)(checkpoint, place, quantize)
            record = source.files[0].with_name(TRAINING_RECORD)
            if isinstance(place, Path) and to != "coreml" and record.is_file():
                shutil.copyfile(record, place / TRAINING_RECORD)


def lost_training_record(source: str | os.PathLike[str], destination: Path) -> Path | None:
    """Return the list of rows that a model was tuned on, if its copy in one file has none beside it.

    Evaluation needs that list to leave those rows out.
    """
    path = locate(source).path
    record = (path if path.is_dir() else path.parent) / TRAINING_RECORD
    return record if record.is_file() and not destination.with_name(TRAINING_RECORD).exists() else None


def _writer(to: str) -> Callable[[Checkpoint, Any, str], None]:
    try:
        return cast(Callable[[Checkpoint, Any, str], None], import_module(TARGETS[to].module).write_model)
    except ImportError as error:
        raise missing_extra(f"writing {to}", "convert", error) from error


def _protect(source: ModelSource, path: Path) -> None:
    """Refuse a destination that is one of the model's own files or folders."""
    files = [file for one in (source, source.base) if one for file in model_files(one.path)]
    if path.exists() and any(path.samefile(own) for file in files for own in (file, file.parent)):
        raise OutputError(f"{path}: the model is being read from there: save it under another name")


@contextmanager
def _folder_atomically(path: Path, provenance: Provenance) -> Iterator[Path]:
    """Yield a draft folder whose files move to `path` if the block succeeds.

    In a folder that exists, the new model takes the place of the old one, and other files stay.
    """
    path = Path(os.path.realpath(path))
    with draft_folder(path if path.exists() else path.parent) as draft:
        yield draft
        if path.exists():
            _refuse_mixing(path, draft)
        move_output(draft, path, provenance)


def _refuse_mixing(path: Path, draft: Path) -> None:
    """Raise if another format's weights or settings would stay, and could be read in place of the new."""
    written = {file.name for file in draft.iterdir()}
    present = (*usual_weights(path), *companion_files(path), *path.glob(TRAINING_RECORD))
    if stale := [file for file in present if file.name not in written]:
        raise OutputError(
            f"{path}: it holds another model's {stale[0].name}: remove that, or name another folder"
        )
