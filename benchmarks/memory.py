"""The memory that `stapes inspect` predicts, against the peak of `stapes transcribe`.

A model may also be `large-v3`, which has random weights, or a path. The exit status is 1 if a prediction is
over 20% out, or if large-v3 takes 2.5 GB in int8.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

import corpora
from common import MODELS, argument_parser, positive
from processes import run_measured
from shapes import random_model

import stapes

TOLERANCE = 0.2
LARGE, LARGE_LIMIT_MB = "large-v3", 2500
STAPES = (sys.executable, "-m", "stapes")


def speech(args: argparse.Namespace, length: str) -> corpora.Recording:
    clips = corpora.librispeech(args.speech)
    if length == "clip":
        return max((clip for clip in clips if clip.duration_s <= 30), key=lambda clip: clip.duration_s)
    ends = itertools.accumulate(clip.duration_s / 60 for clip in clips)
    return corpora.join(length, [clip for clip, end in zip(clips, ends, strict=True) if end <= args.minutes])


def measure(args: argparse.Namespace, name: str, recordings: dict[str, Path]) -> bool:
    model = str(random_model(name, "tiny", args.cache)) if name == LARGE else name
    # Random text would be decoded again and again, in the same memory, so it runs just once.
    flags = ("--temperature=0", "--vad=off", "--no-timestamps") if name == LARGE else ()
    passed = True
    for row in json.loads(run_measured("inspect", (*STAPES, "inspect", "--json", model)).text)["memory"]:
        precision, beam_size = row["precision"], row["beam_size"]
        if precision not in args.precisions or beam_size not in args.beam_sizes:
            continue
        stapes.load(model, device="cpu", precision=precision)  # the first run also packs the weights
        options = {"model": model, "precision": precision, "beam-size": beam_size, "threads": args.threads}
        command = (
            *STAPES,
            "--device=cpu",
            "--language=en",
            *(f"--{k}={v}" for k, v in options.items()),
            *flags,
        )
        for length, wav in recordings.items():
            peak, predicted = run_measured(name, (*command, wav)).peak_mb, row[f"{length}_bytes"] / 1e6
            too_large = (name, precision) == (LARGE, "int8") and peak >= LARGE_LIMIT_MB
            missed = too_large or abs(predicted / peak - 1) > TOLERANCE
            passed &= not missed
            print(
                f"| {Path(name).name} | {precision} | {beam_size} | {length} | {predicted:.0f} MB "
                f"| {peak:.0f} MB | {predicted / peak - 1:+.0%}{' MISSED' * missed} |",
                flush=True,
            )
    return passed


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=[*MODELS, LARGE])
    add = parser.add_argument
    add("--precisions", nargs="+", choices=("int8", "bf16", "f32"), default=["int8"], help="default: int8")
    add("--beam-sizes", nargs="+", type=int, choices=(1, 5), default=[1, 5])
    add("--lengths", nargs="+", choices=("clip", "long"), default=["clip", "long"])
    add("--minutes", type=positive, default=10, metavar="N", help="of the long recording; default: 10")
    args = parser.parse_args()
    print("| Model | Precision | Beam | Audio | Predicted | Measured | Error |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        recordings = {
            length: speech(args, length).write_wav(Path(scratch, f"{length}.wav")) for length in args.lengths
        }
        passed = [measure(args, name, recordings) for name in args.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
