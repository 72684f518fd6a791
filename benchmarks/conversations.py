"""Recordings with known turns, in two halves: constants are tuned on one and reported on the other."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from corpora import SAMPLE_RATE, Recording, manifest
from numpy.typing import NDArray
from rooms import CORRECTED_STARTS_S

Samples = NDArray[np.float32]
Turn = tuple[float, float, str]

HALVES = ("tuning", "test")
SIMULATED = {"tuning": ("EN2002b", "IS1009b", "TS3003c"), "test": ("EN2002d", "IS1009c", "TS3003d")}
SIMULATED_S = {"tuning": 300, "test": 900}
GROUP_S_EACH = 20
FRAME = SAMPLE_RATE // 100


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
            yield Conversation(row["audio"], _reader(folder / row["audio"]), _rttm(folder / row["rttm"]))


def calls(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield two-party calls, mixed to mono."""
    for row in _half(manifest(speech / "calls"), half):
        stem, spoken = Path(row["audio"]).stem, [turn for turn in row["turns"] if turn["text"]]
        turns = [
            (CORRECTED_STARTS_S.get((stem, turn["start"]), turn["start"]), turn["end"], turn["speaker"])
            for turn in spoken
        ]
        words = [
            (word["start"], word["end"], turn["speaker"]) for turn in spoken for word in turn.get("words", ())
        ]
        yield Conversation(row["audio"], _reader(speech / "calls" / row["audio"]), turns, tuple(words))


def simulated(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield the turns of real meetings, filled with the speech of LibriSpeech readers."""
    for seed, name in enumerate(SIMULATED[half]):
        turns = _rttm(speech / "meetings" / "turns" / f"{name}.rttm")
        # The tuning half is shorter, and leaves out the chairman's opening.
        end_s = SIMULATED_S["test"]
        start_s = end_s - SIMULATED_S[half]
        turns = [
            (max(a, start_s) - start_s, min(b, end_s) - start_s, who)
            for a, b, who in turns
            if b > start_s and a < end_s
        ]
        yield Conversation(f"{name}-simulated", partial(_fill, speech, half, turns, seed), turns)


def groups(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield made-up conversations of two to six readers, with turns of 4 s on average and unequal shares."""
    for seed, count in enumerate([2, 3, 4, 5, 6] * 2, 100):
        random, turns, time_s = np.random.default_rng(seed), list[Turn](), 0.5
        shares, speakers = random.uniform(1, 3, count), random.permutation(count).tolist()
        while time_s < GROUP_S_EACH * count:
            if not speakers:
                others = shares * (np.arange(count) != int(turns[-1][2]))
                speakers = [random.choice(count, p=others / others.sum())]
            end_s = time_s + 1 + random.exponential(3)
            turns.append((time_s, end_s, str(speakers.pop())))
            time_s = end_s + random.uniform(-0.4, 0.8)
        yield Conversation(f"group-{half}-{seed}", partial(_fill, speech, half, turns, seed), turns)


def monologues(speech: Path, half: str) -> Iterator[Conversation]:
    """Yield real recordings of one person."""
    for file in _half(sorted((speech / "longform").glob("*.mp3")), half):
        yield Conversation(file.name, _reader(file), [])


SETS = {one.__name__: one for one in (meetings, calls, simulated, groups, monologues)}


def _half(items: list, half: str) -> list:
    return items[HALVES.index(half) :: 2]


def _reader(*files: Path) -> Callable[[], Samples]:
    return Recording("", files, "", "en", 0).samples


def _rttm(path: Path) -> list[Turn]:
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    return [(float(line[3]), float(line[3]) + float(line[4]), line[7]) for line in lines]


def _fill(speech: Path, half: str, turns: list[Turn], seed: int) -> Samples:
    """Give each speaker a reader of this half, at a level of their own, over faint noise.

    A reader who runs out of speech begins again.
    """
    clips, random = defaultdict(list), np.random.default_rng(seed)
    for row in manifest(speech / "librispeech"):
        clips[row["speaker"]].append(row)
    readers = _half([rows for rows in clips.values() if sum(row["duration"] for row in rows) > 60], half)
    mix = 3e-4 * random.standard_normal(
        round((max(end for _, end, _ in turns) + 0.5) * SAMPLE_RATE), np.float32
    )
    for speaker, reader in zip(
        sorted({who for *_, who in turns}), random.permutation(len(readers)), strict=False
    ):
        spans = [(round(a * SAMPLE_RATE), round(b * SAMPLE_RATE)) for a, b, who in turns if who == speaker]
        needed, rows = sum(end - start for start, end in spans), readers[reader]
        enough = np.searchsorted(np.cumsum([row["duration"] for row in rows]), 1.5 * needed / SAMPLE_RATE)
        voice = _without_pauses(
            _reader(*(speech / "librispeech" / row["audio"] for row in rows[: enough + 1]))()
        )
        voice = np.resize(voice * 0.04 * 10 ** (random.uniform(-4, 4) / 20) / voice.std(), needed)
        for start, end in spans:
            part, voice = np.split(voice, [end - start])
            from_edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
            mix[start:end] += part * np.minimum(from_edge / FRAME, 1)
    return mix


def _without_pauses(samples: Samples) -> Samples:
    """Shorten pauses to 0.1 s, so that a turn is speech throughout."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    levels = frames.std(axis=1)
    is_loud = levels > max(np.percentile(levels, 95) / 20, 2 * np.percentile(levels, 5))
    return frames[np.convolve(is_loud, np.ones(11), "same") > 0].reshape(-1)
