"""Measure the WER that each quantized type adds on LibriSpeech, clip by clip.

The reference is the f32 file, run in float32. The others are run as users run them, at the default precision.
The exit status is 1 if a type is outside its budget.
"""

import argparse
import sys
from pathlib import Path

import corpora
from common import argument_parser, positive
from converted import converted
from hypotheses import Setting, hypotheses
from scoring import Difference, Score, compare, error_percent, word_score

from stapes.conversion.targets import TARGETS

BUDGET_POINTS = {"q8_0": 0.3, "q5_k": 0.5, "q4_k": 0.8}


def word_scores(args: argparse.Namespace, path: Path, precision: str = "int8") -> list[Score]:
    """Return the word errors of a model on the native engine, for each LibriSpeech clip."""
    recordings = corpora.librispeech(args.speech)[:: args.every]
    setting = Setting.parse(f"beam_size={args.beam_size},device=cpu,precision={precision}")
    results = hypotheses(str(path), setting, recordings, tag=args.tag, cache=args.cache, threads=args.threads)
    return [word_score(recording.text, one.text) for recording, one in zip(recordings, results, strict=True)]


def shown(change: Difference) -> str:
    return f"{change.value:+.2f} ({change.low:+.2f} to {change.high:+.2f})"


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--beam-size", type=positive, default=1, metavar="N", help="default: 1")
    add("--every", type=positive, default=1, metavar="N", help="score every Nth recording")
    add("--tag", default="default", help="names the cache; use a new one whenever the code changes")


def measure(args: argparse.Namespace, model: str) -> bool:
    reference, passed = word_scores(args, converted(model, "gguf", "f32", args.cache), "f32"), True
    print(f"\n{model} on {len(reference)} clips: {error_percent(reference):.2f}% word error in float32\n")
    print("| Type | Word error | Change (95% interval) | Loops | Budget |\n" + "| --- " * 5 + "|")
    for kind in args.types:
        found = word_scores(args, converted(model, "gguf", kind, args.cache))
        change, budget = compare(list(zip(reference, found, strict=True)), False), BUDGET_POINTS.get(kind)
        inside = budget is None or change.value <= budget
        passed &= inside
        loops, verdict = sum(one.looped for one in found), f"{budget or ''}{' MISSED' * (not inside)}"
        print(f"| {kind} | {error_percent(found):.2f}% | {shown(change)} | {loops} | {verdict} |", flush=True)
    return passed


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small"])
    parser.add_argument("--types", nargs="+", choices=TARGETS["gguf"].types, default=list(BUDGET_POINTS))
    add_scoring_arguments(parser)
    args = parser.parse_args()
    passed = [measure(args, model) for model in args.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
