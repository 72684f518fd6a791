"""Recorded calls, and the same calls with simulated crosstalk or overlap."""

import json
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from corpora import SAMPLE_RATE
from numpy.typing import NDArray
from scipy.signal import oaconvolve

from stapes.audio.parts import Parts

Samples = NDArray[np.float32]

LEAK_DB, DELAY_MS = (-10, -25), (10, 200)
REVERBERATION_S = (0.2, 0.8)  # to fade by 60 dB
DIRECT_DB = (-10, 5)  # the direct sound, beside all the reflections
# The corpus starts this turn, "[noise] okay", at a click. Digital silence follows, until the word.
CORRECTED_STARTS_S = {("02e41649e7c441fd", 35.789): 36.35}


@dataclass(frozen=True)
class Turn:
    channel: int
    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True)
class Call:
    file: Path
    samples: Samples
    """Shape (2, n): a channel for each speaker."""
    turns: tuple[Turn, ...]


def calls(speech: Path) -> list[Call]:
    manifest, found = speech / "calls" / "manifest.jsonl", []
    if not manifest.is_file():
        raise SystemExit(f"{manifest} is missing; name the recordings' folder with --speech")
    for row in map(json.loads, manifest.read_text(encoding="utf-8").splitlines()):
        file, turns = speech / "calls" / row["audio"], []
        for one in row["turns"]:
            start_s = CORRECTED_STARTS_S.get((file.stem, one["start"]), one["start"])
            turns.append(Turn(one["channel"], start_s, one["end"], one["text"]))
        with Parts(file, SAMPLE_RATE) as parts:
            channels = [np.concatenate([*parts.open(None, one, 0, None).blocks()]) for one in (0, 1)]
        found.append(Call(file, np.stack(channels), _in_order([turn for turn in turns if turn.text])))
    return found


def overlapped(call: Call) -> Call:
    """Return the call with its second speaker moved, by up to 8 s, to where the two talk at once the most."""

    def moved(by_s: float) -> tuple[Turn, ...]:
        return _in_order(
            [
                replace(t, start_s=t.start_s + by_s * t.channel, end_s=t.end_s + by_s * t.channel)
                for t in call.turns
            ]
        )

    by_s = max(range(1, 9), key=lambda by_s: sum(overlap_s(turn, moved(by_s)) for turn in moved(by_s)))
    gap = by_s * SAMPLE_RATE
    samples = np.stack([np.pad(call.samples[0], (0, gap)), np.pad(call.samples[1], (gap, 0))])
    return Call(call.file, samples, moved(by_s))


def overlap_s(turn: Turn, turns: tuple[Turn, ...]) -> float:
    others = (other for other in turns if other.channel != turn.channel)
    return sum(max(0.0, min(turn.end_s, one.end_s) - max(turn.start_s, one.start_s)) for one in others)


def leaky(call: Call, random: np.random.Generator) -> Call:
    """Add crosstalk through a random impulse response each way."""
    leaks = []
    for voice in call.samples[::-1]:
        room = impulse_response(random.uniform(*REVERBERATION_S), DIRECT_DB, random)
        leak = convolved(voice, np.pad(room, (round(random.uniform(*DELAY_MS) / 1000 * SAMPLE_RATE), 0)))
        leaks.append(leak * 10 ** (random.uniform(*sorted(LEAK_DB)) / 20) * voice.std() / leak.std())
    return replace(call, samples=(call.samples + leaks).astype(np.float32))


def impulse_response(
    reverberation_s: float, direct_db: tuple[float, float], random: np.random.Generator
) -> NDArray[np.float64]:
    """Return a direct sound, and then fading noise."""
    length = round(reverberation_s * SAMPLE_RATE)
    room = random.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    room /= np.linalg.norm(room)
    room[0] = 10 ** (random.uniform(*direct_db) / 20)
    return room


def convolved(samples: Samples, response: NDArray[np.float64]) -> NDArray[np.float64]:
    return oaconvolve(samples, response)[: len(samples)]


def write_tracks(call: Call, path: Path) -> Path:
    """Write a call as OBS does: AAC tracks in Matroska, the first a mix with gains of its own."""
    tracks = [0.5 * call.samples[0] + 0.8 * call.samples[1], *call.samples]
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream("aac", rate=SAMPLE_RATE, layout="mono", bit_rate=48000) for _ in tracks
        ]
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].copy(), format="fltp", layout="mono")
            frame.rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), 0
            container.mux(stream.encode(frame) + stream.encode(None))
    return path


def _in_order(turns: list[Turn]) -> tuple[Turn, ...]:
    return tuple(sorted(turns, key=lambda turn: turn.start_s))
