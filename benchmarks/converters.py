"""Converting to GGUF q8_0 with stapes, against converting to int8 with CTranslate2's own converter.

Both are whole processes that read the same checkpoint, in turns. The exit status is 1 unless stapes takes
less time and less than half the memory.
"""

import sys
import tempfile
from pathlib import Path

from common import argument_parser, checkpoint, positive
from processes import Reply, run_measured


def measure(model: str, rounds: int) -> bool:
    source, theirs = checkpoint(model), Path(sys.executable).with_name("ct2-transformers-converter")
    with tempfile.TemporaryDirectory() as scratch:
        commands: dict[str, tuple[str | Path, ...]] = {
            "stapes": (
                sys.executable,
                "-m",
                "stapes",
                "convert",
                source,
                f"{scratch}/a.gguf",
                "--quantize=q8_0",
            ),
            theirs.name: (theirs, "--model", source, "--output_dir", f"{scratch}/b", "--quantization=int8"),
        }
        runs: dict[str, list[Reply]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                runs[name].append(run_measured(name, (*command, "--force")))
    ours, peer = best = [min(replies, key=lambda reply: reply.seconds) for replies in runs.values()]
    for name, reply in zip(runs, best, strict=True):
        print(f"| {model} | {name} | {reply.seconds:.1f} s | {reply.peak_mb:.0f} MB |", flush=True)
    return ours.seconds < peer.seconds and ours.peak_mb < peer.peak_mb / 2


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small"])
    parser.add_argument(
        "--rounds", type=positive, default=3, metavar="N", help="the quickest counts; default: 3"
    )
    args = parser.parse_args()
    print("| Model | Converter | Time | Peak memory |\n" + "| --- " * 4 + "|")
    passed = [measure(model, args.rounds) for model in args.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
