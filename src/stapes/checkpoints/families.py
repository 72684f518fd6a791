"""Telling which network a model's files hold, from as few bytes as will do."""

from pathlib import Path
from typing import Literal, TypeAlias

from stapes.checkpoints.folders import CONFIG, read_json
from stapes.checkpoints.signatures import TENSOR_FILES, Format, identify

Family: TypeAlias = Literal["whisper", "parakeet"]

PARAKEET_TYPE = "parakeet_tdt"
"""Its `model_type` in Transformers' configuration."""

# GGUF's writers put this key first. Its value is a type, a length and the text.
_GGUF_PARAKEET = b"general.architecture" + (8).to_bytes(4, "little") + (8).to_bytes(8, "little") + b"parakeet"
_GGUF_HEAD_BYTES = 4096


def family_of(weights: Path) -> Family:
    """Return the family of a file of weights. Whisper's readers say what is wrong with one of neither."""
    kind, config = identify(weights), weights.with_name(CONFIG)
    if kind is Format.GGUF:
        with weights.open("rb") as file:
            return "parakeet" if _GGUF_PARAKEET in file.read(_GGUF_HEAD_BYTES) else "whisper"
    if kind in TENSOR_FILES and config.is_file() and read_json(config).get("model_type") == PARAKEET_TYPE:
        return "parakeet"
    return "whisper"
