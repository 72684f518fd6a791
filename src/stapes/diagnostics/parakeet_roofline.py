"""The roofline analysis of Parakeet's stages."""

import dataclasses
from typing import cast

import numpy as np

from stapes.diagnostics.limits import Probe, Roofline, Stage
from stapes.diagnostics.roofline import TimedOps
from stapes.engines.parakeet.engine import ParakeetEngine
from stapes.engines.parakeet.work import encoder_operations, step_bytes, step_weights
from stapes.model.parakeet.dims import SECONDS_PER_STEP, SUBSAMPLING
from stapes.model.parakeet.network import Parakeet
from stapes.ops.conformer import ConformerOps
from stapes.ops.native import NativeOps
from stapes.units import WINDOW_S
from stapes.util.generators import exhaust

_CLIP_S = 6


def measure_roofline(engine: ParakeetEngine, threads: int, rounds: int) -> tuple[Roofline, list[Stage]]:
    """Measure the limits, and time each stage on noise, as any sound takes the same work."""
    network, ops = engine.network, engine.network.ops
    assert isinstance(ops, NativeOps)
    weight_bytes = step_bytes(network.dims, ops.precision)
    probe = Probe(ops, threads)
    stages = _encoder_stages(network, WINDOW_S, rounds) + _encoder_stages(network, _CLIP_S, rounds)[:1]
    probe.measure()
    for name, rows in (
        ("one token", 1),
        (f"one token for each of {engine.capacity} windows", engine.capacity),
    ):
        stages.append(_token_stage(name, network, rows, probe, weight_bytes, rounds))
    return probe.roofline(), stages


def _encoder_stages(network: Parakeet, seconds: int, rounds: int) -> list[Stage]:
    steps = round(seconds / SECONDS_PER_STEP)
    mel = np.random.default_rng(0).standard_normal((steps * SUBSAMPLING, network.dims.n_mels), np.float32)

    def parts() -> dict[str, float]:
        ops = TimedOps(network.ops)
        with ops.stopwatch.stage("all"):
            exhaust(dataclasses.replace(network, ops=cast(ConformerOps, ops)).encode_layers(mel))
        return ops.stopwatch.seconds()

    best = min((parts() for _ in range(rounds + 1)), key=lambda times: times["all"])
    linear, attention = encoder_operations(network.dims, steps)
    return [
        Stage(f"encoder, {seconds} s", best["all"], linear + attention, 0),
        Stage("its linear layers", best["dense"], linear, 0),
        Stage("its attention", best["relative_attention"], attention, 0),
    ]


def _token_stage(
    name: str, network: Parakeet, rows: int, probe: Probe, traffic_bytes: int, rounds: int
) -> Stage:
    tokens, states = np.zeros(rows, np.int32), np.stack([network.initial_state()] * rows, axis=1)
    seconds = probe.step_seconds(
        lambda: network.joint(states[0], network.predict(tokens, states)[-1]), traffic_bytes, rounds
    )
    return Stage(name, seconds, 2 * rows * step_weights(network.dims), traffic_bytes)
