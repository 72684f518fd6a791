"""Running several models on the same rows, and scoring them so that they can be compared."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stapes.datasets.rows import Problem, Row
from stapes.errors import OptionError, StapesError
from stapes.evaluate.inference import RowHypothesis, transcribe_rows
from stapes.evaluate.passages import Passage, passages_of
from stapes.evaluate.training_record import Role
from stapes.results import Progress
from stapes.util.notices import notify
from stapes.util.unspoken import ROUND_BRACKETS, is_sound

if TYPE_CHECKING:
    from stapes.api import Model


@dataclass(frozen=True)
class ModelRun:
    """What one model made of all the rows."""

    model: str
    engine: str
    seconds: float
    """Spent on reading and transcribing, and not on loading."""
    outcomes: dict[int, RowHypothesis | StapesError]
    """By the index of the row."""


class ScoredRow(NamedTuple):
    """A row that every model has transcribed. The lists are in the order of the runs."""

    row: Row
    language: str | None
    """The row's own, or else what the first model detected."""
    texts: list[str]
    passages: list[list[Passage]]


class Evaluation(NamedTuple):
    runs: Sequence[ModelRun]
    scored: list[ScoredRow]
    failed: list[Problem]
    audio_s: float
    """Of all the rows that were tried."""


def held_out_rows(rows: Sequence[Row], roles: Mapping[Row, Role | None], data: Path) -> list[Row]:
    """Return what stands for the test split of data that names no splits: the rows that tuning held out."""
    if not (held := [row for row in rows if roles[row] == "held out"]):
        raise OptionError(
            f"{data}: no row names a split, and tuning held out none of them whole; "
            "leave out `split` to score the rows that were not trained on"
        )
    notify(f"{data}: no row names a split, so the {len(held)} of {len(rows)} that tuning held out are taken")
    return held


def without_trained(rows: Sequence[Row], roles: Mapping[Row, Role | None], keep: bool) -> list[Row]:
    """Drop the rows that any model was trained on, unless `keep` or that leaves none. Warn either way."""
    unseen = [row for row in rows if roles[row] != "trained"]
    kept = list(rows) if keep or not unseen else unseen
    if n_trained := len(rows) - len(unseen):
        fate = "are left out (`keep_trained` scores them)" if kept is unseen else "flatter the tuned model"
        notify(f"{n_trained} of the {len(rows)} rows were used for training, and {fate}")
    if n_held := sum(roles[row] == "held out" for row in kept):
        notify(
            f"{n_held} of the rows were held out to choose the best checkpoint, and may flatter it a little"
        )
    return kept


def run_model(
    model: "Model", rows: Sequence[Row], progress: Callable[[Progress], None], options: dict[str, Any]
) -> ModelRun:
    """Transcribe the rows, and time it. Raises only if every row fails.

    With the language "auto", the model is not told the rows' own languages.
    """
    if str(options.get("language")).strip().lower() == "auto":
        rows = [replace(row, language=None) for row in rows]
    began = time.perf_counter()
    outcomes = dict(transcribe_rows(model, rows, progress, **options))
    if not any(isinstance(outcome, RowHypothesis) for outcome in outcomes.values()):
        assert isinstance(outcomes[0], StapesError)
        raise outcomes[0]
    return ModelRun(model.name, model.engine, time.perf_counter() - began, outcomes)


def score_runs(rows: Sequence[Row], runs: Sequence[ModelRun], translated: bool) -> Evaluation:
    """Score each run. A row that failed with one model counts for none, so that they can be compared."""
    scored, failed = [], []
    for at, row in enumerate(rows):
        outcomes = [run.outcomes[at] for run in runs]
        if errors := [outcome for outcome in outcomes if not isinstance(outcome, RowHypothesis)]:
            failed.append(Problem(row.origin, str(errors[0])))
            continue
        hypotheses = [outcome for outcome in outcomes if isinstance(outcome, RowHypothesis)]
        language = row.language or next((one.language for one in hypotheses if one.language), None)
        passages = [passages_of(row, one, "en" if translated else language) for one in hypotheses]
        scored.append(ScoredRow(row, language, [one.text for one in hypotheses], passages))
    if unknown := sum(one.language is None and any(one.texts) for one in scored):
        notify(
            f"the language of {unknown} rows was neither given nor detected, so their numbers and spellings "
            "are compared as they are written: give `language`"
        )
    _warn_of_brackets(rows)
    return Evaluation(runs, scored, failed, sum(row.duration_s for row in rows))


def _warn_of_brackets(rows: Sequence[Row]) -> None:
    """Say how words in round brackets were read, as only the user knows whether they were spoken."""
    found = [
        (row, one[0]) for row in rows for one in ROUND_BRACKETS.finditer(row.text) if not is_sound(one[1])
    ]
    if found:
        row, example = found[0]
        notify(
            f"words in round brackets count as spoken: {len(found)}, such as {example[:60]!r} "
            f"in {row.origin}; put what nobody says in square brackets"
        )
