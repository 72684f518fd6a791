"""What `stapes bench` measures, as plain data: each stage against the CPU's roofline, and each GPU."""

import dataclasses
from typing import TYPE_CHECKING, Any, cast

from stapes import hardware
from stapes.checkpoints import ModelSource, locate
from stapes.devices import bench_cache
from stapes.devices.families import check_placement, expected_abilities
from stapes.devices.placement import place_model
from stapes.diagnostics import throughput
from stapes.engines import Engine
from stapes.engines.native.engine import NativeConfig
from stapes.errors import OptionError, StapesError
from stapes.hardware.processor import cpu_name
from stapes.ops.machine import NUMPY
from stapes.options import LoadOptions
from stapes.units import WINDOW_S
from stapes.util.notices import notify
from stapes.util.stopwatch import Stopwatch

if TYPE_CHECKING:
    from stapes.diagnostics.limits import Roofline, Stage

_ROUNDS = 3


def benchmark(name: str, options: LoadOptions) -> dict[str, Any]:
    """Time a model's stages on the native engine, and compare that with each GPU or the device named."""
    named = options.engine not in ("auto", "native") or options.device not in ("auto", "cpu")
    native = dataclasses.replace(
        options, engine="native", device="cpu", precision=None if named else options.precision
    )
    abilities = expected_abilities(name)
    check_placement(name, abilities, options)
    others = [options] if named else _each_gpu(options) if abilities.runs_on_gpus else []
    devices = _compare(name, native, others, named)
    return {**_measure_stages(name, native), "devices": devices}


def _each_gpu(options: LoadOptions) -> list[LoadOptions]:
    gpus = hardware.find_gpus() if options.device == options.engine == "auto" else []
    places = range(len(hardware.ask_drivers(gpus)) if gpus else 0)
    return [dataclasses.replace(options, device=f"gpu:{place}") for place in places]


def _compare(name: str, native: LoadOptions, others: list[LoadOptions], named: bool) -> list[dict[str, Any]]:
    """Time the others and then the native engine, and store each GPU's speedup for `auto`."""

    def time_on(options: LoadOptions) -> dict[str, Any]:
        placement = place_model(name, options)
        engine, config = cast(Engine, placement.loaded(Stopwatch())), placement.config
        return {
            "engine": config.engine,
            "device": config.device,
            "gpu": placement.gpu and placement.gpu.name,
            "precision": config.precision,
            "parameters": bench_cache.count_parameters(engine.spec.dims),
            "times_real_time": round(WINDOW_S / throughput.seconds_per_window(engine), 2),
        }

    rows = []
    for options in others:
        try:
            rows.append(time_on(options))
        except StapesError as error:
            if named:
                raise
            notify(str(error))
    if not rows:
        return []
    cpu = time_on(native)
    for row in rows:
        if row["gpu"]:
            runtime = row["engine"], row["device"].partition(":")[0]
            speedup = row["times_real_time"] / cpu["times_real_time"]
            bench_cache.store(
                bench_cache.Measurement(cpu_name(), row["gpu"], *runtime, row["parameters"], speedup)
            )
    return [cpu, *rows]


def _roofline(source: ModelSource, config: NativeConfig) -> "tuple[Roofline, list[Stage]]":
    from stapes.diagnostics import parakeet_roofline, roofline
    from stapes.engines.parakeet.engine import load

    if source.family == "parakeet":
        return parakeet_roofline.measure_roofline(load(source, config)(Stopwatch()), config.threads, _ROUNDS)
    return roofline.measure_roofline(config.load(source)(Stopwatch()), config.threads, _ROUNDS)


def _measure_stages(name: str, options: LoadOptions) -> dict[str, Any]:
    config = NativeConfig.of(options)
    if config.kernels == NUMPY:
        raise OptionError("bench measures the compiled kernels, and this run is on NumPy")
    limits, stages = _roofline(locate(name, options.adapter), config)
    return {
        "model": name,
        **config._asdict(),
        "arithmetic_gop_s": round(limits.operations_per_s / 1e9),
        "memory_gb_s": round(limits.bytes_per_s / 1e9, 1),
        "stages": [
            {
                "name": stage.name,
                "ms": round(1000 * stage.seconds, 2),
                "limit": limit,
                "share": round(share, 2),
            }
            for stage in stages
            for limit, share in [limits.share(stage)]
        ],
    }
