"""Recordings with known turns, in two halves: constants are tuned on one and reported on the other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import rooms
from corpora import SAMPLE_RATE, Recording, manifest
from simulation import Samples, Turn, fill, random_turns, readers

from stapes.datasets.rttm import read_rttm

HALVES = ("tuning", "test")
SIMULATED = {
    "tuning": ("EN2002b", "IS1009b", "TS3003c", "EN2002c", "IS1009d", "TS3003b"),
    "test": ("EN2002d", "IS1009c", "TS3003d", "EN2002a", "IS1009a", "TS3003a"),
}
SIMULATED_S = 900
GROUP_S_EACH = 20


@dataclass(frozen=True)
class Conversation:
    name: str
    samples: Callable[[], Samples]
    turns: list[Turn]
    """Empty if only the number of speakers is known, which is then one."""
    words: tuple[Turn, ...] = ()

    @property
    def speakers(self) -> int:
        return len({speaker for *_, speaker in self.turns}) or 1


def meetings(speech: Path, half: str) -> Iterator[Conversation]:
    folder = speech / "meetings"
    for row in manifest(folder):
        if (row["split"] == "test") == (half == "test"):
            yield Conversation(row["audio"], _reader(folder / row["audio"]), read_turns(folder / row["rttm"]))


def calls(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield two-party calls, mixed to mono."""
    for row in _half(manifest(speech / "calls"), half):
        stem, spoken = Path(row["audio"]).stem, [turn for turn in row["turns"] if turn["text"]]
        turns = [
            (rooms.CORRECTED_STARTS_S.get((stem, turn["start"]), turn["start"]), turn["end"], turn["speaker"])
            for turn in spoken
        ]
        words = [
            (word["start"], word["end"], turn["speaker"]) for turn in spoken for word in turn.get("words", ())
        ]
        yield Conversation(row["audio"], _reader(speech / "calls" / row["audio"]), turns, tuple(words))


def crossed(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield made-up calls, in which one side of a real call takes turns with one side of another."""
    rows, real = (_half(items, half) for items in (manifest(speech / "calls"), rooms.calls(speech)))
    sides = [
        (call, channel, row["speaker_ids"][channel])
        for call, row in zip(real, rows, strict=True)
        for channel in (0, 1)
    ]
    pairs = [
        pair for pair in combinations(sides, 2) if pair[0][0] is not pair[1][0] and pair[0][2] != pair[1][2]
    ]
    for seed, pair in enumerate(pairs[::2]):
        random, placed, time_s = np.random.default_rng(seed), [], 0.5
        left = [[turn for turn in call.turns if turn.channel == channel] for call, channel, _ in pair]
        while any(left):
            for (call, channel, person), own in zip(pair, left, strict=True):
                for turn in [own.pop(0) for _ in own[: random.integers(1, 4)]]:
                    part = call.samples[
                        channel, round(turn.start_s * SAMPLE_RATE) : round(turn.end_s * SAMPLE_RATE)
                    ]
                    placed.append((time_s, part, str(person)))
                    time_s += len(part) / SAMPLE_RATE + random.uniform(0.3, 1)
                time_s += random.uniform(-0.5, 0.5)
        turns = [(at, at + len(part) / SAMPLE_RATE, who) for at, part, who in placed]
        yield Conversation(f"crossed-{half}-{seed}", partial(_mix, placed, time_s + 1), turns)


def simulated(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield the turns of real meetings, filled with the speech of LibriSpeech readers."""
    cast = _half(readers(speech), half)
    for seed, name in enumerate(SIMULATED[half]):
        whole = read_turns(speech / "meetings" / "turns" / f"{name}.rttm")
        turns = [(start, min(end, SIMULATED_S), who) for start, end, who in whole if start < SIMULATED_S]
        yield Conversation(f"{name}-simulated", partial(fill, turns, cast, seed), turns)


def groups(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield made-up conversations of two to six readers, with turns of 4 s on average."""
    cast = _half(readers(speech), half)
    for seed, count in enumerate([2, 3, 4, 5, 6] * 2, 100):
        turns = random_turns(count, GROUP_S_EACH * count, 4, seed)
        yield Conversation(f"group-{half}-{seed}", partial(fill, turns, cast, seed), turns)


def noisy(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield groups of one to six in a room, on the telephone or moving about, some with quick turns."""
    cast, seed = _half(readers(speech), half), 200
    for setting in ("room", "telephone", "moving"):
        for each_s, mean_s in ((10, 3), (15, 2), (25, 5)):
            for count in range(1, 7):
                turns = random_turns(count, each_s * max(count, 3), mean_s, seed := seed + 1)
                yield Conversation(
                    f"{setting}-{half}-{seed}", partial(fill, turns, cast, seed, setting), turns
                )


def monologues(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield real recordings of one person."""
    for file in _half(sorted((speech / "longform").glob("*.mp3")), half):
        yield Conversation(file.name, _reader(file), [])


SETS = {one.__name__: one for one in (meetings, calls, crossed, simulated, groups, noisy, monologues)}


def _half(items: list, half: str) -> list:
    return items[HALVES.index(half) :: 2]


def _reader(*files: Path) -> Callable[[], Samples]:
    return Recording("", files, "", "en", 0).samples


def read_turns(path: Path) -> list[Turn]:
    (turns,) = read_rttm(path).values()
    return [(turn.start, turn.end, turn.speaker) for turn in turns]


def _mix(placed: list[tuple[float, Samples, str]], length_s: float) -> Samples:
    mix = np.zeros(round(length_s * SAMPLE_RATE), np.float32)
    for start_s, part, _ in placed:
        mix[round(start_s * SAMPLE_RATE) :][: len(part)] += part
    return mix
