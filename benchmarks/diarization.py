"""Measure diarization error (DER), the count of speakers and CPU time, beside sherpa-onnx.

Needs `pip install pyannote.metrics sherpa-onnx`. Overlap is scored, and the count is not given.
"""

import pickle
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import argument_parser, note, positive
from conversations import HALVES, SETS, Conversation, Turn
from sherpa_peer import Sherpa

from stapes.checkpoints.speaker_models import CAMPPLUS
from stapes.diarization import Diarizer
from stapes.diarization.diarizer import find_turns
from stapes.diarization.evidence import Evidence
from stapes.diarization.segmentation import FRAME_S
from stapes.evaluate.scores import bootstrap_interval

COLLAR_S = 0.25  # on each side of a reference's boundary
COLUMNS = (
    *("Set", "Program", "Recordings", "Minutes", "DER (95% interval)", "Missed", "False alarm", "Confusion"),
    *("Floor", "DER with a collar", "Right count", "Right words", "Audio for a CPU second"),
)


class Outcome(NamedTuple):
    conversation: Conversation
    duration_s: float
    turns: list[Turn]
    cpu_s: float


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(threads=1)
    add = parser.add_argument
    add("--tag", required=True, help="names the cache of the networks' outputs: change it when they change")
    add("--half", choices=HALVES, default="test", help="default: test")
    add("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    add("--first", type=positive, metavar="N", help="only so many recordings of each set")
    add(
        "--peer", nargs="+", type=float, default=[], metavar="THRESHOLD", help="also run sherpa-onnx at these"
    )
    add("--speaker-model", type=Path, metavar="PATH", help="the makers' checkpoint (default: download it)")
    arguments = parser.parse_args()
    checkpoint, folder = arguments.speaker_model or CAMPPLUS.file(), arguments.cache / "diarization"
    diarizer = cache(lambda: Diarizer(checkpoint, threads=arguments.threads))
    sherpa = Sherpa(folder / "sherpa-onnx", checkpoint, arguments.threads)
    print(row(COLUMNS), row(["---"] * len(COLUMNS)), sep="\n")
    counts = []
    for name in arguments.sets:
        chosen = list(SETS[name](arguments.speech, arguments.half))[: arguments.first]
        ours = [diarize(diarizer, one, folder / f"{arguments.tag}-{arguments.threads}") for one in chosen]
        print(row([name, "stapes", *figures(ours)]), flush=True)
        counts += map(is_count_right, ours)
        for threshold in arguments.peer:
            theirs = [Outcome(*one[:2], *sherpa.diarize(one.conversation, threshold)) for one in ours]
            print(row([name, f"sherpa-onnx, {threshold}", *figures(theirs)]), flush=True)
    print(f"\nThe count is right on {share(counts, [1] * len(counts))} recordings.")


def diarize(diarizer: Callable[[], Diarizer], conversation: Conversation, folder: Path) -> Outcome:
    """Only the networks' outputs are cached, so the constants of clustering can be tuned in seconds."""
    path = folder / f"{conversation.name}.pickle"
    if not path.exists():
        note(f"stapes: {conversation.name}")
        networks, samples = diarizer(), conversation.samples()
        evidence, cpu_s = timed(lambda: networks.evidence([samples]))
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((tuple(evidence), cpu_s)))
    fields, networks_s = pickle.loads(path.read_bytes())
    evidence = Evidence(*fields)
    found, clustering_s = timed(lambda: find_turns(evidence))
    turns = [(turn.start, turn.end, str(turn.speaker)) for turn in found]
    return Outcome(conversation, len(evidence.counts) * FRAME_S, turns, networks_s + clustering_s)


def timed(work: Callable[[], object]) -> tuple:
    start_s = time.process_time()
    return work(), time.process_time() - start_s


def figures(outcomes: Sequence[Outcome]) -> list[str]:
    duration_s = sum(one.duration_s for one in outcomes)
    words = [found for one in outcomes if (found := right_words(one))]
    return [
        str(len(outcomes)),
        f"{duration_s / 60:.1f}",
        *(error_rates(outcomes) if outcomes[0].conversation.turns else [""] * 6),
        f"{sum(map(is_count_right, outcomes))} of {len(outcomes)}",
        share([*map(sum, words)], [*map(len, words)]) if words else "",
        f"{duration_s / sum(one.cpu_s for one in outcomes):.1f} s",
    ]


def is_count_right(outcome: Outcome) -> bool:
    return len({who for *_, who in outcome.turns}) == outcome.conversation.speakers


def share(parts: Sequence[int], wholes: Sequence[int]) -> str:
    low, high = bootstrap_interval(parts, wholes)
    return f"{sum(parts) / sum(wholes):.1%} ({low:.1f} to {high:.1f}) of {sum(wholes)}"


def error_rates(outcomes: Sequence[Outcome]) -> list[str]:
    strict, lenient = (np.array([errors_s(one, collar_s) for one in outcomes]) for collar_s in (0, COLLAR_S))
    rates = strict[:, 1:].sum(axis=0) / strict[:, 0].sum()
    low, high = bootstrap_interval(strict[:, 1:].sum(axis=1), strict[:, 0])
    return [
        f"{rates.sum():.1%}" + (f" ({low:.1f} to {high:.1f})" if len(outcomes) > 1 else ""),
        *(f"{rate:.1%}" for rate in rates),
        f"{sum(map(crowded_s, outcomes)) / strict[:, 0].sum():.1%}",
        f"{lenient[:, 1:].sum() / lenient[:, 0].sum():.1%}",
    ]


def crowded_s(outcome: Outcome) -> float:
    """Return the speech of third and later people at once, which the segmentation network cannot hear."""
    spans = [segment for segment, _ in annotation(outcome.conversation.turns).itertracks()]
    times, steps = zip(
        *sorted(edge for one in spans for edge in ((one.start, 1), (one.end, -1))), strict=True
    )
    return float(np.diff(times) @ (np.cumsum(steps)[:-1] - 2).clip(0))


def errors_s(outcome: Outcome, collar_s: float) -> list[float]:
    """Return the seconds of speech, and then those of each kind of error."""
    from pyannote.core import Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    found = DiarizationErrorRate(collar=2 * collar_s)(
        annotation(outcome.conversation.turns),
        annotation(outcome.turns),
        uem=Timeline([Segment(0, outcome.duration_s)]),
        detailed=True,
    )
    return [found[name] for name in ("total", "missed detection", "false alarm", "confusion")]


def right_words(outcome: Outcome) -> list[bool]:
    """Give each of the reference's words to the turn that overlaps it most, or else to the nearest."""
    from pyannote.metrics.diarization import DiarizationErrorRate

    if not outcome.conversation.words:
        return []
    names = DiarizationErrorRate().optimal_mapping(
        annotation(outcome.conversation.turns), annotation(outcome.turns)
    )
    return [
        names.get(max(outcome.turns, key=lambda turn: min(turn[1], end) - max(turn[0], start))[2]) == speaker
        for start, end, speaker in outcome.conversation.words
    ]


def annotation(turns: Sequence[Turn]) -> object:
    from pyannote.core import Annotation, Segment

    found = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        found[Segment(start, end), track] = speaker
    return found.support()


def row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
