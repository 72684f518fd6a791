"""Made-up conversations: random turns, filled with real voices in a studio, a room or a telephone call."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr
from corpora import SAMPLE_RATE, Recording, manifest
from numpy.typing import NDArray
from rooms import convolved, impulse_response

Samples = NDArray[np.float32]
Turn = tuple[float, float, str]

FRAME = SAMPLE_RATE // 100
LEVEL = 0.04
PLACES = 3  # from which someone who moves about speaks
REVERBERATION_S, DIRECT_DB, NOISE_DB = (0.2, 0.6), (-2, 10), (-30, -15)


def random_turns(count: int, length_s: float, mean_s: float, seed: int) -> list[Turn]:
    """Return turns of `mean_s` on average, in unequal shares, in which everyone speaks."""
    random, turns, time_s = np.random.default_rng(seed), list[Turn](), 0.5
    shares, speakers = random.uniform(1, 3, count), random.permutation(count).tolist()
    while time_s < length_s or speakers:
        if not speakers:
            others = shares * (np.arange(count) != int(turns[-1][2])) if count > 1 else shares
            speakers = [random.choice(count, p=others / others.sum())]
        end_s = time_s + mean_s / 4 + random.exponential(3 * mean_s / 4)
        turns.append((time_s, end_s, str(speakers.pop())))
        time_s = end_s + random.uniform(-0.4 if count > 1 else 0, 0.8)
    return turns


def readers(speech: Path) -> list[list[dict]]:
    """Return the clips of each LibriSpeech reader who has a minute or more."""
    clips = defaultdict(list)
    for row in manifest(speech / "librispeech"):
        clips[row["speaker"]].append(row | {"audio": speech / "librispeech" / row["audio"]})
    return [rows for rows in clips.values() if sum(row["duration"] for row in rows) > 60]


def fill(turns: list[Turn], cast: list[list[dict]], seed: int, setting: str = "studio") -> Samples:
    """Give each speaker a reader, at a level of their own, over noise. One who runs out begins again."""
    random, acoustics = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    length = round((max(end for _, end, _ in turns) + 0.5) * SAMPLE_RATE)
    mix, reverberation_s = (
        3e-4 * random.standard_normal(length, np.float32),
        acoustics.uniform(*REVERBERATION_S),
    )
    for speaker, reader in zip(
        sorted({who for *_, who in turns}), random.permutation(len(cast)), strict=False
    ):
        spans = [(round(a * SAMPLE_RATE), round(b * SAMPLE_RATE)) for a, b, who in turns if who == speaker]
        track = _track(cast[reader], spans, length) * np.float32(10 ** (random.uniform(-4, 4) / 20))
        if setting == "room":
            track = _in_room(track, reverberation_s, acoustics)
        elif setting == "moving":
            places = [_in_room(_tilted(track, acoustics), reverberation_s, acoustics) for _ in range(PLACES)]
            for start, _ in spans:
                track[start:] = places[acoustics.integers(PLACES)][start:]
        mix += track
    if setting != "studio":
        rumble = convolved(acoustics.standard_normal(length, np.float32), 0.9 ** np.arange(100))
        mix += rumble * (LEVEL * 10 ** (acoustics.uniform(*NOISE_DB) / 20) / rumble.std())
    return telephone(mix) if setting == "telephone" else mix


def telephone(samples: Samples) -> Samples:
    """Keep 300 to 3400 Hz, and go through 8 kHz and G.711's mu-law."""
    times = np.arange(-64, 65) / SAMPLE_RATE
    band = (6800 * np.sinc(6800 * times) - 600 * np.sinc(600 * times)) * np.hamming(len(times)) / SAMPLE_RATE
    narrow = convolved(samples, band)[::2]
    levels = np.round(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
    decoded = np.sign(narrow) * (256 ** (levels / 127) - 1) / 255
    return soxr.resample(decoded.astype(np.float32), SAMPLE_RATE // 2, SAMPLE_RATE)


def _in_room(track: Samples, reverberation_s: float, random: np.random.Generator) -> Samples:
    response = impulse_response(reverberation_s, DIRECT_DB, random)
    gain = 10 ** (random.uniform(-5, 5) / 20) / np.linalg.norm(response)
    return convolved(track, gain * response).astype(np.float32)


def _tilted(track: Samples, random: np.random.Generator) -> Samples:
    """Raise or lower the treble by up to 12 dB, and add an echo, as from a table."""
    response = np.zeros(40)
    response[[0, 1, random.integers(5, 40)]] = 1, *random.uniform(-0.6, 0.6, 2)
    return convolved(track, response).astype(np.float32)


def _track(clips: list[dict], spans: list[tuple[int, int]], length: int) -> Samples:
    needed, track = sum(end - start for start, end in spans), np.zeros(length, np.float32)
    enough = np.searchsorted(np.cumsum([clip["duration"] for clip in clips]), 1.5 * needed / SAMPLE_RATE)
    voice = without_pauses(
        Recording("", tuple(clip["audio"] for clip in clips[: enough + 1]), "", "en", 0).samples()
    )
    voice = np.resize(voice * LEVEL / voice.std(), needed)
    for start, end in spans:
        part, voice = np.split(voice, [end - start])
        from_edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
        track[start:end] += part * np.minimum(from_edge / FRAME, 1)
    return track


def without_pauses(samples: Samples) -> Samples:
    """Shorten pauses to 0.1 s, so that a turn is speech throughout."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    levels = frames.std(axis=1)
    is_loud = levels > max(np.percentile(levels, 95) / 20, 2 * np.percentile(levels, 5))
    return frames[np.convolve(is_loud, np.ones(11), "same") > 0].reshape(-1)
