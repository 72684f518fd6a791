"""Measure each check on Parakeet's transcripts, on and off, with speech that makes it pass over sentences.

`--tuning` takes the recordings on which the thresholds were set.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import corpora
import filter_data
import numpy as np
from common import argument_parser
from corpora import SAMPLE_RATE, Recording
from scoring import error_percent, word_score

import stapes
from stapes.ops import Floats
from stapes.pipeline.checks import Checks

LONGEST_CLIP_S, SOFT_GAIN, SOUND_S = 7, 0.04, 8
KNOWN, UNKNOWN = ("de", "fr", "ru", "es", "pl", "it", "nl", "pt"), ("zh", "ja", "ar", "hi", "tr")


class Case(NamedTuple):
    samples: Floats
    text: str


def case(parts: Sequence[Recording | Floats], gains: Sequence[float] = (1,)) -> Case:
    sounds = [one.samples() if isinstance(one, Recording) else one for one in parts]
    samples = np.concatenate([sound * gains[at % len(gains)] for at, sound in enumerate(sounds)])
    return Case(samples, " ".join(one.text for one in parts if isinstance(one, Recording)))


class Material:
    def __init__(self, speech: Path, tuning: bool) -> None:
        def short(clips: Sequence[Recording]) -> list[Recording]:
            return [one for one in clips if one.duration_s < LONGEST_CLIP_S]

        self.speech, self.tuning, first = speech, tuning, int(tuning)
        self.english = short(corpora.librispeech(speech)[1 if tuning else 4 :: 7])
        self.sounds = filter_data.sounds(speech, held_out=not tuning)
        others = short(corpora.multilingual(speech)[first::2])
        self.clips = {code: [one for one in others if one.language == code] for code in KNOWN + UNKNOWN}

    def languages_in_turn(self) -> list[Case]:
        pairs = zip(KNOWN, [*KNOWN[1:], KNOWN[0]], strict=True)
        return [
            case(
                [self.english[2 * at], self.clips[one][0], self.english[2 * at + 1], *self.clips[other][1:3]]
            )
            for at, (one, other) in enumerate(pairs)
        ]

    def amid_sounds(self) -> list[Case]:
        sounds = [one.samples[: SOUND_S * SAMPLE_RATE] for one in corpora.spread(self.sounds, 24)]
        return [
            case([sounds[at], self.english[-2 * at - 1], sounds[at + 12], self.english[-2 * at - 2]])
            for at in range(12)
        ]

    def under_babble(self) -> list[Case]:
        windows = corpora.under_babble(corpora.packed(corpora.librispeech(self.speech)))
        return [case([one]) for one in windows[5 if self.tuning else 0 :: 12]]

    def soft_and_loud(self) -> list[Case]:
        return [case(self.english[at : at + 4], (1, SOFT_GAIN)) for at in range(0, 24, 4)]


def transcribe(model: stapes.Model, sounds: Sequence[Floats], **switches: bool) -> list[stapes.Result]:
    model.checks = replace(Checks(level=model.abilities.needs_level), **switches)
    return [stream.result() for stream in model.stream_many(sounds)]


def on_and_off(model: stapes.Model, cases: Sequence[Case], switch: str) -> str:
    cells = []
    for is_on in (True, False):
        results = transcribe(model, [one.samples for one in cases], **{switch: is_on})
        scores = [word_score(one.text, result.text) for one, result in zip(cases, results, strict=True)]
        cells.append(f"{error_percent(scores):.1f}%")
    return f"WER of {len(cases)} recordings | {' | '.join(cells)}"


def sounds_with_text(model: stapes.Model, material: Material) -> str:
    sounds = [one.samples for one in material.sounds]
    counts = (
        sum(bool(one.text) for one in transcribe(model, sounds, hallucination_filter=is_on))
        for is_on in (True, False)
    )
    return f"With text, of {len(sounds)} | {' | '.join(map(str, counts))}"


def utterances_with_none(model: stapes.Model, material: Material) -> str:
    every = filter_data.utterances(material.speech, held_out=not material.tuning)
    spoken = [one.samples for one in every if one.language in model.languages]
    counts = (
        sum(not one.text for one in transcribe(model, spoken, hallucination_filter=is_on))
        for is_on in (True, False)
    )
    return f"With no text, of {len(spoken)} | {' | '.join(map(str, counts))}"


def warned_of(model: stapes.Model, material: Material) -> str:
    cells = []
    for codes in (UNKNOWN, KNOWN):
        sounds = [one.samples() for code in codes for one in material.clips[code][:5]]
        cells.append(f"{sum(bool(one.warnings) for one in transcribe(model, sounds))} of {len(sounds)}")
    return f"With a warning | {cells[0]} in other languages, {cells[1]} in its own |"


ROWS: dict[str, Callable[[stapes.Model, Material], str]] = {
    "sounds": sounds_with_text,
    "utterances": utterances_with_none,
    "languages": lambda model, of: on_and_off(model, of.languages_in_turn(), "skipped_speech_recovery"),
    "amid": lambda model, of: on_and_off(model, of.amid_sounds(), "skipped_speech_recovery"),
    "babble": lambda model, of: on_and_off(model, of.under_babble(), "skipped_speech_recovery"),
    "soft": lambda model, of: on_and_off(model, of.soft_and_loud(), "level"),
    "warnings": warned_of,
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["parakeet"])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--tuning", action="store_true", help="take the recordings for setting thresholds")
    args = parser.parse_args()
    warnings.simplefilter("ignore", stapes.StapesWarning)
    material = Material(args.speech, args.tuning)
    print("| | Measure | Check on | Check off |\n| --- | --- | --- | --- |")
    for name in args.models:
        with stapes.load(name, threads=args.threads) as model:
            for row in args.rows:
                print(f"| {row} | {ROWS[row](model, material)} |", flush=True)


if __name__ == "__main__":
    main()
