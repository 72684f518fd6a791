"""From what the user typed to the files of a model."""

import os
import re
import stat
from dataclasses import dataclass, replace
from pathlib import Path

from stapes.checkpoints import hub
from stapes.checkpoints.families import Family, family_of
from stapes.checkpoints.folders import (
    ADAPTER_CONFIG,
    ADAPTERS,
    EXPORT_INDEX,
    companion_files,
    holds_model,
    is_adapter,
    read_json,
    weight_files,
)
from stapes.checkpoints.signatures import GRAPHS, READABLE, Format, identify, reading, refusal
from stapes.errors import ModelError
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.util.sampled_blocks import Sampling, sampled_crc

_SAMPLING = Sampling(32, 4096)
_HUB_ID = r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9_][\w.-]*"
FILE_ENDINGS = (".gguf", ".safetensors", ".bin", ".pt", ".pth", ".onnx", ".tflite", ".json", ".qora-stt")


@dataclass(frozen=True)
class ModelSource:
    name: str
    """What messages call the model."""
    path: Path
    """A folder, or one file."""
    fingerprint: str
    """Changes whenever one of the model's files does."""
    files: tuple[Path, ...]
    base: "ModelSource | None" = None
    """The model that this one adapts, if it is an adapter."""

    @property
    def family(self) -> Family:
        """Which network the files say that they hold. Nothing else is read or checked."""
        if self.base is not None:
            return self.base.family
        with reading(self.path):
            return family_of(self.files[0])

    @property
    def public_facts(self) -> dict[str, str | bool]:
        """What a transcript may say of it: its name or hub id, or else its file's name with no folders."""
        if self.base is not None:
            return self.base.public_facts | {"adapter": True}
        is_named = hub.is_stock(self.name) or (
            re.fullmatch(_HUB_ID, self.name) and not self.path.match(self.name)
        )
        return {"model": self.name if is_named else self.path.name}

    @property
    def is_private(self) -> bool:
        """Whether some users of this machine cannot read the files, and so may not read a copy of them."""
        for file in map(Path.resolve, self.files):
            needs = [(file, stat.S_IROTH), *((folder, stat.S_IXOTH) for folder in file.parents)]
            if not all(path.stat().st_mode & bit for path, bit in needs):
                return True
        return self.base is not None and self.base.is_private


def locate(model: str | os.PathLike[str], adapter: str | os.PathLike[str] | None = None) -> ModelSource:
    """Find a model by name, hub id or path, and download it if need be. A path object is always a path."""
    source = _locate(model if adapter is None else adapter)
    with reading(source.path):
        if adapter is not None:
            source = replace(source, path=_adapter_in(source), name=f"{os.fspath(model)} with {source.name}")
        if not is_adapter(weights := weights_of(source.path)[0]):
            return source
        base = _locate(model) if adapter is not None else _base_of(weights.with_name(ADAPTER_CONFIG))
        if is_adapter(weights_of(base.path)[0]):
            raise ModelError(
                f"{source.name}: its base, {base.name}, is an adapter too: convert that one first"
            )
        files = model_files(source.path)
        return replace(source, base=base, fingerprint=fingerprint(files) + base.fingerprint, files=(*files,))


def base_name(adapter: str | os.PathLike[str]) -> str:
    """Return the name of the model that an adapter was made for, which is downloaded if need be."""
    source = _locate(adapter)
    with reading(source.path):
        return _base_of(_adapter_in(source).with_name(ADAPTER_CONFIG)).name


def looks_like_model(name: str) -> bool:
    """Return whether a name or a path means a model, as against a recording. It downloads nothing."""
    path = Path(name)
    if name.lower().endswith(FILE_ENDINGS) or any(path.glob("onnx/*.onnx")):
        return True
    if not os.path.lexists(name):  # a name or a hub id, unless it looks like a recording
        return path.suffix.lower() not in MEDIA_SUFFIXES
    with reading(path):
        return identify(path) is not Format.LFS_POINTER and holds_model(path)


def _adapter_in(source: ModelSource) -> Path:
    """Find the adapter's weights, which may lie beside a whole tuned model, or in a folder `adapter`."""
    inside = [source.path / folder / name for folder in (".", "adapter") for name in ADAPTERS]
    for path in inside if source.path.is_dir() else [source.path]:
        if is_adapter(path) and path.is_file() and path.with_name(ADAPTER_CONFIG).is_file():
            return path
    raise ModelError(f"{source.name}: this is no PEFT adapter, which has {ADAPTERS[0]} and {ADAPTER_CONFIG}")


def _base_of(config: Path) -> ModelSource:
    advice = f"name it with `model`, and the adapter with `adapter` {config.parent}"
    if (
        not isinstance(name := read_json(config).get("base_model_name_or_path"), str)
        or not name.isprintable()
    ):
        raise ModelError(f"{config}: the adapter does not name its base model: {advice}")
    try:
        return _locate(name)
    except ModelError as error:
        raise ModelError(
            f"{config.parent}: the adapter's base model is out of reach ({error}): {advice}"
        ) from error


def _locate(model: str | os.PathLike[str]) -> ModelSource:
    name = os.fspath(model)
    if not name.strip() or "\0" in name:
        raise ModelError(f"{name!r} is not a model's name or path")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's version raises for an unknown user)
    with reading(path):
        repository = _repository(name, path) if isinstance(model, str) else None
        if repository is not None:
            path = hub.model_folder(repository)
        elif not path.exists():
            raise _not_found(name, may_be_name=isinstance(model, str))
        files = model_files(path)
        return ModelSource(name, path.absolute(), fingerprint(files), tuple(map(Path.absolute, files)))


def weights_of(path: Path) -> list[Path]:
    """Return the one file of a model's weights, or its shards."""
    files = weight_files(path) if path.is_dir() and identify(path) is not Format.CORE_ML else [path]
    if (kind := identify(files[0])) in GRAPHS and (index := files[0].parent / EXPORT_INDEX).is_file():
        return [index]
    if kind not in READABLE:
        raise refusal(files[0], kind)
    return files


def model_files(path: Path) -> list[Path]:
    """Return every file that reading this model depends on."""
    files = weights_of(path)
    whole = identify(files[0]) in (Format.GGUF, Format.GGML)
    return files if whole else files + companion_files(files[0].parent)


def _repository(name: str, path: Path) -> str | None:
    """Return the hub repository that is meant, or None if it is a path."""
    if known := hub.REPOSITORIES.get(name.lower()):
        return None if path.exists() and holds_model(path) else known
    if path.exists() or not re.fullmatch(_HUB_ID, name, re.ASCII):
        return None
    if name in hub.REPOSITORIES.values() or hub.cached_snapshot(name):
        return name
    # `models/whisper-smal`, beside a folder `models`, is a slip in a path and no business of the hub's.
    return None if path.parent.is_dir() or name.lower().endswith(FILE_ENDINGS) else name


def _not_found(name: str, may_be_name: bool) -> ModelError:
    if not may_be_name or set(name) & set("/\\") or name.lower().endswith(FILE_ENDINGS):
        return ModelError(f"{name}: no such file or folder")
    from difflib import get_close_matches

    nearest = get_close_matches(name.lower().replace("whisper-", ""), hub.REPOSITORIES, n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else f"the names are {', '.join(hub.REPOSITORIES)}"
    return ModelError(f"{name}: no such model, file or folder: {advice}")


def fingerprint(files: list[Path]) -> str:
    """Describe the files. Some of their content counts, as archives and images may fix every date."""
    facts = []
    for file in files:
        status = file.stat()
        crc = sampled_crc(file, _SAMPLING)
        facts.append((file.name, os.path.realpath(file), status.st_size, status.st_mtime_ns, crc))
    return ascii(facts)
