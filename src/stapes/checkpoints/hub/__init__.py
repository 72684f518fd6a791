"""The Hugging Face hub: model names, and their files from the cache or else by a download."""

from pathlib import Path

from stapes.checkpoints.folders import VOCABULARIES
from stapes.checkpoints.hub.cache import cache_folder, cached_model, cached_snapshot, repository_folder
from stapes.errors import ModelError
from stapes.util import model_store

__all__ = [
    "REPOSITORIES",
    "cache_folder",
    "cached_model",
    "cached_snapshot",
    "is_stock",
    "model_folder",
    "repository_folder",
    "vocabulary_file",
]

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
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "parakeet-tdt-0.6b-v3": "nvidia/parakeet-tdt-0.6b-v3",
}


def is_stock(name: str) -> bool:
    """Return whether this is the name or the hub id of a model as its makers published it."""
    return name.lower() in (*REPOSITORIES, *REPOSITORIES.values())


def model_folder(repository: str) -> Path:
    """Return the folder of the repository's model, downloading what is missing."""
    return cached_model(repository) or _download(repository, weights=True)


def vocabulary_file(repository: str) -> Path:
    """Return the repository's vocabulary, downloading it if need be, but not the weights."""
    snapshot = cached_snapshot(repository)
    if snapshot is None or not any((snapshot / name).is_file() for name in VOCABULARIES):
        snapshot = _download(repository, weights=False)
    for name in VOCABULARIES:
        if (snapshot / name).is_file():
            return snapshot / name
    raise ModelError(f"{repository}: the repository has no vocabulary")


def _download(repository: str, *, weights: bool) -> Path:
    if model_store.current.get().offline:
        raise ModelError(
            f"{repository}: the model is not in {cache_folder()}, and `offline` is set: "
            f"fetch it with stapes models download {repository}"
        )
    from stapes.checkpoints.hub.download import download

    return download(repository, weights=weights)
