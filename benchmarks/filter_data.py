"""Sounds and short utterances for the hallucination filter: a part to fit on, and a part to report on.

Speakers are divided by a hash of their id, and the telephone prompts by language, as each has one speaker.
"""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import corpora
import numpy as np
import soxr
from corpora import SAMPLE_RATE, spread
from numpy.random import Generator

from stapes.ops import Floats

FOLDS = 3
LONGEST_SENTENCE_S, LONGEST_PROMPT_S = 6.0, 2.0
SHORTEST_WORD_S, MOST_TURN_WORDS = 0.3, 3
HESITATIONS = {"uh", "um", "ah", "er", "hm", "hmm", "mm"}  # Whisper leaves them out, and so do scorers
VOCAL_SOUNDS = ("crying_baby", "sneezing", "dog", "rooster")  # the hard ones


class Example(NamedTuple):
    name: str
    kind: str
    source: str
    """The speaker or the recording, all of whose examples lie in one fold."""
    samples: Floats
    language: str | None = None
    """None for a sound that is not speech."""

    @property
    def fold(self) -> int:
        return zlib.crc32(self.source.encode()) // 2 % FOLDS


def sounds(speech: Path, *, held_out: bool) -> list[Example]:
    folder = speech / ("nonspeech-test" if held_out else "nonspeech")
    return [
        Example(row["audio"], row["category"], row["audio"].rpartition("-")[0], _read(folder, row["audio"]))
        for row in corpora.manifest(folder)
    ]


def utterances(speech: Path, *, held_out: bool) -> list[Example]:
    """Return short sentences in many languages, telephone prompts, and short turns and words from calls."""
    found = []
    for row in corpora.manifest(folder := speech / "multilingual"):
        speaker = row.get("speaker") or row["audio"]
        if _is_held_out(speaker) == held_out and row["duration"] <= LONGEST_SENTENCE_S:
            language = "zh" if row["language"] == "yue" else row["language"]  # no token before large-v3
            found.append(Example(row["audio"], "sentence", speaker, _read(folder, row["audio"]), language))
    language = "it" if held_out else "en"
    rows = corpora.manifest(folder := speech / "prompts")
    rows = [row for row in rows if row["language"] == language and row["duration"] <= LONGEST_PROMPT_S]
    for row in spread(rows, 140):
        found.append(Example(row["audio"], "prompt", row["speaker"], _read(folder, row["audio"]), language))
    calls = [one for one in _cuts_of_calls(speech / "calls") if _is_held_out(one.source) == held_out]
    words = spread([one for one in calls if one.kind == "word"], 70)
    return found + [one for one in calls if one.kind == "turn"] + words


def to_fit_on(speech: Path) -> list[Example]:
    """Return the sounds and utterances to fit on, as they are and altered."""
    random = np.random.default_rng(0)
    real, spoken = sounds(speech, held_out=False), utterances(speech, held_out=False)
    found = [*real, *(synthetic_sound(index, random) for index in range(30))]
    for one in real + [one for one in real if one.kind in VOCAL_SOUNDS]:
        others = [other for other in real if other.fold == one.fold]
        samples = altered_sound(one.samples, others, random)
        found.append(one._replace(name=f"{one.name}, altered", samples=samples))
    kinds = {"sentence": 90, "prompt": 50, "turn": 60, "word": 70}
    chosen = [one for kind in kinds for one in spread([x for x in spoken if x.kind == kind], kinds[kind])]
    found += chosen
    for one in spread(chosen, 100):
        noises = [other for other in real if other.fold == one.fold]
        samples = altered_speech(one.samples, noises, random)
        found.append(one._replace(name=f"{one.name}, altered", samples=samples))
    found = [found[index] for index in random.permutation(len(found))]
    for one in spread([one for one in chosen if one.kind != "sentence"], 60):
        samples = amid_sound(one.samples, [other for other in real if other.fold == one.fold], random)
        found.append(one._replace(name=f"{one.name}, altered to lie amid a sound", samples=samples))
    return found


def running_speech(speech: Path) -> list[Example]:
    """Return reading, calls and meetings, in which no held-out speaker takes part."""
    chosen = {
        "wordtimes": corpora.manifest(speech / "wordtimes"),
        "librispeech": spread(corpora.manifest(speech / "librispeech"), 80),
    }
    found = [
        Example(row["audio"], "reading", row["speaker"], _read(speech / corpus, row["audio"]), "en")
        for corpus, rows in chosen.items()
        for row in rows
    ]
    calls = _cuts_of_calls(speech / "calls")
    found += [one for one in calls if one.kind == "talk" and not _is_held_out(one.source)]
    for row in corpora.manifest(folder := speech / "meetings"):
        samples = _read(folder, row["audio"])
        for line in (folder / row["rttm"]).read_text(encoding="utf-8").splitlines():
            start_s, length_s = map(float, line.split()[3:5])
            if len(turn := _between(samples, start_s, start_s + length_s)) > 1.5 * SAMPLE_RATE:
                found.append(Example(f"{row['audio']}@{start_s}", "meeting", row["audio"], turn, "en"))
    return found


def altered_sound(samples: Floats, others: Sequence[Example], random: Generator) -> Floats:
    """Return a cut of a sound at another speed, perhaps mixed with another, through some other channel."""
    samples = loud_cut(samples, random.uniform(0.5, 5), random)
    samples = _at_speed(samples, 2 ** random.uniform(-0.7, 0.5))
    if random.random() < 0.25:
        samples = _mixed(samples, others, random.uniform(0, 20), random)
    return _through_channel(samples, random)


def altered_speech(samples: Floats, noises: Sequence[Example], random: Generator) -> Floats:
    """Return speech that may be higher or lower, whispered, noisy or in a room."""
    if (choice := random.random()) < 0.1:
        samples = _whispered(samples, random)
    elif choice < 0.6:
        samples = _at_speed(samples, 2 ** random.uniform(-0.25, 0.55))
    if random.random() < 0.5:
        samples = _mixed(samples, noises, random.uniform(0, 25), random)
    return _through_channel(samples, random)


def amid_sound(samples: Floats, noises: Sequence[Example], random: Generator) -> Floats:
    """Return a longer sound with the speech somewhere in it."""
    noise = _noise(5 * SAMPLE_RATE, samples.std(), noises, random.uniform(5, 25), random)
    start = random.integers(len(noise) - len(samples))
    noise[start : start + len(samples)] += samples
    return noise


def synthetic_sound(index: int, random: Generator) -> Example:
    """Return beeps, a tune, a siren, coloured noise, or knocks."""
    count = round(random.uniform(1, 5) * SAMPLE_RATE)
    time, step_s = np.arange(count) / SAMPLE_RATE, random.uniform(0.1, 0.8)
    step, phase = (time / step_s).astype(int), time / step_s % 1
    kind = ("beeps", "tune", "siren", "noise", "knocks")[index % 5]
    if kind in ("noise", "knocks"):
        wave = _equalized(random.standard_normal(count), 15, random)
        swell = 1 + random.random() * np.sin(2 * np.pi * phase)
        wave *= swell if kind == "noise" else np.exp(-phase * random.uniform(4, 40))
    else:
        semitones = random.integers(0, 13 if kind == "tune" else 1, step[-1] + 1)[step]
        if kind == "siren":
            semitones = random.uniform(1, 6) * np.sin(2 * np.pi * time / (3 * step_s))
        pitch = 2 ** (random.uniform(6.3, 10) + semitones / 12)
        angle, decay = 2 * np.pi * pitch.cumsum() / SAMPLE_RATE, random.uniform(0.5, 4)
        harmonics = range(1, min(12, int(7000 / pitch.max())) + 1)
        wave = sum(np.sin((n * angle).astype(np.float32)) / n**decay for n in harmonics)
        if kind == "beeps":
            wave = (wave + random.integers(2) * np.sin(random.uniform(1.05, 1.9) * angle)) * (phase < 0.6)
        elif kind == "tune":
            wave = wave * np.exp(-phase * random.uniform(0, 5))
    return Example(f"{kind}-{index}", kind, f"{kind}-{index}", _through_channel(wave, random))


def loud_cut(samples: Floats, seconds: float, random: Generator) -> Floats:
    """Return a random stretch around a loud moment."""
    count, energy = round(seconds * SAMPLE_RATE), np.square(samples[::16], dtype=np.float64).cumsum()
    middle = 16 * np.searchsorted(energy, random.random() * energy[-1])
    start = int(np.clip(middle - random.uniform(0.2, 0.8) * count, 0, max(0, len(samples) - count)))
    return samples[start : start + count]


def _is_held_out(speaker: str) -> bool:
    return zlib.crc32(speaker.encode()) % 2 == 1


def _read(folder: Path, name: str) -> Floats:
    return corpora.Recording(name, (folder / name,), "", "", 0).samples()


def _between(samples: Floats, start_s: float, end_s: float) -> Floats:
    return samples[max(0, round(start_s * SAMPLE_RATE)) : round(end_s * SAMPLE_RATE)]


def _cuts_of_calls(folder: Path) -> Iterator[Example]:
    for row in corpora.manifest(folder):
        with av.open(str(folder / row["audio"])) as container:
            planar, rate = av.AudioResampler(format="fltp"), container.streams.audio[0].rate
            parts = [part.to_ndarray() for one in container.decode(audio=0) for part in planar.resample(one)]
        tracks = [soxr.resample(track, rate, SAMPLE_RATE) for track in np.concatenate(parts, axis=1)]
        for turn in row["turns"]:
            track, speaker = tracks[turn["channel"]], str(row["speaker_ids"][turn["channel"]])
            if HESITATIONS.issuperset(words := turn["text"].split()):
                continue
            kind = "turn" if len(words) <= MOST_TURN_WORDS else "talk"
            cut = _between(track, turn["start"] - 0.2, turn["end"] + 0.2)
            yield Example(f"{row['audio']}@{turn['start']} {turn['text']}", kind, speaker, cut, "en")
            for word in turn.get("words", ()) if kind == "talk" else ():
                if word["end"] - word["start"] >= SHORTEST_WORD_S and word["word"] not in HESITATIONS:
                    cut = _between(track, word["start"] - 0.05, word["end"] + 0.05)
                    name = f"{row['audio']}@{word['start']} {word['word']}"
                    yield Example(name, "word", speaker, cut, "en")


def _at_speed(samples: Floats, speed: float) -> Floats:
    return soxr.resample(samples, round(SAMPLE_RATE * speed, -2), SAMPLE_RATE, "LQ")


def _mixed(samples: Floats, noises: Sequence[Example], snr_db: float, random: Generator) -> Floats:
    return samples + _noise(len(samples), samples.std(), noises, snr_db, random)


def _noise(count: int, level: float, noises: Sequence[Example], snr_db: float, random: Generator) -> Floats:
    noise = loud_cut(noises[random.integers(len(noises))].samples, count / SAMPLE_RATE, random)
    noise = np.resize(noise, count)
    return noise * (level / (noise.std() + 1e-9) * 10 ** (-snr_db / 20))


def _whispered(samples: Floats, random: Generator) -> Floats:
    """Put noise under the spectral envelope of each frame, as in a noise vocoder."""
    size, hop = 512, 128
    window = np.hanning(size)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, size), size)[::hop] * window
    cepstra = np.fft.irfft(np.log(np.abs(np.fft.rfft(frames)) + 1e-6))
    cepstra[:, 30:-29] = 0
    envelopes = np.exp(np.fft.rfft(cepstra).real) * np.minimum(1, np.arange(size // 2 + 1) / 25) ** 2
    frames = np.fft.irfft(envelopes * np.exp(2j * np.pi * random.random(envelopes.shape))) * window
    places = hop * np.arange(len(frames))[:, None] + np.arange(size)
    return np.bincount(places.ravel(), frames.ravel())[size:-size].astype(np.float32)


def _equalized(samples: Floats, spread_db: float, random: Generator, *, room: bool = False) -> Floats:
    size = 4096 * (len(samples) // 4096 + 3)
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    gains_db = np.interp(hertz, np.geomspace(60, 8000, 7), random.normal(0, spread_db, 7))
    if random.random() < 0.3:  # a telephone
        gains_db += np.interp(hertz, (100, 300, 3400, 4000), (-30, 0, 0, -70))
    spectrum = np.fft.rfft(samples, size) * 10 ** (gains_db / 20)
    if room:
        echoes = random.standard_normal(8000) * np.exp(-np.arange(8000) / random.uniform(400, 1600))
        echoes[0] = np.linalg.norm(echoes) * random.uniform(0.7, 3)
        spectrum *= np.fft.rfft(echoes, size)
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def _through_channel(samples: Floats, random: Generator) -> Floats:
    samples = _equalized(samples, 4, random, room=random.random() < 0.25)
    samples /= np.abs(samples).max() + 1e-9
    samples += random.standard_normal(len(samples), np.float32) * 10 ** random.uniform(-4.5, -2.3)
    return samples * 10 ** random.uniform(-1.5, -0.1)
