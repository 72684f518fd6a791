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
from augmentation import altered_sound, altered_speech, amid_sound, through_channel
from corpora import SAMPLE_RATE, spread
from numpy.random import Generator
from synthetic_sounds import NOISES, VOCAL, synthetic_sound

import stapes
from stapes.call_options import CallOptions
from stapes.ops import Floats
from stapes.pipeline.sources import Segmenter
from stapes.pipeline.windows import Window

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

    @property
    def is_vocal(self) -> bool:
        """Whether it is a person's or an animal's sound that is not speech."""
        return self.kind in VOCAL_SOUNDS + VOCAL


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
    """Return the sounds and utterances to fit on, as they are and altered, in a random order."""
    random = np.random.default_rng(0)
    real, spoken = sounds(speech, held_out=False), utterances(speech, held_out=False)
    found, noises = [*real, *synthetic(NOISES + VOCAL, 33, random)], by_fold(real)

    def add(one: Example, how: str, samples: Floats) -> None:
        found.append(one._replace(name=f"{one.name}, altered {how}", samples=samples))

    for index, one in enumerate(real + 2 * [one for one in real if one.kind in VOCAL_SOUNDS]):
        add(one, str(index), altered_sound(one.samples, noises[one.fold], random))
    short = [one for one in spoken if one.kind != "sentence"]
    found += spoken
    for one in spread(spoken, 160):
        add(one, "in voice", altered_speech(one.samples, noises[one.fold], random))
    for one in spread(short, 60):
        add(
            one,
            "to lie amid a sound",
            amid_sound(one.samples, noises[one.fold], random.uniform(5, 25), random),
        )
    return [found[index] for index in random.permutation(len(found))]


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
    for row in corpora.manifest(folder := speech / "multilingual"):
        speaker = row.get("speaker") or row["audio"]
        if not _is_held_out(speaker) and row["duration"] > LONGEST_SENTENCE_S:
            found.append(
                Example(row["audio"], "reading", speaker, _read(folder, row["audio"]), row["language"])
            )
    calls = _cuts_of_calls(speech / "calls")
    found += [one for one in calls if one.kind == "talk" and not _is_held_out(one.source)]
    for row in corpora.manifest(folder := speech / "meetings"):
        samples = _read(folder, row["audio"])
        for line in (folder / row["rttm"]).read_text(encoding="utf-8").splitlines():
            start_s, length_s = map(float, line.split()[3:5])
            if len(turn := _between(samples, start_s, start_s + length_s)) > 1.5 * SAMPLE_RATE:
                found.append(Example(f"{row['audio']}@{start_s}", "meeting", row["audio"], turn, "en"))
    return found


def synthetic(kinds: Sequence[str], count: int, random: Generator) -> list[Example]:
    found = []
    for index in range(count):
        kind = kinds[index % len(kinds)]
        samples = through_channel(synthetic_sound(kind, random), random)
        found.append(Example(f"{kind}-{index}", kind, f"{kind}-{index}", samples))
    return found


def first_window(samples: Floats, model: stapes.Model) -> Window | None:
    """Return what the VAD first gives the model of a clip, if anything."""
    segmenter = Segmenter(model._context(CallOptions()))
    return next(iter(segmenter.feed(samples) + segmenter.finish()), None)


def by_fold(examples: Sequence[Example]) -> list[list[Floats]]:
    return [[one.samples for one in examples if one.fold == fold] for fold in range(FOLDS)]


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
