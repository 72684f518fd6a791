"""Measure how often a sample names its own person in another recording, and how often a stranger."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import rooms
from common import argument_parser
from conversations import HALVES
from corpora import manifest
from scipy.stats import binomtest
from simulation import Samples, fill, readers

from stapes.diarization import Diarizer
from stapes.diarization.diarizer import find_turns

RECORDING_S, SAMPLE_S = 20, 8


class Person(NamedTuple):
    who: str
    recording: Samples | None
    sample: Samples | None


def callers(speech: Path, half: str) -> Iterator[Person]:
    """Yield each side of the real calls. In the test half, the tuning half's serve as more samples."""
    for index, (call, row) in enumerate(zip(rooms.calls(speech), manifest(speech / "calls"), strict=True)):
        for who, side in zip(row["speaker_ids"], call.samples, strict=True):
            if (is_own := HALVES[index % 2] == half) or half == "test":
                yield Person(str(who), side if is_own else None, side)


def reading(speech: Path, half: str) -> Iterator[Person]:
    """Yield each reader in a simulated room, and a clean sample from the other end of their chapter."""
    for seed, clips in enumerate(readers(speech)[HALVES.index(half) :: 2]):
        yield Person(str(seed), fill([(0.5, RECORDING_S, "")], [clips], seed, "room"), None)
        yield Person(str(seed), None, fill([(0.5, SAMPLE_S, "")], [clips[::-1]], seed))


def share(named: list[bool]) -> str:
    if not named:
        return ""
    low, high = binomtest(sum(named), len(named)).proportion_ci()
    return f"{sum(named)} of {len(named)} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--half", choices=HALVES, default="test", help="default: test")
    parser.add_argument("--speaker-model", type=Path, metavar="PATH", help="default: download it")
    args = parser.parse_args()
    diarizer = Diarizer(args.speaker_model, threads=args.threads)
    print("| Set | The person is named | A stranger is named |", "| --- | --- | --- |", sep="\n")
    for source in (callers, reading):
        people, own, strangers = list(source(args.speech, args.half)), [], []
        voices = [(one, diarizer.voice(one.who, [one.sample])) for one in people if one.sample is not None]
        for person in (one for one in people if one.recording is not None):
            evidence = diarizer.evidence([person.recording])
            for other, voice in voices:
                if other is not person:
                    is_named = any(turn.name for turn in find_turns(evidence, voices=[voice]))
                    (own if other.who == person.who else strangers).append(is_named)
        print(f"| {source.__name__} | {share(own)} | {share(strangers)} |")


if __name__ == "__main__":
    main()
