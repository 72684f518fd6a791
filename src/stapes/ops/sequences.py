"""The operations of convolutional and recurrent networks. `numpy_sequences` defines what each one computes.

They are a protocol apart from `Ops`, so the back ends that only run Whisper need not have them.
"""

from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from stapes.ops import Floats, Indices, Matrix, Norm
from stapes.ops.spectra import FilterBank

Activation: TypeAlias = Literal["identity", "relu", "leaky_relu", "abs", "sigmoid"]
Pooling: TypeAlias = Literal["max", "mean", "variance"]


class Sequences(NamedTuple):
    """A batch of sequences of any lengths, laid end to end. None affects another's results."""

    values: Floats
    """(steps, width). With an axis of frequency, a step is (bins, channels)."""
    bounds: Indices
    """Sequence `s` is the steps from `bounds[s]` to `bounds[s + 1]`, and is never empty."""

    @classmethod
    def join(cls, parts: list[Floats]) -> "Sequences":
        return cls(np.concatenate(parts), np.cumsum([0, *map(len, parts)], dtype=np.int32))

    @classmethod
    def split(cls, values: Floats, length: int | None = None) -> "Sequences":
        """Return `values` as one sequence, or as many of `length` steps as there are."""
        return cls(values, np.arange(0, len(values) + 1, length or len(values), dtype=np.int32))


class Axis(NamedTuple):
    """How a filter moves along time or frequency. Only time can be dilated."""

    taps: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1


class Conv(NamedTuple):
    matrix: Matrix
    """Its inputs are ordered (time tap, frequency tap, channel)."""
    bias: Floats
    channels: int
    time: Axis
    frequency: Axis

    def output_bounds(self, bounds: Indices) -> Indices:
        if self.time.stride == 1 and 2 * self.time.padding + 1 == self.time.reach:
            return bounds
        lengths = (bounds[1:] - bounds[:-1] + 2 * self.time.padding - self.time.reach) // self.time.stride + 1
        found = np.zeros_like(bounds)
        np.cumsum(lengths, out=found[1:])
        return found

    def output_bins(self, width: int) -> int:
        axis = self.frequency
        return (width // self.channels + 2 * axis.padding - axis.reach) // axis.stride + 1


class Lstm(NamedTuple):
    inputs: Conv
    """Gives each direction's gates in PyTorch's order, i, f, g and o, with both of their biases."""
    recurrent: Matrix
    width: int
    """The size of the state, times the directions."""


class LstmState(NamedTuple):
    """Each is (sequences, width)."""

    hidden: Floats
    cell: Floats

    @classmethod
    def zeros(cls, sequences: int, layer: Lstm) -> "LstmState":
        return cls(*np.zeros((2, sequences, layer.width), layer.inputs.bias.dtype))


class SequenceOps(Protocol):
    """One instance serves one thread at a time. Instances of one kind can share their matrices."""

    def pack(self, matrices: Floats, axes: tuple[Axis, Axis] | None = None) -> Matrix:
        """Return a matrix of (outputs, inputs), or a stack of them, in the form that this back end takes.

        A convolution's comes with its axes of time and frequency.
        """

    def conv(
        self,
        x: Sequences,
        layer: Conv,
        *,
        norm: Norm | None = None,
        residual: Sequences | None = None,
        activation: Activation = "identity",
    ) -> Sequences:
        """Return `activation(convolution(x) + bias + residual)`, with each sequence padded by zeros.

        With `norm`, the input is `relu(x * gain + bias)`, as in a pre-activation network.
        """

    def pool(self, x: Sequences, pooling: Pooling) -> Floats:
        """Return (sequences, width): the maximum, mean or population variance over each one's steps."""

    def scale(
        self,
        x: Sequences,
        gains: Floats,
        shifts: Floats | None = None,
        *,
        activation: Activation = "identity",
        out: Floats | None = None,
    ) -> Sequences:
        """Return `activation(x * gains[s] + shifts[s])` in sequence `s`. `out` may be a range of columns."""

    def lstm(self, x: Sequences, layer: Lstm, state: LstmState) -> Sequences:
        """Run sequences of one length, and update `state` in place. A second direction goes backwards."""

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        """Return the power spectrogram of `signal` through a filter bank, as (frames, bands)."""


def conv_layer(
    ops: SequenceOps,
    weight: Floats,
    bias: Floats | None = None,
    *,
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
    padded: bool = False,
) -> Conv:
    """Make a layer of PyTorch's (outputs, channels[, [frequency taps,] time taps]).

    `stride` is (time, frequency). `padded` pads by half of the filter at each end.
    """
    outputs, channels, *taps = weight.shape
    frequency_taps, time_taps = (1, 1, *taps)[-2:]
    matrix = weight.reshape(outputs, channels, frequency_taps, time_taps).transpose(0, 3, 2, 1)
    axes = (
        Axis(time_taps, stride[0], padded * (time_taps // 2) * dilation, dilation),
        Axis(frequency_taps, stride[1], padded * (frequency_taps // 2)),
    )
    bias = np.zeros(outputs, weight.dtype) if bias is None else bias
    return Conv(ops.pack(matrix.reshape(outputs, -1), axes), bias, channels, *axes)


def lstm_layer(ops: SequenceOps, inputs: Floats, recurrent: Floats, bias: Floats) -> Lstm:
    """Make a layer of PyTorch's `weight_ih`, `weight_hh` and summed biases, each stacked by direction."""
    directions, _, size = recurrent.shape
    projection = conv_layer(ops, inputs.reshape(-1, inputs.shape[2]), bias.reshape(-1))
    return Lstm(projection, ops.pack(recurrent), directions * size)
