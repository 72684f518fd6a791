"""The Hugging Face cache, read by its documented layout, which saves huggingface_hub's slow import."""

import os
from pathlib import Path

from stapes.checkpoints.folders import CONFIG, GENERATION_CONFIG, VOCABULARIES, weight_files
from stapes.errors import ModelError
from stapes.util import model_store


def cache_folder() -> Path:
    """Return `cache_dir`, or else where huggingface_hub keeps models, by its own order of precedence."""
    if chosen := model_store.current.get().folder:
        return chosen
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser()


def repository_folder(repository: str, cache: Path | None = None) -> Path:
    return (cache or cache_folder()) / f"models--{repository.replace('/', '--')}"


def cached_snapshot(repository: str, revision: str | None = None, cache: Path | None = None) -> Path | None:
    """Return the folder of a branch, tag or commit (by default `main`), which may lack some or all files.

    `cache` is another cache to look in than the usual one.
    """
    folder = repository_folder(repository, cache)
    try:
        commit = (folder / "refs" / (revision or "main")).read_text(encoding="ascii").strip()
    except (OSError, ValueError):
        commit = revision or ""  # a commit has no file in refs
    return folder / "snapshots" / commit if commit.isalnum() else None


def absence_marker(snapshot: Path, name: str) -> Path:
    """Return the empty file by which the cache remembers that a commit has no file of this name."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name / name


def cached_model(repository: str) -> Path | None:
    """Return the snapshot of `main`, if it has every file that a download would bring."""
    snapshot = cached_snapshot(repository)
    if snapshot is None:
        return None
    for choices in ((CONFIG,), (GENERATION_CONFIG,), VOCABULARIES):
        present = any((snapshot / name).is_file() for name in choices)
        if not (present or all(absence_marker(snapshot, name).exists() for name in choices)):
            return None
    try:
        weight_files(snapshot)
    except (ModelError, FileNotFoundError):
        return None
    return snapshot
