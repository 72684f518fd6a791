"""A Conformer's operations on the C++ kernels. One instance serves one thread at a time."""

import numpy as np

from stapes import _kernels
from stapes.ops import Floats, Indices, Linear, Norm
from stapes.ops.conformer import Depthwise, Nonlinearity
from stapes.ops.native import NativeOps, PackedMatrix, flat

_NONLINEARITIES = dict(_kernels.Nonlinearity.__members__)


class NativeConformerOps(NativeOps):
    def dense(
        self,
        x: Floats,
        layer: Linear,
        *,
        norm: Norm | None = None,
        then: Nonlinearity = "none",
        residual: Floats | None = None,
    ) -> Floats:
        return self._linear(x, layer, norm, _NONLINEARITIES[then], residual)

    def depthwise(
        self, x: Floats, layer: Depthwise, *, stride: int = 1, then: Nonlinearity = "none"
    ) -> Floats:
        steps, bins, _ = x.shape
        out = self._arena.empty((-(-steps // stride), -(-bins // stride), len(layer.bias)))
        self.kernels.depthwise(x, layer.filter, layer.bias, stride, _NONLINEARITIES[then], out)
        return out

    def glu(self, x: Floats) -> Floats:
        out = self._arena.empty((*x.shape[:-1], x.shape[-1] // 2))
        self.kernels.glu(flat(x), flat(out))
        return out

    def relative_attention(self, qkv: Floats, heads: int, positions: Linear) -> Floats:
        assert positions.bias is not None
        width, table = qkv.shape[2] // 3, positions.matrix
        cache = self.store_kv(qkv[..., width:], heads, None, None, 0)
        out = self._arena.empty((*qkv.shape[:2], width))
        for queries, kv, result in zip(qkv[..., :width], cache.packed_kv, out, strict=True):
            self.kernels.relative_attention(
                queries, heads, kv, table.data, table.group, positions.bias, result
            )
        return out

    def lookup(self, tokens: Indices, table: PackedMatrix) -> Floats:
        out = self._arena.empty((len(tokens), 1, table.inputs))
        no_position = np.zeros((1, table.inputs), np.float32), np.zeros_like(tokens)
        self.kernels.embed(tokens, table.data, table.outputs, table.group, *no_position, flat(out))
        return out

    def lstm_cell(self, gates: Floats, cell: Floats) -> tuple[Floats, Floats]:
        new_hidden, new_cell = np.empty((2, *cell.shape), np.float32)
        self.kernels.lstm_cell(flat(gates), flat(cell), flat(new_hidden), flat(new_cell))
        return new_hidden, new_cell
