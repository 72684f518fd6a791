from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Indices: TypeAlias = NDArray[np.int32]
_Bytes: TypeAlias = NDArray[np.uint8]
_Map: TypeAlias = tuple[_Floats, _Indices, _Indices]

def usable_sets() -> dict[str, tuple[str, ...]]: ...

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
        gelu: bool,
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
    def memory_bytes(self, length: int, width: int, heads: int) -> int: ...
    def memorise(
        self, first: _Floats, second: _Floats | None, bias: _Floats | None, heads: int, memory: _Bytes
    ) -> None: ...
    def attend(
        self, queries: _Floats, heads: int, memory: _Bytes, lengths: _Indices, slots: _Indices, out: _Floats
    ) -> None: ...
    def weigh(self, queries: _Floats, heads: int, head: int, memory: _Bytes, out: _Floats) -> None: ...
    def attend_causally(
        self,
        qkv: _Floats,
        heads: int,
        cache: _Bytes,
        ancestry: _Indices,
        slots: _Indices,
        positions: _Indices,
        out: _Floats,
    ) -> None: ...
    def summarise(
        self, values: _Floats, spans: _Indices, log_sums: _Floats, top_values: _Floats, top_columns: _Indices
    ) -> None: ...
    def band_powers(
        self, signal: _Floats, hop: int, order: _Indices, first: _Map, second: _Map, bands: _Map, out: _Floats
    ) -> None: ...
    def rehearse(self, work: Callable[[], object]) -> tuple[int, int, float, float]: ...
    def saturate(self, rounds: int) -> float: ...
    def add_up(self, values: _Floats) -> float: ...
