"""Several models on the same rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from stapes.datasets.rows import Problem, Row
from stapes.errors import StapesError
from stapes.evaluate.inference import Heard, hear_rows
from stapes.evaluate.passages import Passage, passages_of
from stapes.evaluate.training_record import Role, TrainingRecord
from stapes.results import Progress
from stapes.util.notices import notify

if TYPE_CHECKING:
    from stapes.api import Model


@dataclass(frozen=True)
class Run:
    """One model's turn."""

    model: str
    engine: str
    seconds: float
    """Spent on reading and transcribing, and not on loading."""
    outcomes: dict[int, Heard | StapesError]
    """By the index of the row."""


class Scored(NamedTuple):
    """A row that every model has transcribed. The lists are in the order of the runs."""

    row: Row
    language: str | None
    """The row's own, or else what the first model heard."""
    texts: list[str]
    passages: list[list[Passage]]


class Evaluation(NamedTuple):
    runs: Sequence[Run]
    scored: list[Scored]
    failed: list[Problem]
    audio_s: float
    """Of all the rows that were tried."""


def role_of(row: Row, records: Sequence[TrainingRecord]) -> Role | None:
    roles = {record.role(row) for record in records}
    return "trained" if "trained" in roles else "held out" if "held out" in roles else None


def without_trained(rows: Sequence[Row], records: Sequence[TrainingRecord], keep: bool) -> list[Row]:
    """Leave out what any of the models has learnt from, unless that is everything. Either way, say so."""
    unseen = [row for row in rows if role_of(row, records) != "trained"]
    kept = list(rows) if keep or not unseen else unseen
    if n_trained := len(rows) - len(unseen):
        fate = "are left out (--keep-trained scores them)" if kept is unseen else "flatter the tuned model"
        _warn(f"{n_trained} of the {len(rows)} rows were used for training, and {fate}")
    if n_held := sum(role_of(row, records) == "held out" for row in kept):
        _warn(
            f"{n_held} of the rows were held out to choose the best checkpoint, and may flatter it a little"
        )
    return kept


def run_model(
    model: "Model", rows: Sequence[Row], progress: Callable[[Progress], None], options: dict[str, Any]
) -> Run:
    """With the language "auto", that of the rows is kept from the model. Raises only if every row fails."""
    if str(options.get("language")).strip().lower() == "auto":
        rows = [replace(row, language=None) for row in rows]
    began = time.perf_counter()
    outcomes = dict(hear_rows(model, rows, progress, **options))
    if not any(isinstance(outcome, Heard) for outcome in outcomes.values()):
        assert isinstance(outcomes[0], StapesError)
        raise outcomes[0]
    return Run(model.name, model.engine, time.perf_counter() - began, outcomes)


def score_runs(rows: Sequence[Row], runs: Sequence[Run], translated: bool) -> Evaluation:
    """A row that failed with one model counts for none, so that the scores can be compared."""
    scored, failed = [], []
    for at, row in enumerate(rows):
        outcomes = [run.outcomes[at] for run in runs]
        if errors := [outcome for outcome in outcomes if not isinstance(outcome, Heard)]:
            failed.append(Problem(row.origin, str(errors[0])))
            continue
        heard = [outcome for outcome in outcomes if isinstance(outcome, Heard)]
        language = row.language or next((one.language for one in heard if one.language), None)
        passages = [passages_of(row, one, "en" if translated else language) for one in heard]
        scored.append(Scored(row, language, [one.text for one in heard], passages))
    return Evaluation(runs, scored, failed, sum(row.duration_s for row in rows))


def _warn(message: str) -> None:
    notify(message)
