"""The size, speed, memory and word error of one model in every format and type.

Speed and memory are those of the program that the format is for, on a few clips, one at a time. Word error is
that of the native engine reading the file, against the float32 model run in float32.
"""

import argparse
import sys
import tempfile
import zlib
from pathlib import Path

import corpora
import numpy as np
from adapters import LOADERS
from common import argument_parser, positive
from converted import converted
from peers import NO_TELEMETRY, Engine
from processes import Worker
from quantization import add_scoring_arguments, shown, word_scores
from scoring import Score, compare, error_percent

from stapes.checkpoints import locate, read_checkpoint
from stapes.conversion.targets import TARGETS
from stapes.ops.machine import kernel_sets
from stapes.util.files import size_on_disk

PROGRAMS = {"ggml": "whisper.cpp", "ctranslate2": "faster-whisper-as-stored"}


def native_precision(to: str, kind: str) -> str:
    """Return int8, except for the safetensors rows that show the cost of f32 and bf16."""
    return kind if to == "safetensors" and kind in next(iter(kernel_sets().values())) else "int8"


def program(to: str, kind: str) -> str:
    if to in ("onnx", "litert"):
        return f"stapes-{to}-{kind}"
    return PROGRAMS.get(to, f"stapes-native-{native_precision(to, kind)}")


def speed_and_memory(args: argparse.Namespace, name: str, path: Path, clips: list[Path]) -> list[str]:
    if name.startswith("stapes"):  # the first load also packs or converts, in memory of its own
        LOADERS[name](str(path), args.threads)
    with Worker(Engine(name, Path(sys.executable), str(path), NO_TELEMETRY), args.threads) as worker:
        _warm_up, *replies = (
            worker.transcribe(clip, language="en", beam_size=args.beam_size) for clip in (clips[0], *clips)
        )
    return [name, f"{np.mean([one.seconds for one in replies]):.2f} s", f"{replies[-1].peak_mb:.0f} MB"]


def values_digest(path: Path) -> int:
    digest = 0
    for tensor in read_checkpoint(locate(path)).tensors.values():
        digest = zlib.crc32(tensor.read(), digest)
    return digest


def measure(args: argparse.Namespace, model: str, clips: list[Path]) -> None:
    # Many files hold the very same values, which need scoring only once. The first is the reference.
    scored: dict[tuple[int, str], list[Score]] = {}

    def error(path: Path, precision: str) -> list[str]:
        if (key := (values_digest(path), precision)) not in scored:
            scored[key] = word_scores(args, path, precision)
        pairs = list(zip(next(iter(scored.values())), scored[key], strict=True))
        return [f"{error_percent(scored[key]):.2f}%", shown(compare(pairs, False))]

    columns = ["Format", "Type", "Size"] + ["Run by", "Time a clip", "Peak memory"] * (
        "speed" in args.measure
    )
    columns += ["Word error", "Change (95% interval)"] * ("error" in args.measure)
    print(f"\n{model}\n\n| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for to, kind in ((to, kind) for to, target in TARGETS.items() for kind in target.types):
        path = converted(model, to, kind, args.cache)
        cells = [to, kind, f"{size_on_disk(path) / 1e6:.0f} MB"]
        if to != "coreml" and "speed" in args.measure:
            cells += speed_and_memory(args, program(to, kind), path, clips)
        if to != "coreml" and "error" in args.measure:
            cells += error(path, native_precision(to, kind))
        print(f"| {' | '.join(cells + ['-'] * (len(columns) - len(cells)))} |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["base"])
    add_scoring_arguments(parser)
    parser.add_argument("--clips", type=positive, default=4, metavar="N", help="to time; default: 4")
    parser.add_argument("--measure", nargs="+", choices=("speed", "error"), default=("speed", "error"))
    args = parser.parse_args()
    usual = [clip for clip in corpora.librispeech(args.speech) if 5 <= clip.duration_s <= 10]
    with tempfile.TemporaryDirectory() as scratch:
        clips = [Path(scratch, f"{number}.npy") for number in range(args.clips)]
        for path, clip in zip(clips, corpora.spread(usual, args.clips), strict=True):
            np.save(path, clip.samples())
        for model in args.models:
            measure(args, model, clips)


if __name__ == "__main__":
    main()
