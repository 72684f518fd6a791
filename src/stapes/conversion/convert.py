"""Writing a model in another format, whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from stapes.checkpoints import Checkpoint, ModelSource, locate, read_checkpoint, read_parakeet
from stapes.checkpoints.folders import TRAINING_RECORD, companion_files, usual_weights
from stapes.checkpoints.signatures import READABLE, identify
from stapes.checkpoints.sources import model_files
from stapes.checkpoints.training_record import record_text, sidecar_of
from stapes.conversion.targets import TARGETS, choose_target
from stapes.errors import OptionError, OutputError, missing_extra
from stapes.util.drafts import draft_folder, remove_stale_drafts
from stapes.util.files import writing
from stapes.util.log import announce
from stapes.util.output_files import Provenance, is_own_output, move_output, open_output, write_bytes

_MOST_RECORD_BYTES = 12 << 20  # our reader takes a GGUF header of 16 MB, and the vocabulary is in it too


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
    write = _model_writer(source, to)
    with writing(path):
        _protect(source, path)
        any_model = force and (target.is_folder or identify(path) in READABLE)
        provenance = Provenance(f"{source.path.resolve()} {source.fingerprint}", any_origin=any_model)
        record = record_text(source) if to != "coreml" else None
        is_inside = target.is_folder or (to == "gguf" and len(record or "") <= _MOST_RECORD_BYTES)
        with (_folder_atomically if target.is_folder else open_output)(path, provenance) as place:
            write(place, quantize, record if is_inside else None)
            if record is not None and isinstance(place, Path):
                (place / TRAINING_RECORD).write_text(record, encoding="utf-8")
        if record is not None and not is_inside:
            write_bytes(sidecar_of(path), record.encode(), provenance)
            announce(
                f"wrote {sidecar_of(path)}: keep it beside the model, so that eval knows its training rows"
            )
        elif not target.is_folder and sidecar_of(path).is_file() and is_own_output(sidecar_of(path)):
            sidecar_of(path).unlink()  # that of the model which was replaced


def _model_writer(source: ModelSource, to: str) -> Callable[[Any, str, str | None], None]:
    """Read the model, and return a function of a file or folder, a tensor type and a training record."""
    if source.family == "whisper":
        whisper = read_checkpoint(source)
        return lambda place, kind, record: _writer(to)(replace(whisper, training_record=record), place, kind)
    if to != "gguf":
        raise OptionError(
            f"{source.name}: Parakeet can be written only as gguf; {to} is for Whisper models, such as small"
        )
    from stapes.checkpoints.parakeet import gguf

    parakeet = read_parakeet(source)
    return lambda file, kind, _: gguf.write_model(parakeet, file, kind)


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
