"""The operations on sequences in NumPy: their definition, and the path where no kernels were compiled.

They compute in the type of their inputs, so float64 makes them the kernels' reference.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stapes.ops import Floats, Norm, Tensor
from stapes.ops.sequences import Activation, Axis, Conv, Lstm, LstmState, Pooling, Sequences
from stapes.ops.spectra import FilterBank, band_powers

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "abs": np.abs,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
}


class NumpySequenceOps:
    def pack(self, matrices: Floats, axes: tuple[Axis, Axis] | None = None) -> Floats:
        return matrices

    def conv(
        self,
        x: Sequences,
        layer: Conv,
        *,
        norm: Norm | None = None,
        residual: Sequences | None = None,
        activation: Activation = "identity",
    ) -> Sequences:
        values = x.values.reshape(len(x.values), -1, layer.channels)
        if norm is not None:
            values = np.maximum(values * norm.gain + norm.bias, 0)
        y = Sequences.join([_convolve(values[begin:end], layer) for begin, end in pairwise(x.bounds)])
        total = y.values if residual is None else y.values + residual.values
        return Sequences(_ACTIVATIONS[activation](total), y.bounds)

    def pool(self, x: Sequences, pooling: Pooling) -> Floats:
        values, starts, lengths = x.values[: x.bounds[-1]], x.bounds[:-1], np.diff(x.bounds)
        if pooling == "max":
            return np.maximum.reduceat(values, starts)
        if pooling == "variance":
            values = np.square(values - self.pool(x, "mean").repeat(lengths, axis=0))
        return np.asarray(np.add.reduceat(values, starts) / lengths[:, None], values.dtype)

    def scale(
        self,
        x: Sequences,
        gains: Floats,
        shifts: Floats | None = None,
        *,
        activation: Activation = "identity",
        out: Floats | None = None,
    ) -> Sequences:
        lengths = np.diff(x.bounds)
        y = x.values[: x.bounds[-1]] * gains.repeat(lengths, axis=0)
        y = _ACTIVATIONS[activation](y if shifts is None else y + shifts.repeat(lengths, axis=0))
        if out is not None:
            out[:] = y
        return Sequences(y, x.bounds)

    def lstm(self, x: Sequences, layer: Lstm, state: LstmState) -> Sequences:
        sequences, (directions, _, size) = len(state.hidden), layer.recurrent.shape
        inputs = self.conv(x, layer.inputs).values.reshape(sequences, -1, directions, 4 * size)
        out, sigmoid = np.empty((*inputs.shape[:3], size), inputs.dtype), _ACTIVATIONS["sigmoid"]
        for direction, matrix in enumerate(layer.recurrent):
            hidden, cell = (part[:, direction * size : (direction + 1) * size] for part in state)
            for step in range(inputs.shape[1])[:: -1 if direction else 1]:
                gates = inputs[:, step, direction] + hidden @ matrix.T
                input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=1)
                cell[:] = sigmoid(forget_gate) * cell + sigmoid(input_gate) * np.tanh(candidate)
                out[:, step, direction] = hidden[:] = sigmoid(output_gate) * np.tanh(cell)
        return Sequences(out.reshape(-1, layer.width), x.bounds)

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        return band_powers(signal, bank)


def _convolve(x: Tensor, layer: Conv) -> Tensor:
    """Return the convolution of one sequence of (steps, bins, channels), with its bias."""
    time, frequency = layer.time, layer.frequency
    padded = np.pad(x, ((time.padding,) * 2, (frequency.padding,) * 2, (0, 0)))
    windows = sliding_window_view(padded, (time.reach, frequency.taps, layer.channels))
    patches = windows[:: time.stride, :: frequency.stride, 0, :: time.dilation]
    y = patches.reshape(-1, layer.matrix.shape[1]) @ layer.matrix.T + layer.bias
    return y.reshape(len(patches), -1)
