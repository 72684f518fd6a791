"""Fit the hallucination filter's weights, and write them into the package. Run `fit_voice.py` first.

The models share their weights as far as their evidence allows, so a slow one needs few examples. `--models`
names those to decode with, and any that were decoded before still count. Delete `filter/` in the cache when
the engine, the VAD or the data change.
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filter_data
import numpy as np
from common import argument_parser, note, read_json, write_json
from filter_data import Example

import stapes
from stapes.engines import DecodeResult
from stapes.model.variants import OTHER
from stapes.options import Options
from stapes.pipeline.checks import Checks, Outcome, hallucination
from stapes.pipeline.checks.loops import TRUSTED_REPEATS
from stapes.pipeline.scheduler import Steps, Task
from stapes.pipeline.whisper.captions import caption_probability
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.fallback import Fallback
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window
from stapes.vad.voice_network import member_log_odds

SAMPLE_SIZES = {
    "tiny": (300, 130),
    "base": (150, 130),
    "small": (60, 50),
    "medium": (32, 32),
    "turbo": (56, 56),
}
"""How many of the sounds and of the utterances without a clear voice each model decodes."""
BORROWED = {"large-v3": "turbo"}
MARGIN = 0.5
"""Comes off the bias, as even odds lose none of the unaltered utterances, and let too many sounds through."""
CAUTION = 2.0
"""Is added to the bias for the models that were not fitted."""
SHARED_RIDGE, OWN_BIAS_RIDGE, OWN_RIDGE = 0.3, 0.5, 10.0
GROUPS = 11


class Unclear(NamedTuple):
    """The first window of an example whose sound alone does not show it to be speech."""

    place: int
    example: Example
    window: Window
    voice: float
    """The log-odds from the member of the voice network that never heard its source."""


class Row(NamedTuple):
    """A text that is the regression's to judge."""

    model: str
    example: Example
    cues: dict[str, float]


class FirstDecoding:
    """A window decoder whose result is what the filter would first be shown."""

    sequential = False

    def __init__(self, setup: WhisperSetup) -> None:
        self.options, self._setup = setup.options, setup

    def decode(self, window: Window) -> Steps[tuple[DecodeResult, str, str, float]]:
        encoder = EncoderState(self._setup)
        span = yield from LanguageTracker(self._setup).choose(window, encoder)
        judged = yield from Fallback(self._setup).decode(
            window, span.language, encoder, once=True, most_repeats=TRUSTED_REPEATS
        )
        text = self._setup.spec.tokenizer.decode(judged.result.tokens)
        return judged.result, text, judged.outcome.name, (yield from caption_probability(self._setup, window))


def unclear(examples: Sequence[Example], model: stapes.Model) -> list[Unclear]:
    found = []
    for place, one in enumerate(examples):
        if window := filter_data.first_window(one.samples, model):
            *_, members = member_log_odds(window.samples)
            found.append(Unclear(place, one, window, float(members[one.fold])))
    return [one for one in found if one.voice < hallucination.CLEAR_VOICE]


def decode(model: stapes.Model, chosen: Sequence[Unclear], cache: Path) -> None:
    """Decode what is not cached: half with the language given, and half of each greedily."""
    decoded, tasks = read_json(cache), {}
    checks = Checks(hallucination_filter=False, language_redetection=False)
    for place, one, window, _ in chosen:
        language = (one.language or "en") if place % 2 else None
        options = Options(language=language, beam_size=1 if place % 4 < 2 else 5)
        if one.name not in decoded:
            tasks[one.name] = Task(FirstDecoding(WhisperSetup.of(model.spec, options, checks)), window)
    for name, answer in zip(tasks, model.run_tasks(tasks.values()), strict=True):
        decoded[name] = answer
        if len(decoded) % 20 == 0 or tasks.keys() <= decoded.keys():
            write_json(cache, decoded)
            note(f"{model.name}: {len(decoded)} of {len(chosen)} decoded")


def rows_of(model: str, windows: Sequence[Unclear], cache: Path) -> list[Row]:
    decoded, rows = read_json(cache), []
    for one in windows:
        if one.example.name in decoded:
            fields, text, name, caption = decoded[one.example.name]
            result, outcome = DecodeResult(*fields), Outcome[name]
            is_kept = hallucination.is_believable(result, text) and not outcome.is_loop
            if hallucination.has_words(text) and not (is_kept or outcome.is_dropped):
                cues = hallucination.cues(result, text, outcome.is_loop, one.voice, caption)
                rows.append(Row(model, one.example, cues))
    return rows


def fit(rows: Sequence[Row], without: str = "") -> dict[str, dict[str, float]]:
    """Return each model's weights, and the shared ones as `OTHER`'s: a multilevel logistic regression."""
    cues, models = list(rows[0].cues), list(dict.fromkeys(row.model for row in rows))
    x = np.array([[0 if cue == without else row.cues[cue] for cue in cues] for row in rows], float)
    x = np.hstack([x, *(x * np.array([[row.model == model] for row in rows]) for model in models)])
    own_ridge = [OWN_BIAS_RIDGE if cue == "bias" else OWN_RIDGE for cue in cues]
    ridge = np.array([SHARED_RIDGE] * len(cues) + own_ridge * len(models))
    is_speech, weights = np.array([row.example.language is not None for row in rows]), np.zeros(len(ridge))
    for _ in range(15):  # Newton's method
        probs = 1 / (1 + np.exp(-x @ weights))
        hessian = (x.T * probs * (1 - probs)) @ x + np.diag(ridge)
        weights -= np.linalg.solve(hessian, x.T @ (probs - is_speech) + ridge * weights)
    shared, *own = weights.reshape(-1, len(cues))
    shared[cues.index("bias")] -= MARGIN
    return {
        model: dict(zip(cues, (shared + change).round(2).tolist(), strict=True))
        for model, change in zip([*models, OTHER], [*own, 0], strict=True)
    }


def cross_validate(rows: Sequence[Row], without: str = "") -> list[Row]:
    """Return the rows that are misjudged by weights which were fitted on other speakers and recordings."""

    def group_of(row: Row) -> int:
        return zlib.crc32(row.example.source.encode()) % GROUPS

    fits = [fit([row for row in rows if group_of(row) != group], without) for group in range(GROUPS)]
    return [
        row
        for row in rows
        if (sum(fits[group_of(row)][row.model][cue] * value for cue, value in row.cues.items()) >= 0)
        != (row.example.language is not None)
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=list(SAMPLE_SIZES))
    args: argparse.Namespace = parser.parse_args()
    if unknown := set(args.models) - SAMPLE_SIZES.keys():
        parser.error(f"{min(unknown)} has no entry in SAMPLE_SIZES")
    windows = unclear(filter_data.to_fit_on(args.speech), stapes.load("tiny", threads=args.threads))
    sounds = [one for one in windows if not one.example.language]
    spoken = [one for one in windows if one.example.language]
    rows, totals = [], Counter()
    for name, (sound_count, spoken_count) in SAMPLE_SIZES.items():
        cache, chosen = args.cache / "filter" / f"{name}.json", sounds[:sound_count] + spoken[:spoken_count]
        if name in args.models:
            decode(stapes.load(name, threads=args.threads), chosen, cache)
        if cache.exists():
            rows += rows_of(name, chosen, cache)
            totals.update(_sort_of(one.example) for one in chosen)
    # An unknown model's captions cannot be weighed, as it may have been distilled on text that had none.
    other = fit(rows, "caption")[OTHER]
    other["bias"] = round(other["bias"] + CAUTION, 2)
    entries = read_json(hallucination.WEIGHTS) | fit(rows) | {OTHER: other}
    write_json(hallucination.WEIGHTS, entries | {name: entries[lender] for name, lender in BORROWED.items()})
    for without in ("", "caption", "voice"):
        wrong = Counter(_sort_of(row.example) for row in cross_validate(rows, without))
        counts = ", ".join(f"{wrong[sort]} of {total} {sort}" for sort, total in sorted(totals.items()))
        print(f"misjudged in cross-validation{without and f', without {without}'}: {counts}")


def _sort_of(example: Example) -> str:
    return ("altered " if ", altered" in example.name else "") + (
        "utterances" if example.language else "sounds"
    )


if __name__ == "__main__":
    main()
