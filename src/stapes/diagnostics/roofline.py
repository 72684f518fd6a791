"""A roofline analysis: this machine's arithmetic and memory limits, and each stage's share of them."""

import dataclasses
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines.native.runner import NativeRunner
from stapes.engines.search_engine import SearchEngine
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout, Padding, lay_out, stem_length
from stapes.ops import Ops, Tensor
from stapes.ops.buffers import reserve
from stapes.ops.native import NativeOps
from stapes.units import SAMPLE_RATE
from stapes.util.generators import exhaust
from stapes.util.stopwatch import Stopwatch

_MEMORY_PROBE_BYTES = 1 << 29  # far more than any cache holds
# A probe is timed in pieces of about a millisecond, as short as any stage. On a busy machine a longer one
# would always be interrupted, where a stage is sometimes not.
_MEMORY_PIECE_BYTES = 1 << 24
_COMPUTE_ROUNDS = 128
_COMPUTE_REPEATS = 50
_TEXT_POSITION = 50  # halfway through a window of ordinary speech
_STEPS = 10
_CLIP_S = 6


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
        bandwidth = max(self.bytes_per_s, self.reread_bytes_per_s.get(stage.traffic_bytes, 0))
        arithmetic, memory = stage.operations / self.operations_per_s, stage.traffic_bytes / bandwidth
        return "arithmetic" if arithmetic >= memory else "memory", max(arithmetic, memory) / stage.seconds


def measure_roofline(engine: SearchEngine, threads: int, rounds: int) -> tuple[Roofline, list[Stage]]:
    """Measure the limits, and time each stage on noise and a fixed text, as any sound takes the same work."""
    runner = engine.runner
    assert isinstance(runner, NativeRunner)
    # A shared machine has slow moments, which are not its limits. So they are probed several times.
    probes = [_probe(runner, threads, rounds)]
    stages = _encoder_stages(runner, engine.padding, rounds)
    probes.append(_probe(runner, threads, rounds))
    stages += _decoder_stages(runner, rounds)
    probes.append(_probe(runner, threads, rounds))
    return best_limits(probes), stages


def best_limits(probes: list[Roofline]) -> Roofline:
    return Roofline(
        max(probe.operations_per_s for probe in probes),
        max(probe.bytes_per_s for probe in probes),
        {
            size: max(probe.reread_bytes_per_s[size] for probe in probes)
            for size in probes[0].reread_bytes_per_s
        },
    )


def _probe(runner: NativeRunner, threads: int, rounds: int) -> Roofline:
    assert isinstance(runner.ops, NativeOps)
    return probe_limits(
        runner.ops, {_step_bytes(runner, one) for one in (1, runner.windows)}, threads, rounds
    )


def probe_limits(ops: NativeOps, sizes: set[int], threads: int, rounds: int) -> Roofline:
    """`sizes` are the numbers of bytes that some stage reads over and over."""
    kernels = ops.kernels
    values = reserve(_MEMORY_PROBE_BYTES, huge_pages=True).view(np.float32)
    values[:] = 1

    def bandwidth(size: int, passes: int) -> float:
        pieces = np.array_split(values[: size // 4], -(-size // (threads * _MEMORY_PIECE_BYTES)))
        times = [[_seconds(partial(kernels.probe_bandwidth, one)) for one in pieces] for _ in range(passes)]
        return size / float(np.min(times, axis=0).sum())

    compute = partial(kernels.probe_compute, _COMPUTE_ROUNDS)
    return Roofline(
        compute() / best_seconds(compute, _COMPUTE_REPEATS),
        bandwidth(values.nbytes, rounds),
        {size: bandwidth(size, _STEPS) for size in sizes if size < values.nbytes},
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def best_seconds(work: Callable[[], object], rounds: int) -> float:
    return min(_seconds(work) for _ in range(rounds + 1))  # one more, to warm up


class TimedOps:
    def __init__(self, ops: object) -> None:
        self._ops, self.stopwatch = ops, Stopwatch()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            with self.stopwatch.stage(name):
                return getattr(self._ops, name)(*arguments, **keywords)

        return timed


def _encoder_operations(dims: Dims, stem: int, layout: AudioLayout) -> tuple[float, float, float]:
    """Count the operations of the stem, of the linear layers with the cross KV, and of attention."""
    width, computed = dims.n_audio_state, len(layout.positions)
    keys = computed if layout.bias is None else len(layout.bias)
    linear = 2 * computed * dims.n_audio_layer * width * (4 * width + 2 * dims.n_audio_mlp)
    linear += 4 * keys * dims.n_text_layer * width * dims.n_text_state
    return (
        6 * stem * width * (2 * dims.n_mels + width),
        linear,
        4 * dims.n_audio_layer * computed * keys * width,
    )


def _encoder_stages(runner: NativeRunner, padding: Padding | None, rounds: int) -> list[Stage]:
    dims = runner.network.dims
    noise = np.random.default_rng(0).standard_normal(30 * SAMPLE_RATE, dtype=np.float32)
    mel = log_mel(noise, dims.n_mels, 2 * dims.n_audio_ctx)
    whole = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)
    stem = stem_length(_CLIP_S * SAMPLE_RATE, dims.n_audio_ctx)
    clip = lay_out(stem, dims.n_audio_ctx, padding)
    clip_s = best_seconds(lambda: exhaust(runner.encode(0, mel[: 2 * stem], clip)), rounds)

    def parts() -> dict[str, float]:
        ops = TimedOps(runner.ops)
        network = dataclasses.replace(runner.network, ops=cast(Ops, ops))
        with ops.stopwatch.stage("all"):
            network.cross_kv(network.encode(mel[None], whole), whole)
        return ops.stopwatch.seconds()

    best = min((parts() for _ in range(rounds + 1)), key=lambda seconds: seconds["all"])
    convolutions, linear, attention = _encoder_operations(dims, dims.n_audio_ctx, whole)
    exhaust(runner.encode(0, mel, whole))
    return [
        Stage("encoder, 30 s", best["all"], convolutions + linear + attention, 0),
        Stage("its linear layers", best["linear"], linear, 0),
        Stage("its attention", best["attention"], attention, 0),
        Stage(
            f"encoder, {_CLIP_S} s",
            clip_s,
            sum(_encoder_operations(dims, stem, clip)),
            0,
        ),
    ]


def _step_matrices(runner: NativeRunner) -> list[Tensor]:
    weights = runner.network.weights
    matrices = [weights.token_embedding]
    for attn, cross_attn, mlp in weights.decoder:
        matrices += [
            one.matrix for one in (attn.qkv, attn.out, cross_attn.query, cross_attn.out, mlp.up, mlp.down)
        ]
    return matrices


def _step_bytes(runner: NativeRunner, windows: int) -> int:
    # Of a screened matrix, a step reads the sketch and few of the rows, which are bytes and two floats each.
    weight_bytes: int = sum(
        matrix.data.nbytes - (matrix.outputs * (matrix.inputs + 8) if matrix.screened else 0)
        for matrix in _step_matrices(runner)
    )
    return weight_bytes + windows * runner.window_bytes


def _decoder_stages(runner: NativeRunner, rounds: int) -> list[Stage]:
    dims = runner.network.dims
    row_operations = 2 * sum(matrix.outputs * matrix.inputs for matrix in _step_matrices(runner))
    row_operations += 4 * dims.n_text_layer * dims.n_audio_ctx * dims.n_text_state

    layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)
    for window in range(1, runner.windows):
        exhaust(runner.encode(window, np.zeros((2 * dims.n_audio_ctx, dims.n_mels), np.float32), layout))
    position = min(_TEXT_POSITION, dims.n_text_ctx - 1)

    def stage(name: str, windows: int, beams: int) -> Stage:
        rows = [(0, position, slot // beams, slot) for slot in range(windows * beams)]
        for _, _, window, slot in rows:
            runner.prefill(window, slot, range(position), [0])
        seconds = best_seconds(lambda: [runner.step(rows) for _ in range(_STEPS)], rounds) / _STEPS
        return Stage(name, seconds, len(rows) * row_operations, _step_bytes(runner, windows))

    return [
        stage("one token", 1, 1),
        stage(f"one token for each of {runner.windows} windows", runner.windows, 1),
        stage("the same with 5 beams", runner.windows, 5),
    ]
