"""Fit the hallucination filter's weights, and write them into the package. Run `fit_voice.py` first.

The models that are named share one set of weights, and the other entries stay. With no `--models` it fits on
tiny and base, gives their weights to small too, and writes the entry for all other models, which leaves out
the no-speech probability. Delete `filter/` in the cache when the engine, the VAD or the data change.
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filter_data
import numpy as np
from common import MODELS, argument_parser, note, read_json, write_json
from corpora import SAMPLE_RATE
from filter_data import Example

import stapes
from stapes.engines import DecodeResult
from stapes.model.variants import OTHER
from stapes.options import Options
from stapes.pipeline.checks import Checks, Outcome, hallucination
from stapes.pipeline.checks.loops import TRUSTED_REPEATS
from stapes.pipeline.context import RequestContext
from stapes.pipeline.scheduler import Steps, Task
from stapes.pipeline.sources import Segmenter
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.fallback import Fallback
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window
from stapes.util.stopwatch import Stopwatch
from stapes.vad.voice_network import member_log_odds

COST_OF_LOSS = 4.0
"""The utterances together weigh this many times the sounds, as the targets are 0.5% and 2%."""
MARGIN = 2.0
"""Comes off the bias: the most whole log-odds that lose no more than 0.5% of the unaltered utterances."""
RIDGE, GROUPS = 0.3, 11
FITTED_ON = ("tiny", "base")


class Row(NamedTuple):
    """A text that is the filter's to judge."""

    example: Example
    text: str
    cues: dict[str, float]


class FirstDecoding:
    """A window decoder whose result is the first text that the filter would be shown."""

    sequential = False

    def __init__(self, setup: WhisperSetup) -> None:
        self.options, self._setup = setup.options, setup

    def decode(self, window: Window) -> Steps[tuple[DecodeResult, str]]:
        encoder = EncoderState(self._setup)
        span = yield from LanguageTracker(self._setup).choose(window, encoder)
        judged = yield from Fallback(self._setup).decode(
            window, span.language, encoder, once=True, most_repeats=TRUSTED_REPEATS
        )
        return judged.result, judged.outcome.name


def rows_of(model: stapes.Model, examples: Sequence[Example], cache: Path) -> list[Row]:
    """Decode the first window of each example: half with the language given, and half of each greedily."""
    tasks = {}
    for index, one in enumerate(examples):
        language = (one.language or "en") if index % 2 else None
        options = Options(language=language, beam_size=1 if index % 4 < 2 else 5)
        setup = WhisperSetup.of(model.spec, options, Checks(hallucination_filter=False))
        segmenter = Segmenter(RequestContext(model.scheduler, Stopwatch(), setup, SAMPLE_RATE))
        if windows := segmenter.feed(one.samples) + segmenter.finish():
            tasks[one.name] = one, windows[0], FirstDecoding(setup)
    decoded = read_json(cache)
    new = {name: Task(decoder, window) for name, (_, window, decoder) in tasks.items() if name not in decoded}
    for name, answer in zip(new, model.run_tasks(new.values()), strict=True):
        decoded[name] = answer
        if len(decoded) % 100 == 0 or tasks.keys() <= decoded.keys():
            write_json(cache, decoded)
            note(f"{model.name}: {len(decoded)} of {len(tasks)} decoded")
    rows = []
    for name, (one, window, _) in tasks.items():
        result, outcome = DecodeResult(*decoded[name][0]), Outcome[decoded[name][1]]
        text = model.spec.tokenizer.decode(result.tokens)
        is_settled = outcome.is_dropped or (hallucination.is_sentence(result) and not outcome.is_loop)
        if hallucination.has_words(text) and not is_settled:
            *_, members = member_log_odds(window.samples)
            voice = np.clip(members[one.fold], hallucination.LEAST_VOICE, hallucination.MOST_VOICE)
            cues = hallucination.text_cues(result, text, outcome.is_loop)
            rows.append(Row(one, text, cues | {"voice": voice}))
    return rows


def fit(rows: Sequence[Row], without: str = "") -> dict[str, float]:
    """Return the weights of a logistic regression with a ridge penalty, by Newton's method."""
    x = np.array([[0 if cue == without else value for cue, value in row.cues.items()] for row in rows], float)
    is_speech = np.array([row.example.language is not None for row in rows])
    costs = np.where(is_speech, COST_OF_LOSS / is_speech.mean(), 1 / (1 - is_speech.mean())) / 2
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        probs = 1 / (1 + np.exp(-x @ weights))
        hessian = (x.T * costs * probs * (1 - probs)) @ x + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, x.T @ (costs * (probs - is_speech)) + RIDGE * weights)
    fitted = dict(zip(rows[0].cues, weights.tolist(), strict=True))
    return {cue: round(weight - MARGIN * (cue == "bias"), 2) for cue, weight in fitted.items()}


def cross_validate(rows: Sequence[Row], without: str = "") -> list[Row]:
    """Return the rows that are misjudged by weights which were fitted on other speakers and recordings."""

    def group_of(row: Row) -> int:
        return zlib.crc32(row.example.source.encode()) % GROUPS

    fits = [fit([row for row in rows if group_of(row) != group], without) for group in range(GROUPS)]
    return [
        row
        for row in rows
        if (sum(fits[group_of(row)][cue] * value for cue, value in row.cues.items()) >= 0)
        != (row.example.language is not None)
    ]


def main() -> None:
    args: argparse.Namespace = argument_parser(__doc__).parse_args()
    examples, rows, variants = filter_data.to_fit_on(args.speech), [], []
    for name in FITTED_ON if args.models is MODELS else args.models:
        model = stapes.load(name, threads=args.threads)
        rows += rows_of(model, examples, args.cache / "filter" / f"{Path(name).name}.json")
        variants.append(model.spec.variant.name)
    entries = read_json(hallucination.WEIGHTS) | dict.fromkeys(variants, fit(rows))
    if args.models is MODELS:
        entries |= {"small": entries["base"], OTHER: fit(rows, "no_speech")}
    write_json(hallucination.WEIGHTS, entries)
    totals = Counter(map(_sort_of, examples * len(variants)))
    for without in ("", "no_speech", "voice"):
        wrong = Counter(_sort_of(row.example) for row in cross_validate(rows, without))
        counts = ", ".join(f"{wrong[sort]} of {total} {sort}" for sort, total in sorted(totals.items()))
        print(f"misjudged in cross-validation{without and f', without {without}'}: {counts}")


def _sort_of(example: Example) -> str:
    return ("altered " if ", altered" in example.name else "") + (
        "utterances" if example.language else "sounds"
    )


if __name__ == "__main__":
    main()
