"""This machine's arithmetic and memory limits, and a stage's share of them."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stapes.ops.buffers import reserve
from stapes.ops.native import NativeOps

_MEMORY_PROBE_BYTES = 1 << 29  # far more than any cache holds
# A probe is timed in pieces of about a millisecond, as short as any stage. On a busy machine a longer one
# would always be interrupted, where a stage is sometimes not.
_MEMORY_PIECE_BYTES = 1 << 24
_COMPUTE_ROUNDS = 128
_COMPUTE_REPEATS = 50
_KEPT_SHARES = (1, 7 / 8, 3 / 4, 1 / 2)  # of a step's bytes, that the caches may hold
_PASSES = 3
_STEPS = 10


class Stage(NamedTuple):
    name: str
    seconds: float
    operations: float
    """Multiplications and additions in its matrix products."""
    traffic_bytes: int
    """The bytes of weights and of audio keys and values, each read once."""


class Roofline(NamedTuple):
    operations_per_s: float
    bytes_per_s: float
    """From main memory."""
    reread_bytes_per_s: dict[int, float]
    """By the size of what is read over and over, as a decoder's weights are. The caches keep some of it."""

    def share(self, stage: Stage) -> tuple[str, float]:
        """Return the limit that binds a stage, and the share of it reached."""
        arithmetic, memory = stage.operations / self.operations_per_s, self._read_seconds(stage.traffic_bytes)
        return "arithmetic" if arithmetic >= memory else "memory", max(arithmetic, memory) / stage.seconds

    def _read_seconds(self, size: int) -> float:
        """At best, the caches keep the part that suits them, and only the rest comes from main memory."""
        parts = [(part, speed) for part, speed in self.reread_bytes_per_s.items() if part <= size]
        return min(part / speed + (size - part) / self.bytes_per_s for part, speed in [(0, 1), *parts])


class Probe:
    """Keeps the best that it has seen, as a shared machine's slow moments are not its limits."""

    def __init__(self, ops: NativeOps, threads: int) -> None:
        self._kernels, self._threads = ops.kernels, threads
        self._values = reserve(_MEMORY_PROBE_BYTES, huge_pages=True).view(np.float32)
        self._values[:] = 1
        self._operations_per_s = 0.0
        self._bytes_per_s: dict[int, float] = {}
        self.measure()

    def measure(self) -> None:
        compute = partial(self._kernels.probe_compute, _COMPUTE_ROUNDS)
        found = compute() / best_seconds(compute, _COMPUTE_REPEATS)
        self._operations_per_s = max(self._operations_per_s, found)
        self._read(_MEMORY_PROBE_BYTES)

    def step_seconds(self, step: Callable[[], object], traffic_bytes: int, rounds: int) -> float:
        """Time a step in turns with reading as many bytes, as bandwidth can double within a second."""
        times = []
        for _ in range(rounds):
            times.append(best_seconds(step, _STEPS))
            for size in (_MEMORY_PROBE_BYTES, *(round(share * traffic_bytes) for share in _KEPT_SHARES)):
                self._read(size)
        return min(times)

    def roofline(self) -> Roofline:
        reread = dict(self._bytes_per_s)
        return Roofline(self._operations_per_s, reread.pop(_MEMORY_PROBE_BYTES), reread)

    def _read(self, size: int) -> None:
        size = min(size, _MEMORY_PROBE_BYTES)
        pieces = np.array_split(self._values[: size // 4], -(-size // (self._threads * _MEMORY_PIECE_BYTES)))
        read = self._kernels.probe_bandwidth
        times = [[_seconds(partial(read, piece)) for piece in pieces] for _ in range(_PASSES)]
        found = size / float(np.min(times, axis=0).sum())
        self._bytes_per_s[size] = max(self._bytes_per_s.get(size, 0), found)


def best_seconds(work: Callable[[], object], rounds: int) -> float:
    return min(_seconds(work) for _ in range(rounds + 1))  # one more, to warm up


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
