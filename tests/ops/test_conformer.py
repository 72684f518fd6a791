"""The Conformer's kernels, on every set, against the NumPy operations in float64."""

import numpy as np
import pytest

from stapes.model.parakeet.network import Parakeet
from stapes.model.parakeet.weights import FloatStore, assemble
from stapes.ops import Linear, Norm
from stapes.ops.conformer import Depthwise
from stapes.ops.machine import kernel_sets
from stapes.ops.native_conformer import NativeConformerOps
from stapes.ops.numpy_conformer import NumpyConformerOps
from stapes.util.generators import exhaust
from tests.ops.test_kernels import ROUNDING, VARIANTS, f64
from tests.support.random_parakeet import NETWORK_ERRORS, SMALL, random_tensors

REFERENCE = NumpyConformerOps()
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
every_set = pytest.mark.parametrize("kernels", kernel_sets())


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape, dtype=np.float32)


def assert_close(found, wanted, error):
    """Allow each row an error of that share of the result's root mean square."""
    assert found.shape == wanted.shape
    assert np.sqrt(np.square(found - wanted).mean(axis=-1)).max() < error * np.sqrt(np.square(wanted).mean())


@every_variant
@pytest.mark.parametrize("then", ["none", "relu", "silu"])
def test_a_product_with_each_nonlinearity(normal, variant, then):
    ops, x, matrix = NativeConformerOps(*variant, 2), normal(2, 7, 150), normal(203, 150) / 4
    bias, norm, residual = normal(203), Norm(normal(150), normal(150)), normal(2, 7, 203)
    found = ops.dense(x, Linear(ops.pack(matrix), bias), norm=norm, then=then, residual=residual)
    wanted = REFERENCE.dense(f64(x), Linear(matrix, bias), norm=norm, then=then, residual=residual)
    assert_close(found, wanted, 4 * ROUNDING[variant[1]])


@every_set
@pytest.mark.parametrize(
    ("shape", "taps", "stride", "then"),
    [
        ((1, 1, 3), (9, 1, 3), 1, "silu"),
        ((150, 1, 263), (9, 1, 263), 1, "silu"),
        ((7, 10, 1), (3, 3, 133), 2, "relu"),
        ((8, 5, 128), (3, 5, 128), 2, "none"),
    ],
)
def test_depthwise_convolution(normal, kernels, shape, taps, stride, then):
    x, layer = normal(*shape), Depthwise(normal(*taps), normal(taps[2]))
    found = NativeConformerOps(kernels, "f32", 2).depthwise(x, layer, stride=stride, then=then)
    wanted = REFERENCE.depthwise(f64(x), layer, stride=stride, then=then)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@every_set
@pytest.mark.parametrize("width", [1, 37, 64])
def test_the_gates_up_to_saturation(normal, kernels, width):
    ops = NativeConformerOps(kernels, "f32", 2)
    gates, cell = (
        normal(19, 1, 4 * width) * np.geomspace(1, 300, 19, dtype=np.float32)[:, None, None],
        normal(19, 1, width),
    )
    np.testing.assert_allclose(ops.glu(gates), REFERENCE.glu(f64(gates)), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(ops.lstm_cell(gates, cell), REFERENCE.lstm_cell(f64(gates), cell), atol=2e-6)


@every_variant
@pytest.mark.parametrize(
    ("count", "heads", "size", "reach"),
    [(1, 1, 8, 64), (64, 2, 26, 64), (67, 3, 64, 128), (191, 2, 128, 192)],
)
def test_relative_attention(normal, variant, count, heads, size, reach):
    ops, qkv = NativeConformerOps(*variant, 2), normal(2, count, 3 * heads * size)
    table, bias = normal(2 * reach * heads, size), normal(2 * reach * heads) * size**0.5
    # What an earlier call leaves in the threads' scratch memory must not matter.
    ops.relative_attention(np.full_like(qkv, np.nan), heads, Linear(ops.pack(table), bias))
    found = ops.relative_attention(qkv, heads, Linear(ops.pack(table), bias))
    wanted = REFERENCE.relative_attention(f64(qkv), heads, Linear(table, bias))
    assert_close(found, wanted, 16 * ROUNDING[variant[1]])


@every_variant
def test_a_lookup_gives_the_rows(normal, variant):
    ops, table, tokens = (
        NativeConformerOps(*variant, 2),
        normal(70, 90),
        np.array([69, 0, 7, 7, 33], np.int32),
    )
    assert_close(
        ops.lookup(tokens, ops.pack(table)), REFERENCE.lookup(tokens, table), 2 * ROUNDING[variant[1]]
    )


@every_variant
def test_a_whole_parakeet_gives_the_logits_of_numpy(normal, variant):
    """NumPy is held to Transformers in tests/engines, which cannot run on an emulated CPU as this does."""
    ops, tensors, mel = NativeConformerOps(*variant, 2), random_tensors(SMALL), normal(260, SMALL.n_mels)
    tensors |= {name.replace("bias_ih", "bias"): one for name, one in tensors.items()}

    class PackingStore(FloatStore):
        def matrix(self, name, make):
            return ops.pack(super().matrix(name, make))

    def logits(store, ops):
        network = Parakeet(SMALL, assemble(SMALL, store(tensors.get)), ops)
        states, rows = network.initial_state()[:, None], []
        for token, encoded in enumerate(exhaust(network.encode_layers(mel))):
            states = network.predict(np.array([token], np.int32), states)
            rows.append(network.joint(encoded[None, None], states[-1]).copy())
        return np.array(rows)

    found, wanted = logits(PackingStore, ops), logits(FloatStore, REFERENCE)
    assert np.linalg.norm(found - wanted) < NETWORK_ERRORS[variant[1]] * np.linalg.norm(wanted)


def test_shapes_that_a_kernel_would_overrun_are_refused(normal):
    ops = NativeConformerOps(*VARIANTS[0], 1)
    positions = Linear(ops.pack(normal(128, 8)), normal(128))
    refusals = {
        "queries is 65": lambda: ops.relative_attention(normal(1, 65, 24), 1, positions),
        "multiple of 128": lambda: ops.relative_attention(normal(1, 5, 48), 2, positions),
        "packed matrix": lambda: ops.relative_attention(
            normal(1, 5, 24), 1, positions._replace(bias=normal(256))
        ),
        "odd number": lambda: ops.depthwise(normal(5, 1, 4), Depthwise(normal(2, 1, 4), normal(4))),
        "input's channels": lambda: ops.depthwise(normal(5, 1, 3), Depthwise(normal(3, 1, 4), normal(4))),
        "width of the input": lambda: ops.glu(normal(1, 2, 5)),
        "width of the gates": lambda: ops.lstm_cell(normal(1, 1, 12), normal(1, 1, 4)),
    }
    for cause, call in refusals.items():
        with pytest.raises(ValueError, match=cause):
            call()
