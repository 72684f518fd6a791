"""Measure WER, speaker attribution and turn order on two-party calls, with and without crosstalk.

Fails if a turn of a clean call is out of order, or if over 2% of the words go to the wrong speaker.
"""

import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rooms
from common import argument_parser, note, positive
from corpora import spread
from rooms import Call
from scoring import word_score

import stapes

CONDITIONS = ("stereo", "mkv", "leaky", "overlapped")
SPEAKERS = ("agent", "caller")
MOST_MISPLACED_PERCENT = 2.0
BEAM_SIZE = stapes.Options().beam_size
TIME_TOLERANCE_S = 0.3


class SpeakerWord(NamedTuple):
    channel: int
    text: str
    middle_s: float | None


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small"])
    add = parser.add_argument
    add("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS, help="default: all")
    add("--calls", type=positive, default=12, metavar="N", help="how many of the calls (default: 12)")
    add("--seed", type=int, default=0, help="of the rooms (default: 0)")
    add(
        "--engine",
        choices=("stapes", "faster-whisper"),
        default="stapes",
        help="the peer is given each channel alone",
    )
    add("--show", action="store_true", help="print the turns")
    arguments = parser.parse_args()
    recorded, failed = rooms.calls(arguments.speech), False
    print(
        "| Model | Calls | Word error | Wrong speaker | Turns out of order | Same speaker sequence "
        "| Overlapping words kept |\n" + "| --- " * 7 + "|"
    )
    for model in arguments.models:
        for condition in arguments.conditions:
            note(f"{arguments.engine} {model}: {condition}")
            calls = spread(_prepared(recorded, condition, arguments.seed), arguments.calls)
            if arguments.engine == "stapes":
                transcripts = _stapes(model, calls, condition, arguments.threads)
            else:
                transcripts = _peer(model, calls, arguments.threads, arguments.cache)
            total = Counter[str]()
            for call, transcript in zip(calls, transcripts, strict=True):
                total.update(counts := score(call, transcript))
                if arguments.show:
                    note(f"{call.file.name}: {counts}")
                    for channel, words in groupby(transcript, key=lambda word: word.channel):
                        note(f"  {SPEAKERS[channel]}:{''.join(word.text for word in words)}")
            print(_row(model, f"{len(calls)} {condition}", total), flush=True)
            failed |= 100 * total["misplaced"] > MOST_MISPLACED_PERCENT * total["words"]
            failed |= condition in ("stereo", "mkv") and total["disordered"] > 0
    return int(failed)


def score(call: Call, transcript: Sequence[SpeakerWord]) -> dict[str, int]:
    reference = [(word, number) for number, turn in enumerate(call.turns) for word in _words(turn.text)]
    hypothesis = [(word, one) for one in transcript for word in _words(one.text)]
    counts, first_match, kept = Counter[str](words=len(reference)), dict[int, int](), Counter[int]()
    for channel in range(len(SPEAKERS)):
        own = [(word, number) for word, number in reference if call.turns[number].channel == channel]
        others = [word for word, number in reference if call.turns[number].channel != channel]
        places = [place for place, (_, one) in enumerate(hypothesis) if one.channel == channel]
        matched = _match([hypothesis[place][0] for place in places], [word for word, _ in own])
        for index, right in matched.items():
            first_match.setdefault(own[right][1], places[index])
            kept[own[right][1]] += 1
        # A word that this speaker did not say is the other's if its text or its time says so.
        extra = [hypothesis[place] for index, place in enumerate(places) if index not in matched]
        copied = _match([word for word, _ in extra], others)
        for index, (_, one) in enumerate(extra):
            talking = _talking(call, one.middle_s)
            counts["misplaced"] += talking == {1 - channel} or (index in copied and talking != {channel})
        errors = word_score(
            " ".join(word for word, _ in own),
            "".join(one.text for one in transcript if one.channel == channel),
        )
        counts.update(errors=errors.errors, length=errors.length)
    for number, turn in enumerate(call.turns):
        if rooms.overlap_s(turn, call.turns) > (turn.end_s - turn.start_s) / 2:
            counts.update(overlapping=len(_words(turn.text)), kept=kept[number])
    if all(one.middle_s is not None for one in transcript):
        late = {
            early
            for early, later in combinations(sorted(first_match), 2)
            if first_match[early] > first_match[later]
        }
        sequences = [
            [channel for channel, _ in groupby(one.channel for one in side)]
            for side in (call.turns, transcript)
        ]
        counts.update(turns=len(first_match), disordered=len(late), alike=sequences[0] == sequences[1])
    return dict(counts)


def _prepared(recorded: list[Call], condition: str, seed: int) -> list[Call]:
    if condition in ("stereo", "mkv"):
        return recorded
    random = np.random.default_rng([seed, CONDITIONS.index(condition)])
    return [
        rooms.leaky(rooms.overlapped(call) if condition == "overlapped" else call, random)
        for call in recorded
    ]


def _stapes(name: str, calls: Sequence[Call], condition: str, threads: int) -> Iterator[list[SpeakerWord]]:
    model = stapes.load(name, threads=threads)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        if condition == "mkv":  # every such file warns that its first track is a mix
            warnings.simplefilter("ignore", stapes.StapesWarning)
        audios = [
            rooms.write_tracks(call, Path(scratch, f"{number}.mkv"))
            if condition == "mkv"
            else (call.file if condition == "stereo" else call.samples)
            for number, call in enumerate(calls)
        ]
        for stream in model.stream_many(
            audios, dialogue=True, speakers=SPEAKERS, language="en", word_timestamps=True
        ):
            yield [
                SpeakerWord(SPEAKERS.index(segment.speaker), word.word, (word.start + word.end) / 2)
                for segment in stream
                for word in segment.words or ()
            ]


def _peer(model: str, calls: Sequence[Call], threads: int, cache: Path) -> Iterator[list[SpeakerWord]]:
    from peers import prepare
    from processes import Worker

    with (
        tempfile.TemporaryDirectory() as scratch,
        Worker(prepare("faster-whisper", model, cache), threads) as worker,
    ):
        audio = Path(scratch, "samples.npy")
        for call in calls:
            transcript = []
            for channel, samples in enumerate(call.samples):
                np.save(audio, samples)
                transcript.append(
                    SpeakerWord(
                        channel, " " + worker.transcribe(audio, language="en", beam_size=BEAM_SIZE).text, None
                    )
                )
            yield transcript


def _talking(call: Call, time_s: float | None) -> set[int]:
    return {
        turn.channel
        for turn in call.turns
        if time_s is not None and turn.start_s - TIME_TOLERANCE_S <= time_s <= turn.end_s + TIME_TOLERANCE_S
    }


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _match(hypothesis: list[str], reference: list[str]) -> dict[int, int]:
    blocks = SequenceMatcher(None, hypothesis, reference, autojunk=False).get_matching_blocks()
    return {first + step: second + step for first, second, size in blocks for step in range(size)}


def _row(model: str, calls: str, total: Counter[str]) -> str:
    cells = [
        model,
        calls,
        f"{100 * total['errors'] / total['length']:.1f}%",
        f"{total['misplaced']} of {total['words']} ({100 * total['misplaced'] / total['words']:.1f}%)",
        f"{total['disordered']} of {total['turns']}" if total["turns"] else "-",
        str(total["alike"]) if total["turns"] else "-",
        f"{total['kept']} of {total['overlapping']}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    raise SystemExit(main())
