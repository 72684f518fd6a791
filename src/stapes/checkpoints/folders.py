"""Which files make up a model that is a folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from stapes.checkpoints.signatures import READABLE, Format, identify, refusal
from stapes.errors import ModelError

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocabulary.json", "vocabulary.txt")
WEIGHTS = "model.safetensors"
INDEXES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
CTRANSLATE2_WEIGHTS = "model.bin"
ADAPTERS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_CONFIG = "adapter_config.json"
TRAINING_RECORD = "training_rows.json"
EXPORT_INDEX = "stapes_export.json"
EXPORTED_WEIGHTS = {"onnx": "weights.data", "litert": "model.tflite"}

# In order of preference: a folder may hold several copies, or a tuned model and also its adapter.
_USUAL_NAMES = (
    WEIGHTS,
    INDEXES[0],
    "pytorch_model.bin",
    INDEXES[1],
    CTRANSLATE2_WEIGHTS,
    EXPORT_INDEX,
    *ADAPTERS,
)
_WEIGHT_ENDINGS = (".safetensors", ".gguf", ".bin", ".pt", ".pth")
_TRAINER_STATE = ("training_args", "optimizer", "scheduler", "scaler", "rng_state")
_MAX_TEXT_BYTES = 64 << 20  # Whisper's largest, tokenizer.json, has 4 MB


def read_json(path: Path) -> dict[str, Any]:
    if not isinstance(content := _parse(path), dict):
        raise ModelError(f"{path}: the file does not hold a JSON object")
    return content


def read_list(path: Path) -> list[str]:
    """Read a list of tokens, stored as JSON or one a line."""
    content = _parse(path) if path.suffix == ".json" else _bytes(path).decode(errors="replace").splitlines()
    if not isinstance(content, list) or not all(isinstance(item, str) for item in content):
        raise ModelError(f"{path}: the file does not hold a list of tokens")
    return content


def _parse(path: Path) -> object:
    import json

    try:
        return json.loads(_bytes(path))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: the file is not valid JSON: {error}") from error


def _bytes(path: Path) -> bytes:
    if (kind := identify(path)) in (Format.LFS_POINTER, Format.EMPTY):
        raise refusal(path, kind)
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise ModelError(f"{path}: the file is too large to belong to a Whisper model")
    return path.read_bytes()


def choose_weights(names: Collection[str]) -> str | None:
    """Pick from a folder's files the weights or their index, as far as names tell."""
    if usual := next((name for name in _USUAL_NAMES if name in names), None):
        return usual
    others = weight_like(names)
    others = [name for name in others if name.endswith(".safetensors")] or others
    return others[0] if len(others) == 1 and "-of-" not in others[0] else None


def weight_like(names: Collection[str]) -> list[str]:
    return [name for name in names if name.endswith(_WEIGHT_ENDINGS) and not name.startswith(_TRAINER_STATE)]


def usual_weights(folder: Path) -> list[Path]:
    return [folder / name for name in _USUAL_NAMES if (folder / name).is_file()]


def is_adapter(weights: Path) -> bool:
    return weights.name in ADAPTERS


def shard_names(index: Path) -> list[str]:
    places = read_json(index).get("weight_map")
    if not isinstance(places, dict) or not places:
        raise ModelError(f"{index}: the index has no weight_map")
    for name in places.values():
        if not (isinstance(name, str) and name.isprintable() and not set(name) & set("/\\:")):
            raise ModelError(f"{index}: the shard {name!r:.60} is not a file in the same folder")
    return sorted(set(places.values()))


def file_names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def weight_files(folder: Path) -> list[Path]:
    """Return the folder's weights, or raise an error that says what it holds instead."""
    names = file_names(folder)
    chosen = choose_weights(names) or _only_model(folder, names)
    if chosen in ADAPTERS and ADAPTER_CONFIG not in names:
        raise ModelError(f"{folder}: this is a PEFT adapter, but its {ADAPTER_CONFIG} is missing")
    if chosen not in INDEXES:
        return [folder / chosen]
    shards = shard_names(folder / chosen)
    for shard in shards:
        if shard not in names:
            raise ModelError(f"{folder / shard}: this shard is missing, though {chosen} lists it")
    return [folder / shard for shard in shards]


def companion_files(folder: Path) -> list[Path]:
    """Return the files beside the weights that have a say in how they are read."""
    paths = (
        folder / name
        for name in (
            CONFIG,
            GENERATION_CONFIG,
            *VOCABULARIES,
            *INDEXES,
            ADAPTER_CONFIG,
            *EXPORTED_WEIGHTS.values(),
        )
    )
    return [path for path in paths if path.is_file()]


def holds_model(path: Path) -> bool:
    """Whether a file or folder has weights in it, even in a format that is refused."""
    if identify(path) not in (Format.UNKNOWN, Format.EMPTY):
        return True
    return path.is_dir() and bool(usual_weights(path) or _models_by_content(path, file_names(path)))


def _models_by_content(folder: Path, names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith(_TRAINER_STATE) and holds_model(folder / name)]


def _only_model(folder: Path, names: list[str]) -> str:
    if any("-of-" in name for name in weight_like(names)):
        raise ModelError(f"{folder}: the folder holds shards, but their {INDEXES[0]} is missing")
    found = _models_by_content(folder, names)
    if not found:
        raise ModelError(f"{folder}: the folder holds no {WEIGHTS}, nor weights in any other format")
    if len(found) > 1 and any(identify(folder / name) in READABLE for name in found):
        raise ModelError(f"{folder}: the folder holds {len(found)} models: name one file, such as {found[0]}")
    return found[0]
