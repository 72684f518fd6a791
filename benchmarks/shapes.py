"""Models of the large shapes with random weights, which take the time and memory of the real ones."""

import dataclasses
import math
import zlib
from pathlib import Path

import numpy as np
from common import note

from stapes.checkpoints import StoredTensor, locate, read_checkpoint
from stapes.checkpoints.formats import transformers as transformers_model
from stapes.model.dims import tensor_shapes
from stapes.model.variants import VARIANTS


class _Noise(StoredTensor):
    def read_rows(self, start: int, stop: int) -> np.ndarray:
        shape = (min(stop, self.shape[0]) - start, *self.shape[1:])
        noise = np.random.default_rng([zlib.crc32(self.name.encode()), start]).random(shape, np.float32) - 0.5
        if len(shape) == 1:
            return 0.1 * noise + self.name.endswith(".weight")
        return noise * (12 / math.prod(shape[1:])) ** 0.5


def random_model(shape: str, vocabulary_of: str, cache: Path, tokens: int = 224) -> Path:
    """Return the folder of a random float16 model that writes at most `tokens` for a window."""
    folder = cache / "random" / f"{shape}-{tokens}"
    if not folder.exists():
        note(f"writing {folder}")
        lender = read_checkpoint(locate(vocabulary_of))
        dims = dataclasses.replace(VARIANTS[shape].dims, n_vocab=lender.dims.n_vocab, n_text_ctx=2 * tokens)
        tensors = {name: _Noise(name, size, "f32", folder, 0) for name, size in tensor_shapes(dims).items()}
        settings = dataclasses.replace(lender.settings, alignment_heads=((dims.n_text_layer - 1, 0),))
        (draft := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        made = dataclasses.replace(lender, dims=dims, tensors=tensors, settings=settings)
        transformers_model.write_model(made, draft, "f16")
        draft.rename(folder)
    return folder
