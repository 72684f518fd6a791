"""The registry of model formats: how each is told by its first bytes, and which module reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from stapes.errors import ModelError

_INSTEAD = (
    "whose graph stapes does not read: use the model that it was exported from, such as openai/whisper-small"
)


class Format(Enum):
    """What a file holds. Each value completes the sentence "this is ..." in an error."""

    SAFETENSORS = "a safetensors file"
    GGUF = "a GGUF file"
    GGML = "a whisper.cpp (GGML) model"
    CTRANSLATE2 = "a CTranslate2 (faster-whisper) model"
    ONNX = f"an ONNX model, {_INSTEAD}"
    LITERT = f"a LiteRT (TFLite) model, {_INSTEAD}"
    CORE_ML = f"a Core ML model, {_INSTEAD}"
    PYTORCH = "a PyTorch checkpoint"
    EXPORT = "the index of a graph that stapes exported"
    LFS_POINTER = "a Git LFS pointer in place of the data: run `git lfs pull` in its repository"
    EMPTY = "an empty file"
    UNKNOWN = "not a model: it is not safetensors, GGUF, GGML, CTranslate2 or a PyTorch checkpoint"


READERS = {
    Format.GGUF: "stapes.checkpoints.formats.gguf",
    Format.GGML: "stapes.checkpoints.formats.ggml",
    Format.CTRANSLATE2: "stapes.checkpoints.formats.ctranslate2",
    Format.EXPORT: "stapes.checkpoints.formats.exports",
}
"""Each module has `read_model(name, path)`, and is imported only when its format is met."""
TENSOR_FILES = (Format.SAFETENSORS, Format.PYTORCH)
"""Mere containers, which may be shards. The names of their tensors tell whose layout they are in."""
READABLE = (*READERS, *TENSOR_FILES)
GRAPHS = (Format.ONNX, Format.LITERT, Format.CORE_ML)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read a model into our own error."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"{error.filename or path}: cannot be read: {error.strerror or error}") from error


def identify(path: Path) -> Format:
    """Return the format of a file, by its content and never its name."""
    if (path / "Data" / "com.apple.CoreML").is_dir() or (path / "coremldata.bin").is_file():
        return Format.CORE_ML
    if not path.is_file():  # opening a pipe would wait for ever
        return Format.UNKNOWN
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(max(0, path.stat().st_size - 1024))
        tail = file.read(1024)
    signatures = {
        Format.EMPTY: not head,
        Format.GGUF: head.startswith(b"GGUF"),
        Format.GGML: head.startswith(b"lmgg"),
        Format.LFS_POINTER: head.startswith(b"version https://git-lfs"),
        Format.SAFETENSORS: head[8:9] == b"{" and b"\0" in head[:8],
        Format.CTRANSLATE2: head[1:4] == b"\0\0\0" and b"Spec\0" in head,
        Format.EXPORT: head.startswith(b"{") and b'"stapes_export"' in head,
        Format.LITERT: head[4:8] == b"TFL3",
        # A zip archive around a pickle, or the bare pickle of older versions.
        Format.PYTORCH: (head.startswith(b"PK\3\4") and (b".pkl" in head or b"/data/" in tail))
        or head.startswith(b"\x80\x02\x8a\x0a"),
        # Protocol buffers have no magic: this is the IR version, then the producer or the graph.
        Format.ONNX: head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x3a"),
    }
    return next((kind for kind, seen in signatures.items() if seen), Format.UNKNOWN)


def refusal(path: Path, kind: Format) -> ModelError:
    return ModelError(f"{path}: this is {kind.value}")
