"""The models that take room on this machine: downloads, and the copies that engines make of any model."""

import contextlib
import dataclasses
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from stapes.checkpoints import hub
from stapes.checkpoints.families import PARAKEET_TYPE
from stapes.checkpoints.folders import CONFIG, read_json
from stapes.checkpoints.hub.receipts import is_own_download
from stapes.checkpoints.speaker_models import SPEAKER_MODELS
from stapes.engines.cache.arrays import packed_files
from stapes.engines.cache.converted import converted_folders
from stapes.errors import ModelError, OptionError, OutputError
from stapes.util.dirs import cache_folder
from stapes.util.drafts import remove_stale_drafts
from stapes.util.files import size_on_disk


class StoredModel(NamedTuple):
    name: str
    """A hub id, or the path of the user's own model."""
    download: Path | None
    packed: tuple[Path, ...]
    """Files for the native engine, and folders for the others."""
    is_in_hub_cache: bool = False

    @property
    def is_foreign(self) -> bool:
        """Whether its download holds files that another program may have put there."""
        return self.is_in_hub_cache and self.download is not None and not is_own_download(self.download)

    @property
    def download_bytes(self) -> int:
        # The hub's library links snapshots to blobs, and those perhaps to a store outside the folder.
        files = (
            {path.resolve() for path in self.download.rglob("*") if path.is_file()} if self.download else ()
        )
        return sum(file.stat().st_size for file in files)

    @property
    def packed_bytes(self) -> int:
        return sum(map(size_on_disk, self.packed))


def stored_models() -> list[StoredModel]:
    """List what is downloaded or packed. Of the hub's cache, which others share, only Whispers count."""
    downloads = {
        folder.name.removeprefix("models--").replace("--", "/"): folder
        for folder in hub.cache_folder().glob("models--*")
    }
    packed = defaultdict(list)
    for file, origin in (packed_files() | converted_folders()).items():
        owner = (name for name, folder in downloads.items() if origin.is_relative_to(folder.resolve()))
        packed[next(owner, str(origin))].append(file)
    names = {name for name, folder in downloads.items() if _is_ours(name, folder)} | packed.keys()
    models = {
        name: StoredModel(name, downloads.get(name), tuple(packed[name]), name in downloads)
        for name in sorted(names)
    }
    # A model that was sent to this machine's Ray workers counts as a download.
    for folder in sorted(cache_folder().glob("received/*/")):
        inside = [name for name in models if Path(name).is_relative_to(folder.resolve())]
        name = f"received/{folder.name}"
        copies = tuple(path for one in inside for path in models.pop(one).packed)
        models[name] = StoredModel(name, folder, copies)
    for name, model in SPEAKER_MODELS.items():
        if model.path.is_file():
            models[name] = StoredModel(name, model.path.parent, ())
    return list(models.values())


def find_stored(name: str) -> StoredModel:
    meant = (name, hub.REPOSITORIES.get(name.lower()), str(Path(name).resolve()))
    stored = stored_models()
    found = [model for wanted in meant for model in stored if model.name == wanted]
    if not found:
        raise OptionError(f"{name}: it is neither downloaded nor packed; stapes models lists what is")
    return found[0]


def remove_stored(model: StoredModel, *, keep_download: bool) -> None:
    """Remove a model's packed copies and its download, but never the user's own files."""
    try:
        for path in model.packed:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        if model.download and not keep_download:
            if model.is_in_hub_cache:
                _remove_from_hub_cache(model.download)
            if model.download.exists():
                shutil.rmtree(model.download)
    except OSError as error:
        raise OutputError(
            f"{error.filename or model.name}: cannot be removed: {error.strerror or error}"
        ) from error


def remove_leftovers() -> None:
    """Remove the drafts that killed processes left in the cache."""
    for folder in (cache_folder(), *cache_folder().glob("*/"), *cache_folder().glob("received/*/")):
        remove_stale_drafts(folder)


def _remove_from_hub_cache(folder: Path) -> None:
    """Have the hub's library remove a repository, as it alone knows which shared blobs others still need."""
    from huggingface_hub import scan_cache_dir

    cache = scan_cache_dir(folder.parent)
    # It finds a revision by its commit, which a copy of the repository under another name has too.
    repositories = frozenset(one for one in cache.repos if one.repo_path.name == folder.name)
    commits = [revision.commit_hash for one in repositories for revision in one.revisions]
    dataclasses.replace(cache, repos=repositories).delete_revisions(*commits).execute()


def _is_ours(name: str, folder: Path) -> bool:
    for path in folder.glob(f"snapshots/*/{CONFIG}"):
        with contextlib.suppress(ModelError, OSError):
            config = read_json(path)
            if config.get("model_type") in ("whisper", PARAKEET_TYPE) or "suppress_ids_begin" in config:
                return True
    return name in hub.REPOSITORIES.values()
