"""Finding, reading and writing models. Readers are imported on use: a cached model needs none of them."""

from stapes.checkpoints.signatures import reading
from stapes.checkpoints.sources import ModelSource, locate
from stapes.checkpoints.table import Checkpoint, GenerationSettings, StoredTensor

__all__ = [
    "Checkpoint",
    "GenerationSettings",
    "ModelSource",
    "StoredTensor",
    "locate",
    "read_checkpoint",
]


def read_checkpoint(source: ModelSource) -> Checkpoint:
    """Read and check everything but the tensors' values, which stay on disk until they are asked for."""
    with reading(source.path):
        from stapes.checkpoints.readers import read_model

        return read_model(source)
