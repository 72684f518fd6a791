"""Race each of our other engines, on the CPU, against the program that people use on the same runtime."""

import tempfile
from pathlib import Path

from common import argument_parser, positive
from peers import prepare
from race import Race
from rows import BATCHED, LONG_MINUTES, SEQUENTIAL, Contender, Row, long_recording, short_clip

OPTIMUM = (Contender("Optimum, chunked", "optimum-chunked"), Contender("Optimum", "optimum"))
TRANSFORMERS = (
    Contender("Transformers, chunked", "transformers-chunked"),
    Contender("Transformers", "transformers"),
)
RIVALS = {"onnx": (1.0, OPTIMUM), "torch": (1.5, TRANSFORMERS), "ctranslate2": (1.0, (BATCHED, SEQUENTIAL))}
"""For each engine: the least speed-up wanted over its fastest rival, and the rivals."""


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--engines", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--beam-size", type=positive, default=1, metavar="N")
    parser.add_argument("--rounds", type=positive, default=1, metavar="N")
    args, missed = parser.parse_args(), False
    recordings, [warm_up] = long_recording(args.speech, 1), short_clip(args.speech)
    for model, name in ((model, name) for model in args.models for name in args.engines):
        least, rivals = RIVALS[name]
        ours = Contender(f"stapes, {name}", f"stapes-{name}")
        row = Row(f"{LONG_MINUTES} minutes", long_recording, (ours, *rivals), args.beam_size, long=True)
        engines = {one.engine: prepare(one.engine, model, args.cache) for one in row.contenders}
        with tempfile.TemporaryDirectory() as scratch:
            cells = dict(
                Race(row, recordings, warm_up, args.rounds, args.threads, None, Path(scratch)).run(engines)
            )
        for label, cell in cells.items():
            if "failed" in cell:
                raise SystemExit(f"{label}: {cell['failed']}")
            figures = "{seconds:.1f} s, word error {word_error_percent:.1f}%, {peak_mb:.0f} MB".format_map(
                cell
            )
            print(f"{model}, {label}: {figures}")
        ratio = min(cells[one.label]["seconds"] for one in rivals) / cells[ours.label]["seconds"]
        print(f"{model}, {name}: {ratio:.2f} times as fast, where {least} is wanted", flush=True)
        missed |= ratio < least
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
