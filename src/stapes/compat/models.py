"""Finding and loading a model by either library's name for it, without a second download of its weights."""

import os
from pathlib import Path
from typing import Any, NamedTuple, cast

from stapes import hardware
from stapes.api import Model, load
from stapes.checkpoints import hub
from stapes.checkpoints.folders import CONFIG, CTRANSLATE2_WEIGHTS, GENERATION_CONFIG, VOCABULARIES, WEIGHTS
from stapes.compat.arguments import warn_ignored
from stapes.compat.errors import familiar_errors
from stapes.devices import installed
from stapes.devices.families import expected_abilities
from stapes.engines import ModelSpec
from stapes.errors import ModelError, OptionError
from stapes.model.variants import PARAKEET, WHISPER, Abilities
from stapes.options import Precision

_FILES = [CONFIG, GENERATION_CONFIG, *VOCABULARIES, WEIGHTS, CTRANSLATE2_WEIGHTS]


def _converted_repository(name: str) -> str:
    if name.endswith("turbo"):
        return "mobiuslabsgmbh/faster-whisper-large-v3-turbo"
    if name == "distil-large-v3.5":
        return "distil-whisper/distil-large-v3.5-ct2"
    if name.startswith("distil-"):
        return f"Systran/faster-distil-whisper-{name.removeprefix('distil-')}"
    return f"Systran/faster-whisper-{'large-v3' if name == 'large' else name}"


CONVERTED = {name: _converted_repository(name) for name in hub.REPOSITORIES if name not in PARAKEET.names}
"""Where faster-whisper gets each named model."""
_ORIGINALS = {converted: hub.REPOSITORIES[name] for name, converted in CONVERTED.items()}


class DownloadOptions(NamedTuple):
    """The keywords of huggingface_hub's `snapshot_download`."""

    cache_dir: str | os.PathLike[str] | None = None
    local_files_only: bool = False
    revision: str | None = None
    token: str | bool | None = None
    local_dir: str | os.PathLike[str] | None = None


def model_folder(name: str, download: DownloadOptions) -> Path:
    """Return the folder of a name or a hub id: any copy that is on this machine, or else a download."""
    _check_is_whisper(name, expected_abilities(name))
    asked = CONVERTED.get(name, name)
    if "/" not in asked:
        raise ModelError(f"{name}: no such model, file or folder: the names are {', '.join(CONVERTED)}")
    # A revision is one of the repository that was asked for.
    source = asked if download.revision else _ORIGINALS.get(asked, asked)
    if download.local_dir is None:
        caches = (
            [hub.cache_folder()] if download.cache_dir is None else [download.cache_dir, hub.cache_folder()]
        )
        for cache in caches:
            for repository in (source, asked):
                if folder := _complete_snapshot(Path(cache).expanduser(), repository, download.revision):
                    return folder
        if download.local_files_only:
            raise ModelError(f"{name}: the model is not downloaded yet, and local_files_only is set")
    return hub.model_folder(source) if download == DownloadOptions() else _download(source, download)


def _check_is_whisper(name: str, abilities: Abilities) -> None:
    """Both libraries promise a detected language, prompts and Whisper's tokens."""
    if abilities is not WHISPER:
        raise ModelError(
            f"{name}: this interface takes only Whisper models, such as small and turbo; "
            f"stapes.load takes {abilities.title}"
        )


def whisper_spec(model: Model) -> ModelSpec:
    """Return the shape and vocabulary of a model from `load_as_asked`."""
    return cast(ModelSpec, model.spec)


def _complete_snapshot(cache: Path, repository: str, revision: str | None) -> Path | None:
    if (snapshot := hub.cached_snapshot(repository, revision, cache)) is None:
        return None
    # An interrupted download leaves only some of these.
    needs = (
        [(CONFIG,), VOCABULARIES, (CTRANSLATE2_WEIGHTS,)],
        [(CONFIG,), VOCABULARIES, (WEIGHTS,), (GENERATION_CONFIG,)],
    )
    whole = any(all(any((snapshot / name).is_file() for name in one) for one in need) for need in needs)
    return snapshot if whole else None


def _download(repository: str, download: DownloadOptions) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(str(snapshot_download(repository, allow_patterns=_FILES, **download._asdict())))
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"{repository}: cannot download it: {cause:.200}") from error


def load_as_asked(
    model: str | Path, precision: Precision | None, argument: tuple[str, object], **settings: Any
) -> Model:
    """Load a model, falling back with a warning if this device lacks the precision.

    `argument` is the caller's own name and value for the precision.
    """
    settings["device"] = _our_device(settings["device"])
    with familiar_errors():
        _check_is_whisper(str(model), expected_abilities(model))
        try:
            return load(model, precision=precision, **settings)
        except OptionError as error:
            if precision is None:
                raise
            loaded = load(model, **settings)  # fails too if the precision was not the cause
            warn_ignored(*argument, f"{error}; running in {loaded.precision}")
            return loaded


def _our_device(device: str) -> str:
    """Translate `cuda`, which to PyTorch and CTranslate2 is GPU 0, and in their ROCm builds an AMD GPU."""
    kind, _, number = str(device).partition(":")
    if kind != "cuda":
        return device
    vendors = {gpu.vendor for gpu in hardware.find_gpus()}
    is_rocm = "amd" in vendors and ("nvidia" not in vendors or installed.is_installed("torch", "rocm"))
    return f"{'rocm' if is_rocm else 'cuda'}:{number or 0}"
