"""The operations on sequences, on the C++ kernels."""

from typing import NamedTuple

import numpy as np

from stapes import _kernels
from stapes.ops import Floats, Norm
from stapes.ops.buffers import Arena, Block, reserve
from stapes.ops.native import NativeOps
from stapes.ops.sequences import Activation, Axis, Conv, Lstm, LstmState, Pooling, Sequences
from stapes.ops.spectra import FilterBank

# With fewer outputs or inputs, quantizing a row costs as much as it saves.
_NARROWEST_INT8 = 128
# With fewer inputs for each tap in time, so do Winograd's transforms.
_NARROWEST_WINOGRAD = 32
_WINOGRAD_FILTERS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class PackedWeights(NamedTuple):
    """kernels/sequences/jobs.h has the layouts."""

    data: Block
    packing: _kernels.Packing
    inputs: int


class NativeSequenceOps:
    def __init__(self, kernel_set: str, threads: int, quantize: bool) -> None:
        self._kernels = _kernels.SequenceKernels(kernel_set, threads)
        self._matrices = NativeOps(kernel_set, "int8" if quantize else "f32", threads)
        self._arena = Arena()

    def pack(self, matrices: Floats, axes: tuple[Axis, Axis] | None = None) -> PackedWeights:
        outputs, inputs = matrices.shape[-2:]
        if self._matrices.precision == "int8" and min(outputs, inputs) >= _NARROWEST_INT8:
            stack = np.ascontiguousarray(matrices).reshape(-1, outputs, inputs)
            parts = [self._matrices.pack(matrix).data for matrix in stack]
            return PackedWeights(_aligned(np.stack(parts)), _kernels.Packing.int8, inputs)
        is_image = axes and axes[0] == Axis(taps=3, padding=1) and axes[1].taps > 1
        if is_image and inputs >= 3 * _NARROWEST_WINOGRAD:
            terms = np.einsum("ft,oti->foi", _WINOGRAD_FILTERS, matrices.reshape(outputs, 3, -1))
            return PackedWeights(self._panels(terms.astype(np.float32)), _kernels.Packing.winograd, inputs)
        return PackedWeights(self._panels(matrices), _kernels.Packing.f32, inputs)

    def _panels(self, matrices: Floats) -> Block:
        *stack, outputs, inputs = matrices.shape
        columns = self._kernels.panel_columns
        if spare := -outputs % columns:
            matrices = np.concatenate([matrices, np.zeros((*stack, spare, inputs), np.float32)], axis=-2)
        return _aligned(np.asarray(matrices, np.float32).reshape(-1, columns, inputs).swapaxes(1, 2))

    def conv(
        self,
        x: Sequences,
        layer: Conv,
        *,
        norm: Norm | None = None,
        residual: Sequences | None = None,
        activation: Activation = "identity",
    ) -> Sequences:
        bounds = layer.output_bounds(x.bounds)
        out = self._arena.empty((int(bounds[-1]), layer.output_bins(x.values.shape[1]) * len(layer.bias)))
        gain, shift = norm or (None, None)
        weights: PackedWeights = layer.matrix
        self._kernels.conv(
            x.values,
            x.bounds,
            gain,
            shift,
            layer.time,
            layer.frequency,
            *weights,
            layer.bias,
            None if residual is None else residual.values,
            _kernels.Activation[activation],
            bounds,
            out,
        )
        return Sequences(out, bounds)

    def pool(self, x: Sequences, pooling: Pooling) -> Floats:
        out = self._arena.empty((len(x.bounds) - 1, x.values.shape[1]))
        self._kernels.pool(x.values, x.bounds, _kernels.Pooling[pooling], out)
        return out

    def scale(
        self,
        x: Sequences,
        gains: Floats,
        shifts: Floats | None = None,
        *,
        activation: Activation = "identity",
        out: Floats | None = None,
    ) -> Sequences:
        if out is None:
            out = self._arena.empty((int(x.bounds[-1]), x.values.shape[1]))
        self._kernels.scale(x.values, x.bounds, gains, shifts, _kernels.Activation[activation], out)
        return Sequences(out, x.bounds)

    def lstm(self, x: Sequences, layer: Lstm, state: LstmState) -> Sequences:
        if (np.diff(x.bounds) * len(state.hidden) != len(x.values)).any():
            raise ValueError("an LSTM takes sequences of one length, with a state for each")
        out = self._arena.empty((len(x.values), layer.width))
        weights: PackedWeights = layer.recurrent
        self._kernels.lstm(self.conv(x, layer.inputs).values, *weights, *state, out)
        return Sequences(out, x.bounds)

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        return self._matrices.band_powers(signal, bank)


def _aligned(values: Floats | Block) -> Block:
    """Return the bytes of `values` in order, from the start of a cache line."""
    block = reserve(values.nbytes, huge_pages=False)
    block.view(values.dtype).reshape(values.shape)[...] = values
    return block
