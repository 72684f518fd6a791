"""The operations on sequences: NumPy against PyTorch, and every kernel set against NumPy in float64."""

from itertools import pairwise

import numpy as np
import pytest

from stapes.ops import Norm
from stapes.ops.machine import NUMPY, kernel_sets
from stapes.ops.sequence_backends import sequence_ops
from stapes.ops.sequences import LstmState, Sequences, conv_layer, lstm_layer

REFERENCE = sequence_ops(1, NUMPY)
ACTIVATIONS = ("identity", "relu", "leaky_relu", "abs", "sigmoid")
# Each side has 63 levels or more for about three standard deviations, and errs by 1 / sqrt(12) of a level.
INT8_ERROR = 2 * 3 / 63 / 12**0.5
# The weight's shape, the bins, the sequences' lengths and the layer's options.
CONVOLUTIONS = {
    "linear": ((70, 33), 1, [5, 1, 97], {}),
    "one output": ((1, 128, 1), 1, [3], {}),
    "waveform": ((80, 1, 251), 1, [251, 800], {"stride": (10, 1)}),
    "dilated": ((32, 20, 3), 1, [1, 2, 60], {"dilation": 2, "padded": True}),
    "strided": ((17, 60, 5), 1, [4, 7, 50], {"stride": (2, 1), "padded": True}),
    "image": ((32, 32, 3, 3), 7, [1, 9], {"padded": True}),
    "first image": ((5, 1, 3, 3), 3, [6, 2], {"padded": True}),
    "strided image": ((9, 3, 3, 5), 10, [5, 8], {"stride": (1, 2)}),
    "image of odd sizes": ((21, 13, 3, 3), 9, [2, 13, 4, 3], {"stride": (1, 2), "padded": True}),
    "wide": ((130, 150), 1, [1, 54], {}),
    "wide with taps": ((128, 100, 5), 1, [9, 2], {"stride": (2, 1), "padded": True}),
    "shortcut": ((32, 32, 1, 1), 5, [11], {"stride": (1, 2)}),
}


@pytest.fixture(params=list(kernel_sets()))
def kernel_set(request):
    return request.param


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def batch(lengths, width, dtype=np.float32):
    return Sequences.join([normal(length, length, width).astype(dtype) for length in lengths])


def convolve(ops, case, dtype=np.float32, activation="identity", fused=False):
    shape, bins, lengths, options = CONVOLUTIONS[case]
    weight = normal(0, *shape).astype(dtype) / int(np.prod(shape[1:])) ** 0.5
    layer = conv_layer(ops, weight, normal(1, shape[0]).astype(dtype), **options)
    x = batch(lengths, bins * shape[1], dtype)
    plain = ops.conv(x, layer, activation=activation)
    if not fused:
        return plain
    # As in a dense block, the input is some of the columns of a wider array.
    x = x._replace(values=np.tile(x.values, 2)[:, : x.values.shape[1]])
    norm = Norm(*normal(2, 2, shape[1]).astype(dtype))
    return ops.conv(x, layer, norm=norm, residual=plain, activation=activation)


def recur(ops, sequences, directions, size, dtype=np.float32):
    """Return the outputs and the last state of an LSTM that starts from a state of its own."""
    shapes = [(directions, 4 * size, 11), (directions, 4 * size, size), (directions, 4 * size)]
    weights = [normal(seed, *shape).astype(dtype) / size**0.5 for seed, shape in enumerate(shapes)]
    state = LstmState(*normal(4, 2, sequences, directions * size).astype(dtype))
    x = Sequences.split(normal(5, sequences * 9, 11).astype(dtype), 9)
    return ops.lstm(x, lstm_layer(ops, *weights), state).values, *state


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_the_convolution_is_pytorchs(case):
    torch = pytest.importorskip("torch")
    shape, bins, lengths, options = CONVOLUTIONS[case]
    taps = (1, 1, *shape[2:])[-2:]
    weight = normal(0, *shape).reshape(*shape[:2], *taps) / int(np.prod(shape[1:])) ** 0.5
    dilation = (1, options.get("dilation", 1))
    padding = [
        options.get("padded", 0) * (count // 2) * gap for count, gap in zip(taps, dilation, strict=True)
    ]
    found = convolve(REFERENCE, case)
    for length, (begin, end) in zip(lengths, pairwise(found.bounds), strict=True):
        image = normal(length, length, bins, shape[1]).T
        arrays = map(torch.from_numpy, (image, weight, normal(1, shape[0])))
        expected = torch.conv2d(*arrays, options.get("stride", (1, 1))[::-1], padding, dilation).numpy().T
        np.testing.assert_allclose(found.values[begin:end], expected.reshape(len(expected), -1), atol=1e-5)


def test_the_lstm_is_pytorchs():
    torch = pytest.importorskip("torch")
    theirs = torch.nn.LSTM(11, 6, batch_first=True, bidirectional=True).requires_grad_(False)
    inputs, recurrent, *biases = (
        np.stack([getattr(theirs, f"{name}_l0{suffix}").numpy() for suffix in ("", "_reverse")])
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    layer, x = lstm_layer(REFERENCE, inputs, recurrent, sum(biases)), normal(0, 3, 9, 11)
    found = REFERENCE.lstm(Sequences.split(x.reshape(-1, 11), 9), layer, LstmState.zeros(3, layer))
    np.testing.assert_allclose(found.values.reshape(3, 9, 12), theirs(torch.from_numpy(x))[0], atol=1e-5)


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(kernel_set, case):
    for activation in ACTIVATIONS:
        for fused in (False, True):
            found = convolve(sequence_ops(1, kernel_set), case, np.float32, activation, fused)
            expected = convolve(REFERENCE, case, np.float64, activation, fused)
            np.testing.assert_array_equal(found.bounds, expected.bounds)
            np.testing.assert_allclose(found.values, expected.values, atol=2e-5)


@pytest.mark.parametrize("width", [1, 60, 128])
def test_pooling(kernel_set, width):
    x = batch([1, 3, 700, 2, 2, 40], width)
    x = Sequences(x.values + 10, x.bounds[:-1])  # a mean far from zero, and steps that are in no sequence
    for pooling, function in (("max", np.max), ("mean", np.mean), ("variance", np.var)):
        expected = [function(x.values[begin:end].astype(float), axis=0) for begin, end in pairwise(x.bounds)]
        for ops in (REFERENCE, sequence_ops(2, kernel_set)):
            np.testing.assert_allclose(ops.pool(x, pooling), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_scaling_writes_only_its_own_columns(kernel_set, activation):
    x, (gains, shifts) = batch([300, 1, 5], 21), 40 * normal(0, 2, 3, 21)
    for added in (None, shifts):
        wide = np.zeros((306, 50), np.float32)
        sequence_ops(2, kernel_set).scale(x, gains, added, activation=activation, out=wide[:, 7:28])
        expected = REFERENCE.scale(x, gains.astype(float), added, activation=activation).values
        np.testing.assert_allclose(wide, np.pad(expected, ((0, 0), (7, 22))), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 128), (13, 2, 32), (3, 2, 5)])
def test_lstm(kernel_set, shape):
    found, expected = recur(sequence_ops(1, kernel_set), *shape), recur(REFERENCE, *shape, np.float64)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("case", ["wide", "wide with taps"])
def test_convolution_in_int8(kernel_set, case):
    for fused in (False, True):
        found = convolve(sequence_ops(1, kernel_set, quantize=True), case, np.float32, "relu", fused)
        expected = convolve(REFERENCE, case, np.float64, "relu", fused)
        assert 1e-4 < relative_error(found.values, expected.values) < INT8_ERROR


@pytest.mark.parametrize("shape", [(1, 1, 128), (13, 2, 130)])
def test_lstm_in_int8(kernel_set, shape):
    found = recur(sequence_ops(1, kernel_set, quantize=True), *shape)
    for one, other in zip(found, recur(REFERENCE, *shape, np.float64), strict=True):
        assert 1e-4 < relative_error(one, other) < INT8_ERROR


@pytest.mark.parametrize("quantize", [False, True])
def test_the_number_of_threads_changes_no_bit(kernel_set, quantize):
    one, many = (sequence_ops(threads, kernel_set, quantize=quantize) for threads in (1, 5))
    for case in ("image", "wide"):
        np.testing.assert_array_equal(convolve(one, case).values, convolve(many, case).values)
    np.testing.assert_array_equal(recur(one, 5, 2, 128)[0], recur(many, 5, 2, 128)[0])


@pytest.mark.parametrize(
    ("bounds", "width", "cause"),
    [
        ([0, 4, 11], 6, "a bound is 11"),
        ([0, 6, 6, 10], 6, "a bound is 6"),
        ([1, 10], 6, "the first bound"),
        ([0, 8, 10], 6, "shorter than the filter"),
        ([0, 10], 7, "the channels must divide the width"),
    ],
)
def test_a_convolution_that_would_read_past_its_input_is_refused(kernel_set, bounds, width, cause):
    ops = sequence_ops(1, kernel_set)
    with pytest.raises(ValueError, match=cause):
        ops.conv(Sequences(normal(0, 10, width), np.int32(bounds)), conv_layer(ops, normal(1, 4, 6, 3)))


def test_an_lstm_refuses_sequences_of_several_lengths(kernel_set):
    ops = sequence_ops(1, kernel_set)
    layer = lstm_layer(ops, normal(0, 1, 8, 3), normal(1, 1, 8, 2), normal(2, 1, 8))
    with pytest.raises(ValueError, match="one length"):
        ops.lstm(batch([2, 4], 3), layer, LstmState.zeros(2, layer))
