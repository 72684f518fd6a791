"""The operations on sequences, on the C++ kernels in f32."""

import numpy as np

from stapes import _kernels
from stapes.ops import Floats, Norm
from stapes.ops.buffers import Arena, reserve
from stapes.ops.native import NativeOps
from stapes.ops.sequences import Activation, Conv, Lstm, LstmState, Pooling, Sequences
from stapes.ops.spectra import FilterBank


class NativeSequenceOps:
    def __init__(self, kernel_set: str, threads: int) -> None:
        self._kernels = _kernels.SequenceKernels(kernel_set, threads)
        self._spectra = NativeOps(kernel_set, "f32", threads)
        self._arena = Arena()

    def pack(self, matrices: Floats) -> Floats:
        """Return (..., panels, inputs, columns)."""
        *stack, outputs, inputs = matrices.shape
        columns = self._kernels.panel_columns
        if spare := -outputs % columns:
            matrices = np.concatenate([matrices, np.zeros((*stack, spare, inputs), np.float32)], axis=-2)
        panels = matrices.reshape(*stack, -1, columns, inputs).swapaxes(-1, -2)
        packed = reserve(4 * panels.size, huge_pages=False).view(np.float32).reshape(panels.shape)
        packed[...] = panels
        return packed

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
        self._kernels.conv(
            x.values,
            x.bounds,
            gain,
            shift,
            layer.time,
            layer.frequency,
            layer.matrix,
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
        self._kernels.lstm(self.conv(x, layer.inputs).values, layer.recurrent, *state, out)
        return Sequences(out, x.bounds)

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats:
        return self._spectra.band_powers(signal, bank)
