"""Finding, reading and writing models. Readers are imported on use: a cached model needs none of them."""

from typing import TYPE_CHECKING

from stapes.checkpoints.signatures import Format, identify, reading
from stapes.checkpoints.sources import ModelSource, locate, weights_of
from stapes.checkpoints.table import Checkpoint, GenerationSettings, StoredTensor
from stapes.errors import ModelError

if TYPE_CHECKING:
    from stapes.checkpoints.parakeet.table import ParakeetCheckpoint

__all__ = [
    "Checkpoint",
    "GenerationSettings",
    "ModelSource",
    "StoredTensor",
    "locate",
    "read_checkpoint",
    "read_parakeet",
]


def read_checkpoint(source: ModelSource) -> Checkpoint:
    """Read and check everything but the tensors' values, which stay on disk until they are asked for."""
    if source.family == "parakeet":
        raise ModelError(
            f"{source.name}: this is Parakeet, and only a Whisper model, such as small, will do here"
        )
    with reading(source.path):
        from stapes.checkpoints.readers import read_model

        return read_model(source)


def read_parakeet(source: ModelSource) -> "ParakeetCheckpoint":
    """Do the same for a source of that family."""
    if source.base is not None:
        raise ModelError(f"{source.name}: Parakeet takes no adapter; a Whisper model, such as small, does")
    with reading(source.path):
        from stapes.checkpoints.parakeet import gguf, transformers

        files = weights_of(source.path)
        if identify(files[0]) is Format.GGUF:
            return gguf.read_model(source.name, files[0])
        return transformers.read_model(source.name, source.path, files)
