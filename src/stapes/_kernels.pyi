from collections.abc import Callable
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Indices: TypeAlias = NDArray[np.int32]
_Bytes: TypeAlias = NDArray[np.uint8]
_BandedMatrix: TypeAlias = tuple[_Floats, _Indices, _Indices]

def usable_sets() -> dict[str, tuple[str, ...]]: ...

class Nonlinearity(Enum):
    none = 0
    gelu = 1
    silu = 2
    relu = 3

class Program:
    def run(self) -> None: ...

class Kernels:
    def __init__(self, name: str, precision: str, threads: int) -> None: ...
    def start_recording(self) -> None: ...
    def stop_recording(self) -> Program: ...
    def packed_bytes(self, outputs: int, depth: int, group: int, bits: int = 0, screened: int = 0) -> int: ...
    def pack_screened(
        self,
        rows: _Floats,
        first: int,
        mean: _Floats,
        outputs: int,
        group: int,
        screened: int,
        packed: _Bytes,
    ) -> None: ...
    def pack(self, matrix: _Floats, group: int, packed: _Bytes) -> None: ...
    def pack_blocks(
        self, levels: _Bytes, scales: _Floats, floors: _Floats, bits: int, packed: _Bytes
    ) -> None: ...
    def linear(
        self,
        x: _Floats,
        weight: _Bytes,
        group: int,
        bias: _Floats | None,
        norm_gain: _Floats | None,
        norm_bias: _Floats | None,
        nonlinearity: Nonlinearity,
        residual: _Floats | None,
        out: _Floats,
        bits: int = 0,
        screened: int = 0,
    ) -> None: ...
    def norm(self, x: _Floats, gain: _Floats, bias: _Floats, out: _Floats) -> None: ...
    def embed(
        self,
        ids: _Indices,
        table: _Bytes,
        entries: int,
        group: int,
        positional: _Floats,
        positions: _Indices,
        out: _Floats,
        bits: int = 0,
        screened: int = 0,
    ) -> None: ...
    def packed_kv_bytes(self, length: int, width: int, heads: int) -> int: ...
    def pack_kv(
        self, first: _Floats, second: _Floats | None, bias: _Floats | None, heads: int, packed_kv: _Bytes
    ) -> None: ...
    def attention(
        self, queries: _Floats, heads: int, cache: _Bytes, lengths: _Indices, windows: _Indices, out: _Floats
    ) -> None: ...
    def relative_attention(
        self,
        queries: _Floats,
        heads: int,
        packed_kv: _Bytes,
        positions: _Bytes,
        group: int,
        position_biases: _Floats,
        out: _Floats,
    ) -> None: ...
    def attention_weights(
        self, queries: _Floats, heads: int, head: int, packed_kv: _Bytes, out: _Floats
    ) -> None: ...
    def causal_attention(
        self,
        qkv: _Floats,
        heads: int,
        cache: _Bytes,
        indirection: _Indices,
        slots: _Indices,
        positions: _Indices,
        out: _Floats,
    ) -> None: ...
    def depthwise(
        self,
        x: _Floats,
        filter: _Floats,
        bias: _Floats,
        stride: int,
        nonlinearity: Nonlinearity,
        out: _Floats,
    ) -> None: ...
    def glu(self, x: _Floats, out: _Floats) -> None: ...
    def lstm_cell(self, gates: _Floats, cell: _Floats, new_hidden: _Floats, new_cell: _Floats) -> None: ...
    def topk_logsumexp(
        self, values: _Floats, spans: _Indices, log_sums: _Floats, top_values: _Floats, top_columns: _Indices
    ) -> None: ...
    def band_powers(
        self,
        signal: _Floats,
        hop: int,
        order: _Indices,
        first: _BandedMatrix,
        second: _BandedMatrix,
        bands: _BandedMatrix,
        out: _Floats,
    ) -> None: ...
    def checksum(self, data: _Bytes) -> int: ...
    def measure_work_span(self, work: Callable[[], object]) -> tuple[int, int, float, float]: ...
    def probe_compute(self, rounds: int) -> float: ...
    def probe_bandwidth(self, values: _Floats) -> float: ...

class Activation(Enum):
    identity = 0
    relu = 1
    leaky_relu = 2
    abs = 3
    sigmoid = 4

class Pooling(Enum):
    max = 0
    mean = 1
    variance = 2

class Packing(Enum):
    f32 = 0
    int8 = 1
    winograd = 2

class SequenceKernels:
    def __init__(self, name: str, threads: int) -> None: ...
    @property
    def panel_columns(self) -> int: ...
    def conv(
        self,
        x: _Floats,
        bounds: _Indices,
        gain: _Floats | None,
        shift: _Floats | None,
        time: tuple[int, int, int, int],
        frequency: tuple[int, int, int, int],
        weight: _Bytes,
        packing: Packing,
        depth: int,
        bias: _Floats,
        residual: _Floats | None,
        activation: Activation,
        out_bounds: _Indices,
        out: _Floats,
    ) -> None: ...
    def pool(self, x: _Floats, bounds: _Indices, pooling: Pooling, out: _Floats) -> None: ...
    def scale(
        self,
        x: _Floats,
        bounds: _Indices,
        gains: _Floats,
        shifts: _Floats | None,
        activation: Activation,
        out: _Floats,
    ) -> None: ...
    def lstm(
        self,
        gates: _Floats,
        weights: _Bytes,
        packing: Packing,
        size: int,
        hidden: _Floats,
        cell: _Floats,
        out: _Floats,
    ) -> None: ...
