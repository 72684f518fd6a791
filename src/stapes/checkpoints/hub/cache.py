"""Model names, and the Hugging Face cache. Reading it ourselves saves huggingface_hub's slow import."""

import os
from pathlib import Path

from stapes.checkpoints.folders import CONFIG, GENERATION_CONFIG, VOCABULARIES, weight_files
from stapes.errors import ModelError

REPOSITORIES = {
    **{
        size + language: f"openai/whisper-{size}{language}"
        for size in ("tiny", "base", "small", "medium")
        for language in ("", ".en")
    },
    "large-v1": "openai/whisper-large",
    "large-v2": "openai/whisper-large-v2",
    "large-v3": "openai/whisper-large-v3",
    "large": "openai/whisper-large-v3",
    "large-v3-turbo": "openai/whisper-large-v3-turbo",
    "turbo": "openai/whisper-large-v3-turbo",
    **{
        f"distil-{size}": f"distil-whisper/distil-{size}"
        for size in ("small.en", "medium.en", "large-v2", "large-v3", "large-v3.5")
    },
}


def cache_folder() -> Path:
    """Where huggingface_hub keeps models, by its own order of precedence."""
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
    """The empty file by which the cache remembers that a commit has no file of this name."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name / name


def cached_model(repository: str) -> Path | None:
    """The snapshot, if it has every file that a download would bring."""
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


def model_folder(repository: str) -> Path:
    if snapshot := cached_model(repository):
        return snapshot
    from stapes.checkpoints.hub.download import download

    return download(repository, weights=True)


def vocabulary_file(repository: str) -> Path:
    """The repository's vocabulary, without its weights."""
    snapshot = cached_snapshot(repository)
    if snapshot is None or not any((snapshot / name).is_file() for name in VOCABULARIES):
        from stapes.checkpoints.hub.download import download

        snapshot = download(repository, weights=False)
    for name in VOCABULARIES:
        if (snapshot / name).is_file():
            return snapshot / name
    raise ModelError(f"{repository}: the repository has no vocabulary")
