"""Measure how many of a transcript's words get the right speaker, on calls that are mixed to mono."""

import difflib
import re
from collections import Counter
from pathlib import Path

import corpora
import numpy as np
from common import argument_parser
from conversations import HALVES, calls
from scipy.optimize import linear_sum_assignment

import stapes
from stapes.evaluate.scores import bootstrap_interval


def labelled_words(texts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(word, speaker) for text, speaker in texts for word in re.findall(r"[\w']+", text.lower())]


def right_and_matched(said: list[tuple[str, str]], heard: list[tuple[str, str]]) -> tuple[int, int]:
    """Count the words that both have, and those whose speakers agree under the best pairing of names."""
    matcher = difflib.SequenceMatcher(None, [word for word, _ in said], [word for word, _ in heard], False)
    blocks = matcher.get_matching_blocks()
    pairs = Counter((said[a + n][1], heard[b + n][1]) for a, b, count in blocks for n in range(count))
    table = np.array(
        [[pairs[one, other] for other in {b for _, b in pairs}] for one in {a for a, _ in pairs}]
    )
    return int(table[linear_sum_assignment(table, maximize=True)].sum()), pairs.total()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small"])
    parser.add_argument("--half", choices=HALVES, default="test", help="default: test")
    parser.add_argument("--speaker-model", type=Path, metavar="PATH", help="default: download it")
    args = parser.parse_args()
    turns = {row["audio"]: row["turns"] for row in corpora.manifest(args.speech / "calls")}
    for name in args.models:
        model, counts = stapes.load(name, threads=args.threads), []
        for call in calls(args.speech, args.half):
            result = model.transcribe(
                call.samples(), language="en", diarize=True, speaker_model=args.speaker_model
            )
            said = labelled_words([(turn["text"], turn["speaker"]) for turn in turns[call.name]])
            counts.append(
                right_and_matched(said, labelled_words([(s.text, s.speaker) for s in result.segments]))
            )
        right, matched = zip(*counts, strict=True)
        low, high = bootstrap_interval(right, matched)
        print(f"{name}: {sum(right) / sum(matched):.1%} ({low:.1f} to {high:.1f}) of {sum(matched)} words")


if __name__ == "__main__":
    main()
