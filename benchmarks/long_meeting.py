"""Diarize hours of one simulated meeting from a file, and measure the command's error and peak memory."""

import json
import sys
from itertools import cycle
from pathlib import Path

from common import argument_parser, positive
from conversations import read_turns
from corpora import write_wav
from processes import run_measured
from simulation import Turn, fill, readers


def joined_turns(speech: Path, length_s: float) -> list[Turn]:
    """Return the turns of one real meeting after another, as if the same four people held them all."""
    turns, start_s, files = list[Turn](), 0.0, cycle(sorted((speech / "meetings" / "turns").glob("*.rttm")))
    while start_s < length_s:
        own = read_turns(next(files))
        people = sorted({who for *_, who in own})
        turns += [(start_s + start, start_s + end, str(people.index(who))) for start, end, who in own]
        start_s = max(end for _, end, _ in turns)
    return [(start, min(end, length_s), who) for start, end, who in turns if start < length_s]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(threads=1)
    parser.add_argument("--hours", type=positive, default=5, metavar="N", help="default: 5")
    parser.add_argument("--speaker-model", type=Path, metavar="PATH", help="default: download it")
    args = parser.parse_args()
    wav = args.cache / "diarization" / f"meeting-{args.hours}h.wav"
    if not (rttm := wav.with_suffix(".rttm")).exists():
        wav.parent.mkdir(parents=True, exist_ok=True)
        turns = joined_turns(args.speech, 3600 * args.hours)
        write_wav(fill(turns, readers(args.speech)[1::2], seed=0), wav)
        lines = (
            f"SPEAKER {wav.stem} 1 {a:.3f} {b - a:.3f} <NA> <NA> {who} <NA> <NA>\n" for a, b, who in turns
        )
        rttm.write_text("".join(lines), encoding="utf-8")
    flags = [f"--data={wav}", f"--threads={args.threads}", "--json"]
    flags += [f"--speaker-model={args.speaker_model}"] if args.speaker_model else []
    reply = run_measured("stapes", [sys.executable, "-m", "stapes", "eval", "--diarize", *flags])
    (found,) = json.loads(reply.text)["recordings"]
    print(f"{reply.seconds:.0f} s, {reply.peak_mb:.0f} MB", found, sep="\n")


if __name__ == "__main__":
    main()
