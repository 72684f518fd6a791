"""PyanNet, the network of pyannote's segmentation-3.0: who of up to three people speaks in each frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stapes.checkpoints.containers.onnx_file import read_onnx_file
from stapes.ops import Floats, Norm
from stapes.ops.sequences import Conv, Lstm, LstmState, SequenceOps, Sequences, conv_layer, lstm_layer

WINDOW_SAMPLES, WINDOW_FRAMES = 160_000, 589
FRAME_SAMPLES, RECEPTIVE_SAMPLES = 270, 991
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
"""Which of the window's speakers talk in each class."""

_SINC_STRIDE, _POOL, _EPSILON = 10, 3, 1e-5


class PyanNet(NamedTuple):
    waveform_norm: Norm
    sincnet: list[tuple[Conv, Norm]]
    lstms: list[Lstm]
    linears: list[Conv]
    classifier: Conv


def segment(ops: SequenceOps, network: PyanNet, windows: list[Floats]) -> Floats:
    """Return the probability of each class in each frame of each window, as (windows, frames, classes)."""
    x = Sequences.join([_sincnet(ops, network, samples) for samples in windows])
    for lstm in network.lstms:
        x = ops.lstm(x, lstm, LstmState.zeros(len(windows), lstm))
    for linear in network.linears:
        x = ops.conv(x, linear, activation="leaky_relu")
    logits = ops.conv(x, network.classifier).values.reshape(len(windows), -1, len(POWERSET))
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=2, keepdims=True)
    return probabilities


def _sincnet(ops: SequenceOps, network: PyanNet, samples: Floats) -> Floats:
    gain, bias = network.waveform_norm
    standard = (samples - samples.mean()) * (gain / np.sqrt(samples.var() + _EPSILON)) + bias
    x = Sequences.split(standard[:, None])
    for index, (conv, norm) in enumerate(network.sincnet):
        x = ops.conv(x, conv, activation="identity" if index else "abs")
        x = Sequences.split(ops.pool(Sequences.split(x.values, _POOL), "max"))
        # An instance norm.
        gains = norm.gain / np.sqrt(ops.pool(x, "variance") + _EPSILON)
        x = ops.scale(x, gains, norm.bias - gains * ops.pool(x, "mean"), activation="leaky_relu")
    return x.values


def read_pyannet(ops: SequenceOps, path: Path) -> PyanNet:
    """Read the one export that `speaker_models` pins."""
    nodes, tensors = read_onnx_file(path)

    def weights(operator: str) -> list[list[Floats]]:
        return [
            [tensors[name] for name in node.inputs if name in tensors]
            for node in nodes
            if node.operator == operator
        ]

    waveform_norm, *norms = (Norm(*pair) for pair in weights("InstanceNormalization"))
    sinc = conv_layer(ops, tensors["/sincnet/conv1d.0/Concat_2_output_0"], stride=(_SINC_STRIDE, 1))
    convs = [sinc, *(conv_layer(ops, *pair) for pair in weights("Conv"))]
    lstms = [
        lstm_layer(ops, *map(_reorder_gates, (inputs, recurrent, np.add(*np.split(biases, 2, axis=1)))))
        for inputs, recurrent, biases in weights("LSTM")
    ]
    *linears, classifier = (
        conv_layer(ops, matrix.T, bias)
        for (matrix,), (bias,) in zip(weights("MatMul"), weights("Add"), strict=True)
    )
    return PyanNet(waveform_norm, list(zip(convs, norms, strict=True)), lstms, linears, classifier)


def _reorder_gates(weights: Floats) -> Floats:
    """Go from ONNX's order to PyTorch's."""
    input_gate, output_gate, forget_gate, candidate = np.split(weights, 4, axis=1)
    return np.concatenate([input_gate, forget_gate, candidate, output_gate], axis=1)
