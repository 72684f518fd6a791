"""The block types, against the `gguf` package."""

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stapes.checkpoints.blocks import BLOCK_TYPES, dequantize
from stapes.checkpoints.quantize import encode

WRITTEN = ["q8_0", "q5_0", "q4_0", "q6_k", "q5_k", "q4_k"]


def theirs(dtype):
    return gguf.GGMLQuantizationType[dtype.upper()]


def rounded(values, dtype):
    return gguf.dequantize(encode(values, dtype).view(np.uint8), theirs(dtype)).reshape(values.shape)


def error(values, found):
    return np.sqrt(np.square(found - values).mean())


@pytest.fixture(scope="module")
def weights():
    return np.random.default_rng(0).standard_t(6, (64, 512)).astype(np.float32) * 0.02


@pytest.mark.parametrize("dtype", BLOCK_TYPES)
def test_any_bytes_mean_what_they_mean_to_gguf(dtype):
    random, layout = np.random.default_rng(0), BLOCK_TYPES[dtype].layout
    blocks = random.integers(256, size=50 * layout.itemsize, dtype=np.uint8).view(layout)
    for name in {"scale", "offset", "depth"} & set(layout.names):
        blocks[name] = random.standard_normal(len(blocks))
    assert BLOCK_TYPES[dtype].code == theirs(dtype)
    np.testing.assert_array_equal(
        dequantize(dtype, blocks).ravel(), gguf.dequantize(blocks.view(np.uint8), theirs(dtype))
    )


@pytest.mark.parametrize(
    ("dtype", "rival", "most"), [("q8_0", "q8_0", 1), ("q5_0", "q5_0", 0.96), ("q4_0", "q4_0", 0.96)]
)
def test_the_search_beats_ggufs_plain_rounding(weights, dtype, rival, most):
    plain = gguf.dequantize(gguf.quantize(weights, theirs(rival)), theirs(rival))
    assert error(weights, rounded(weights, dtype)) <= most * error(weights, plain)


@pytest.mark.parametrize(("dtype", "larger"), [("q4_k", "q4_1"), ("q5_k", "q5_1")])
def test_k_types_beat_the_plain_ones_with_half_a_bit_more(weights, dtype, larger):
    plain = gguf.dequantize(gguf.quantize(weights, theirs(larger)), theirs(larger))
    assert error(weights, rounded(weights, dtype)) < error(weights, plain)


@pytest.mark.parametrize("dtype", WRITTEN)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(values=arrays(np.float32, (2, 256), elements=st.floats(-60_000, 60_000, width=32)))
def test_no_value_is_far_off(dtype, values):
    step = np.abs(values).max(axis=1, keepdims=True) / 2 ** (BLOCK_TYPES[dtype].bits - 1)
    # A scale under half of float16's least step is lost, and up to 4096 levels with it.
    assert (np.abs(rounded(values, dtype) - values) <= 2 * step + 2.0**-25 * 4096).all()


def test_bfloat16_is_rounded_as_pytorch_does(weights):
    import torch

    expected = torch.from_numpy(weights).bfloat16().view(torch.int16).numpy()
    np.testing.assert_array_equal(encode(weights, "bf16").view(np.int16), expected)
