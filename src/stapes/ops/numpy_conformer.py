"""A Conformer's operations in NumPy: their definition, and the path where no kernels were compiled."""

from collections.abc import Callable

import numpy as np

from stapes.ops import Indices, Linear, Norm, Tensor
from stapes.ops.conformer import Depthwise, Nonlinearity
from stapes.ops.numpy_ops import NumpyOps, softmax_scores

_NONLINEARITIES: dict[Nonlinearity, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * _sigmoid(x),
}


class NumpyConformerOps(NumpyOps):
    def dense(
        self,
        x: Tensor,
        layer: Linear,
        *,
        norm: Norm | None = None,
        then: Nonlinearity = "none",
        residual: Tensor | None = None,
    ) -> Tensor:
        y = _NONLINEARITIES[then](self.linear(x, layer, norm=norm))
        return y if residual is None else y + residual

    def depthwise(
        self, x: Tensor, layer: Depthwise, *, stride: int = 1, then: Nonlinearity = "none"
    ) -> Tensor:
        (steps, bins, _), taps = x.shape, layer.filter.shape[:2]
        padded = np.pad(x, [(count // 2, count // 2) for count in (*taps, 1)])
        y = layer.bias
        for t, b in np.ndindex(taps):
            y = y + padded[t : t + steps : stride, b : b + bins : stride] * layer.filter[t, b]
        return _NONLINEARITIES[then](y)

    def glu(self, x: Tensor) -> Tensor:
        values, gates = np.split(x, 2, axis=-1)
        return values * _sigmoid(gates)

    def relative_attention(self, qkv: Tensor, heads: int, positions: Linear) -> Tensor:
        assert positions.bias is not None
        tables, biases = np.split(positions.matrix, heads), np.split(positions.bias, heads)
        steps = np.arange(qkv.shape[1])
        outputs = len(biases[0]) // 2 + steps - steps[:, None]

        def attend(head: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            by_distance = np.take_along_axis(queries @ tables[head].T + biases[head], outputs, axis=1)
            return softmax_scores(queries, keys, by_distance * queries.shape[1] ** -0.5) @ values

        rows = (np.split(row, 3 * heads, axis=1) for row in qkv)
        return np.stack([np.hstack([attend(h, *parts[h::heads]) for h in range(heads)]) for parts in rows])

    def lookup(self, tokens: Indices, table: Tensor) -> Tensor:
        return table[tokens[:, None]]

    def lstm_cell(self, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=-1)
        cell = _sigmoid(forget_gate) * cell + _sigmoid(input_gate) * np.tanh(candidate)
        return _sigmoid(output_gate) * np.tanh(cell), cell


def _sigmoid(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * np.tanh(0.5 * x)
