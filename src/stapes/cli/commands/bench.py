"""`stapes bench`: how fast a model runs here, against the CPU's limits and on each GPU."""

import json
import time
from typing import Any

import stapes
from stapes.cli import console, process
from stapes.cli.flags import Parser, given
from stapes.cli.model_flags import default_model, use_store
from stapes.options import LoadOptions, Options

JSON_FORMAT_VERSION = 1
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
    use_store(values)
    name = values.model or default_model(values)
    from stapes.diagnostics.bench import benchmark

    report = {"format_version": JSON_FORMAT_VERSION, **benchmark(name, LoadOptions(**load_options))}
    if files:
        model = stapes.load(name, **load_options)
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
