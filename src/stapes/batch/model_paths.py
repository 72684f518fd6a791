"""The files of a model that is given by path, which a run must not overwrite and its resume key covers."""

import os
from contextlib import suppress
from pathlib import Path

from stapes.errors import ModelError

# Resume keys have held the files of these names since 0.1.0, so the list is part of their format: never
# change it. It also takes in what only other programs read, such as merges.txt.
_KEYED_NAMES = (
    "*.safetensors",
    "*.safetensors.index.json",
    "*config.json",
    "*model.bin",
    "added_tokens.json",
    "merges.txt",
    "normalizer.json",
    "pytorch_model*.bin",
    "special_tokens_map.json",
    "tokenizer.json",
    "vocab.json",
    "vocabulary.*",
)


def model_paths(model: str | Path) -> list[Path]:
    """Return every file that loading reads, and those of `paths_by_name`. A name or a hub id has none."""
    by_name, path = paths_by_name(model), _expanded(model)
    with suppress(ModelError, OSError):  # loading will say what is wrong
        if path.exists():
            from stapes.checkpoints.sources import model_files  # brings NumPy

            return by_name + [file for file in dict.fromkeys(model_files(path)) if file not in by_name]
    return by_name


def paths_by_name(model: str | Path) -> list[Path]:
    """Return the files that the resume keys of 0.1.0 hold, which lack the weights of some formats."""
    path = _expanded(model)
    if path.is_dir() or path.suffix == ".safetensors":
        folder = path if path.is_dir() else path.parent
        return [file for name in _KEYED_NAMES for file in folder.glob(name)]
    return [path] if path.is_file() else []


def _expanded(model: str | Path) -> Path:
    return Path(os.path.expanduser(model))  # noqa: PTH111 (Path's version raises for an unknown user)
