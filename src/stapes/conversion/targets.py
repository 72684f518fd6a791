"""The formats that a model can be converted to, and their types."""

from pathlib import Path
from typing import NamedTuple

from stapes.errors import OptionError


class Target(NamedTuple):
    module: str
    """The name of the module with `write_model(checkpoint, file or folder, type)`."""
    types: tuple[str, ...]
    """The tensor types that `quantize` may name, the default first."""
    extension: str | None
    """The destination's extension that implies this format."""
    is_folder: bool = True


_BLOCKS = ("q8_0", "q5_0", "q4_0", "q6_k", "q5_k", "q4_k")
TARGETS = {
    "safetensors": Target("stapes.checkpoints.formats.transformers", ("f32", "f16", "bf16"), None),
    "gguf": Target(
        "stapes.checkpoints.formats.gguf", ("lossless", "f32", "f16", *_BLOCKS), ".gguf", is_folder=False
    ),
    "ggml": Target("stapes.checkpoints.formats.ggml", ("f16", *_BLOCKS), ".bin", is_folder=False),
    "ctranslate2": Target("stapes.checkpoints.formats.ctranslate2", ("f16", "f32", "int16", "int8"), None),
    "onnx": Target("stapes.graphs.onnx_writer", ("f32", "f16", "int8"), None),
    "litert": Target("stapes.graphs.litert_writer", ("f32", "int8"), None),
    "coreml": Target("stapes.graphs.coreml_writer", ("f16",), ".mlpackage"),
}
# What other programs call them.
_FORMAT_NAMES = {"ct2": "ctranslate2", "faster-whisper": "ctranslate2", "whisper.cpp": "ggml"}
_FORMAT_NAMES |= {"transformers": "safetensors", "hf": "safetensors", "tflite": "litert"}
_TYPE_NAMES = {"float32": "f32", "fp32": "f32", "float16": "f16", "fp16": "f16", "bfloat16": "bf16"}


def choose_target(destination: Path, to: str | None, quantize: str | None) -> tuple[str, str]:
    """Return our own names for the format and the tensor type, or raise OptionError."""
    if to is None:
        to = next(
            (name for name, one in TARGETS.items() if one.extension == destination.suffix.lower()), None
        )
    if to is None:
        raise OptionError(f"{destination}: name the format with `to` {'|'.join(TARGETS)}")
    if (name := _FORMAT_NAMES.get(to.lower(), to.lower())) not in TARGETS:
        raise OptionError(f"the format must be one of {', '.join(TARGETS)}, not {to!r}")
    types = TARGETS[name].types
    kind = types[0] if quantize is None else _TYPE_NAMES.get(quantize.lower(), quantize.lower())
    if kind not in types:
        others = [other for other, target in TARGETS.items() if kind in target.types]
        elsewhere = f"; {kind} is for {' and '.join(others)}" if others else ""
        raise OptionError(
            f"{name} cannot be written as {quantize!r}: its types are {', '.join(types)}{elsewhere}"
        )
    return name, kind
