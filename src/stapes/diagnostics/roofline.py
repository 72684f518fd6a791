"""The roofline analysis of Whisper's stages."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from stapes.audio.mel import log_mel
from stapes.diagnostics.limits import Probe, Roofline, Stage, best_seconds
from stapes.engines.native.runner import NativeRunner
from stapes.engines.search_engine import SearchEngine
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout, Padding, lay_out, stem_length
from stapes.ops import Ops, Tensor
from stapes.ops.native import NativeOps
from stapes.units import SAMPLE_RATE
from stapes.util.generators import exhaust
from stapes.util.stopwatch import Stopwatch

_TEXT_POSITION = 50  # halfway through a window of ordinary speech
_CLIP_S = 6


def measure_roofline(engine: SearchEngine, threads: int, rounds: int) -> tuple[Roofline, list[Stage]]:
    """Measure the limits, and time each stage on noise and a fixed text, as any sound takes the same work."""
    runner = engine.runner
    assert isinstance(runner, NativeRunner) and isinstance(runner.ops, NativeOps)
    probe = Probe(runner.ops, threads)
    stages = _encoder_stages(runner, engine.padding, rounds)
    probe.measure()
    stages += _decoder_stages(runner, probe, rounds)
    probe.measure()
    return probe.roofline(), stages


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


def _decoder_stages(runner: NativeRunner, probe: Probe, rounds: int) -> list[Stage]:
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
        traffic_bytes = _step_bytes(runner, windows)
        seconds = probe.step_seconds(partial(runner.step, rows), traffic_bytes, rounds)
        return Stage(name, seconds, len(rows) * row_operations, traffic_bytes)

    return [
        stage("one token", 1, 1),
        stage(f"one token for each of {runner.windows} windows", runner.windows, 1),
        stage("the same with 5 beams", runner.windows, 5),
    ]
