"""Models in the formats that other runtimes take, converted on first use and kept in the cache."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from stapes.checkpoints import Checkpoint, ModelSource, read_checkpoint
from stapes.conversion.targets import TARGETS
from stapes.engines.cache.seals import is_intact, seal
from stapes.errors import ModelError
from stapes.util.dirs import cache_folder
from stapes.util.drafts import draft_folder, remove_stale_drafts

VERSION = 2
"""Raise it with any change to what is written here."""

_STAMP = "stapes_origin.json"

Writer = Callable[[Checkpoint, Path, str], None]


def converted(
    source: ModelSource,
    to: str,
    dtype: str,
    read: Callable[[ModelSource], Checkpoint] = read_checkpoint,
    write: Writer | None = None,
) -> Path:
    """Return a cached folder with the model in that format and type. It is whole and undamaged."""
    origin = str(source.path.resolve())
    kind = f"{to}-{dtype}"
    digest = hashlib.sha256(ascii((VERSION, origin, source.fingerprint)).encode()).hexdigest()[:16]
    folder = cache_folder() / "converted" / f"{digest}-{kind}"
    remove_stale_drafts(folder.parent, r"\..*\.part")  # 0.1.0 named them otherwise here
    if is_intact(folder):
        return folder
    checkpoint = read(source)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        for old, made_from in converted_folders().items():
            outdated = str(made_from) == origin and old.name.endswith(kind) and old != folder
            if outdated or not made_from.exists():
                shutil.rmtree(old, ignore_errors=True)
        with draft_folder(folder.parent) as draft:
            (write or import_module(TARGETS[to].module).write_model)(checkpoint, draft, dtype)
            (draft / _STAMP).write_text(json.dumps({"origin": origin}))
            seal(draft)
            if source.is_private:
                draft.chmod(0o700)
            _publish(draft, folder)
    except OSError as error:
        raise ModelError(
            f"{folder.parent}: cannot keep the converted model there ({error.strerror or error}): "
            "set STAPES_CACHE to a folder that can be written and has room"
        ) from error
    return folder


def _publish(draft: Path, folder: Path) -> None:
    if not is_intact(folder):
        shutil.rmtree(folder, ignore_errors=True)
    try:
        draft.rename(folder)
    except OSError:
        if not is_intact(folder):  # otherwise another process was quicker
            raise


def converted_folders() -> dict[Path, Path]:
    """Map each folder in the cache to the model that it was made from."""
    origins = {}
    for stamp in (cache_folder() / "converted").glob(f"*/{_STAMP}"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            origins[stamp.parent] = Path(json.loads(stamp.read_bytes())["origin"])
    return origins
