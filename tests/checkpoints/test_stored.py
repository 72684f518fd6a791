"""The stored specimens as the tensor table sees them. test_promises.py opens them as a user does."""

import math
import zlib

import numpy as np
import pytest

from stapes.checkpoints import GenerationSettings, locate, read_checkpoint


@pytest.mark.parametrize(
    ("name", "rounding"), [("safetensors", 0), ("lossless.gguf", 0), ("q8_0.gguf", 0.001), ("onnx", 0.001)]
)
def test_each_tensor_has_the_pattern_that_its_canonical_name_seeded(stored, name, rounding):
    checkpoint = read_checkpoint(locate(stored / name))
    for canonical, tensor in checkpoint.tensors.items():
        pattern = ((np.arange(math.prod(tensor.shape)) + zlib.crc32(canonical.encode())) % 17 - 8) / 32
        assert np.abs(tensor.read().ravel() - pattern).max() <= rounding, canonical
    assert checkpoint.settings == GenerationSettings((34, 35), (32, 256), ((0, 0),), 40)
    assert checkpoint.tokenizer.decode(b"ear") == "ear"
