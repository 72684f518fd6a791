"""Measure how much speech is decoded in its own language, when none is given. Decoding is greedy.

Common Voice clips are joined into recordings of one language, and into ones that open with another.
It calls only the public library, so another release's Python can run it.
"""

import time
from collections.abc import Sequence
from itertools import accumulate, cycle, pairwise

import corpora
import numpy as np
from common import argument_parser
from corpora import SAMPLE_RATE, Recording

import stapes

OPENING_CLIPS = (1, 2, 4, 7)
LATER_CLIPS, CLIPS_ALONE = 9, 16


def transcribe(model: stapes.Model, clips: Sequence[Recording]) -> list[str | None]:
    """Return the language in which each clip was decoded: that of the segments which cover most of it."""
    sounds = [clip.samples() for clip in clips]
    joined = np.concatenate([0.5 * sound / np.abs(sound).max() for sound in sounds])
    segments = model.transcribe(joined, beam_size=1).segments
    edges = [0, *accumulate(len(sound) / SAMPLE_RATE for sound in sounds)]
    languages = []
    for begin, end in pairwise(edges):
        seconds: dict[str | None, float] = {None: 0.01}
        for one in segments:
            overlap = max(0.0, min(end, one.end) - max(begin, one.start))
            seconds[one.language] = seconds.get(one.language, 0.0) + overlap
        languages.append(max(seconds, key=seconds.__getitem__))
    return languages


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    by_language: dict[str, list[Recording]] = {}
    for clip in corpora.multilingual(args.speech):
        if clip.name.startswith("commonvoice"):
            by_language.setdefault(clip.language, []).append(clip)
    sets = list(by_language.values())
    recordings = {
        "one language": [clips[:CLIPS_ALONE] for clips in sets],
        "a change": [
            first[-count:] + later[CLIPS_ALONE:][:LATER_CLIPS]
            for first, later, count in zip(sets, sets[5:] + sets[:5], cycle(OPENING_CLIPS))
        ],
    }
    for name in args.models:
        model = stapes.load(name, threads=args.threads)
        for kind, group in recordings.items():
            right, several, started = 0, 0, time.process_time()
            for clips in group:
                found = transcribe(model, clips)
                right += sum(clip.language == one for clip, one in zip(clips, found, strict=True))
                several += len(set(found) - {None}) > 1
                print(" ", clips[0].language, clips[-1].language, "->", *found, flush=True)
            print(
                f"{name}, {kind}: {right} of {sum(map(len, group))} clips in their own language; "
                f"{several} of {len(group)} recordings in several; {time.process_time() - started:.1f} CPU s"
            )


if __name__ == "__main__":
    main()
