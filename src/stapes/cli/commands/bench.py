"""`stapes bench`: how fast a model runs here, against the CPU's limits and on each GPU."""

import dataclasses
import json
import time
from typing import Any

import stapes
from stapes.cli import console, process
from stapes.cli.flags import Parser, given
from stapes.errors import OptionError, StapesError
from stapes.options import LoadOptions, Options

JSON_FORMAT_VERSION = 1
_ROUNDS = 3
_EXAMPLES = {
    "stapes bench": "each stage, and each GPU against the CPU",
    "stapes bench --model tiny --threads 2 --json": "for a script",
    "stapes bench --device gpu": "one GPU, or an error that says why not",
    "stapes bench talk.mp4 --beam-size 1": "your own recording too",
}


def make_parser() -> Parser:
    description = "Times each stage of a model against this machine's limits, and then any recordings."
    parser = Parser("bench", _EXAMPLES, description, operands="[FILE...]")
    parser.add_model()
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_options("running the model", LoadOptions)
    parser.add_options("transcribing the files, if there are any", Options)
    return parser


def main(argv: list[str]) -> int:
    values, files = make_parser().parse(argv)
    load_options, options = given(LoadOptions, values), given(Options, values)
    process.import_library()
    running = LoadOptions(**load_options)
    is_rival = running.engine not in ("auto", "native") or running.device not in ("auto", "cpu")
    native = dataclasses.replace(
        running, engine="native", device="cpu", precision=None if is_rival else running.precision
    )
    rivals = _race(values.model, native, [running] if is_rival else _each_gpu(running), is_rival)
    report = {
        "format_version": JSON_FORMAT_VERSION,
        **_measure_stages(values.model, native),
        "devices": rivals,
    }
    if files:
        model = stapes.load(values.model, **load_options)
        started = time.perf_counter()
        audio_s = sum(
            stream.result().duration - options.get("start", 0)
            for stream in model.stream_many(files, **options)
        )
        report["files"] = {
            "engine": model.engine,
            "device": model.device,
            "audio_s": audio_s,
            "seconds": time.perf_counter() - started,
        }
    print(json.dumps(report, indent=2) if values.json else _table(report))
    return 0


def _each_gpu(options: LoadOptions) -> list[LoadOptions]:
    from stapes import hardware

    gpus = hardware.find_gpus() if options.device == options.engine == "auto" else []
    places = range(len(hardware.ask_drivers(gpus)) if gpus else 0)
    return [dataclasses.replace(options, device=f"gpu:{place}") for place in places]


def _race(name: str, native: LoadOptions, rivals: list[LoadOptions], asked: bool) -> list[dict[str, Any]]:
    """Time each rival and then the native engine, and keep what that shows of a GPU for `auto`."""
    from stapes.devices import bench_cache
    from stapes.devices.placement import place_model
    from stapes.diagnostics import throughput
    from stapes.hardware.processor import cpu_name
    from stapes.util.stopwatch import Stopwatch

    def time_on(options: LoadOptions) -> dict[str, Any]:
        choice = place_model(name, options)
        engine, plan = choice.loaded(Stopwatch()), choice.config
        return {
            "engine": plan.engine,
            "device": plan.device,
            "gpu": choice.gpu and choice.gpu.name,
            "precision": plan.precision,
            "parameters": bench_cache.count_parameters(engine.card.dims),
            "times_real_time": round(throughput.WINDOW_S / throughput.seconds_per_window(engine), 2),
        }

    rows = []
    for options in rivals:
        try:
            rows.append(time_on(options))
        except StapesError as error:
            if asked:
                raise
            console.warning(str(error))
    if not rows:
        return []
    cpu = time_on(native)
    for row in rows:
        if row["gpu"]:
            way = row["engine"], row["device"].partition(":")[0]
            speedup = row["times_real_time"] / cpu["times_real_time"]
            bench_cache.store(
                bench_cache.Measurement(cpu_name(), row["gpu"], *way, row["parameters"], speedup)
            )
    return [cpu, *rows]


def _measure_stages(name: str, options: LoadOptions) -> dict[str, Any]:
    from stapes.checkpoints import locate
    from stapes.engines.native.engine import NativeConfig
    from stapes.ops.machine import NUMPY
    from stapes.util.stopwatch import Stopwatch

    plan = NativeConfig.of(options)
    if plan.kernels == NUMPY:
        raise OptionError("bench measures the compiled kernels, and this run is on NumPy")
    from stapes.diagnostics.roofline import Limits, measure_limits, measure_stages
    from stapes.ops.native import NativeOps

    engine = plan.load(locate(name, options.adapter))(Stopwatch())
    before = measure_limits(NativeOps(*plan), _ROUNDS)
    stages = measure_stages(engine, _ROUNDS)
    # A shared machine has slow moments, which are not its limits.
    limits = Limits(*map(max, before, measure_limits(NativeOps(*plan), _ROUNDS)))
    return {
        "model": name,
        **plan._asdict(),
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


def _table(report: dict[str, Any]) -> str:
    lines = [
        "{model}: kernels {kernels}, precision {precision}, threads {threads}".format(**report),
        "limits: {arithmetic_gop_s} Gop/s of arithmetic, {memory_gb_s} GB/s from memory".format(**report),
        "",
        *(
            "{name:<34}{ms:>10.2f} ms {share:>6.0%} of the {limit} limit".format(**stage)
            for stage in report["stages"]
        ),
    ]
    if report["devices"]:
        lines += ["", "full batches of made-up work:"]
        lines += console.table(
            [
                [
                    one["engine"],
                    one["device"],
                    one["precision"],
                    f"{one['times_real_time']:.1f} times real time",
                    one["gpu"] or "",
                ]
                for one in report["devices"]
            ]
        )
    if files := report.get("files"):
        speed = files["audio_s"] / files["seconds"]
        lines += [
            "",
            f"{files['audio_s']:.1f} s of audio in {files['seconds']:.2f} s: {speed:.1f} times real time"
            f" ({files['engine']} on {files['device']})",
        ]
    return "\n".join(lines)
