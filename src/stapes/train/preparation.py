"""All that the untuned model does before training. It is saved, so that a resumed run need not repeat it."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from stapes.api import Model
from stapes.checkpoints import Checkpoint
from stapes.datasets.cutting import cut_long_rows
from stapes.datasets.loading import raise_or_skip
from stapes.datasets.rows import MAX_ROW_S, Cue, Problem, Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.evaluate.scores import ErrorCounts, score_model
from stapes.languages import LANGUAGES
from stapes.ops import Indices
from stapes.options import LoadOptions
from stapes.results import Progress
from stapes.train import dataset
from stapes.train.options import TuningJob
from stapes.train.replay import ReplayGenerator, ReplaySample
from stapes.train.trainer import Schedule, TrainingSet

_MOST_REPLAY_SAMPLES = 4096


class Reporter(Protocol):
    def begin(self, label: str) -> None: ...

    def update(self, progress: Progress) -> None: ...

    def say(self, message: str) -> None: ...


class Prepared(NamedTuple):
    training_set: TrainingSet
    owners: Indices | None
    """`Padding.owners` of the model's thinned padding, if it is run with any."""
    before: list[ErrorCounts]
    """The untuned model's errors on the held-out rows."""

    def to_plain(self) -> dict[str, Any]:
        """Return the stored form. It has no paths, as the recordings may move before the run is resumed."""

        def plain(row: Row) -> dict[str, Any]:
            return asdict(row) | {"audio": None, "cues": [tuple(cue) for cue in row.cues]}

        trained, held_out, replay_samples = self.training_set
        return {
            "rows": [list(map(plain, rows)) for rows in (trained, held_out)],
            "recitals": [tuple(one) for one in replay_samples],
            "owners": None if self.owners is None else self.owners.tolist(),
            "before": [tuple(one) for one in self.before],
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], given: Sequence[Row]) -> "Prepared":
        paths = {row.fingerprint: row.audio for row in given}

        def row(fields: dict[str, Any]) -> Row:
            cues = tuple(Cue(*cue) for cue in fields["cues"])
            return replace(Row(**fields), audio=paths[fields["fingerprint"]], cues=cues)

        trained, held_out = (list(map(row, rows)) for rows in plain["rows"])
        return cls(
            TrainingSet(trained, held_out, [ReplaySample(*one) for one in plain["recitals"]]),
            None if plain["owners"] is None else np.array(plain["owners"], np.int32),
            [ErrorCounts(*one) for one in plain["before"]],
        )


def signature(job: TuningJob, checkpoint: Checkpoint, rows: Sequence[Row], processes: int) -> dict[str, Any]:
    """Return what decides a run's result. It goes by content, so a run may resume on another machine."""
    weights, data = hashlib.sha256(), hashlib.sha256()
    for _, tensor in sorted(checkpoint.tensors.items()):
        weights.update(tensor.read_rows(*next(tensor.row_spans())).tobytes())
    for row in rows:
        data.update(ascii((row.identity, row.text, row.language, row.split, row.cues)).encode())
    settings = asdict(job.tuning) | asdict(job.augmentation)
    return {"model": weights.hexdigest(), "data": data.hexdigest(), "processes": processes, **settings}


def prepare(
    job: TuningJob,
    rows: Sequence[Row],
    spec: ModelSpec,
    running: LoadOptions,
    processes: int,
    reader: SampleReader,
    report: Reporter,
) -> Prepared:
    tuning, model = job.tuning, Model(job.model, running)
    trained, held_out = dataset.hold_out(_usable(job, rows, model, spec, reader, report), tuning.validation)
    minutes = sum(row.duration_s for row in trained) / 60
    report.say(f"{len(trained)} rows ({minutes:.1f} minutes) to train on, and {len(held_out)} held out")
    report.begin("scoring the untuned model")
    before = score_model(model, held_out, report.update)
    report.begin("timing and punctuating")
    completed = dataset.complete(
        [*trained, *held_out], model, spec, reader, tuning.restore_style, report.update
    )
    trained, held_out = completed[: len(trained)], completed[len(trained) :]

    report.begin("noting what to keep")
    schedule = Schedule.of(len(trained), tuning, spec.dims, processes)
    count = min(
        _MOST_REPLAY_SAMPLES,
        schedule.replay_per_step * schedule.per_epoch * (1 if tuning.caches else schedule.epochs),
    )
    replay_samples = ReplayGenerator(spec, trained, reader, tuning.seed).collect(model, count, report.update)
    padding = None if tuning.exact else getattr(model.scheduler.engine, "padding", None)
    return Prepared(
        TrainingSet(trained, held_out, replay_samples), padding.owners if padding else None, before
    )


def _usable(
    job: TuningJob, rows: Sequence[Row], model: Model, spec: ModelSpec, reader: SampleReader, report: Reporter
) -> list[Row]:
    """Return rows of at most 30 s that can be read, each with a language."""
    if any(row.duration_s > MAX_ROW_S for row in rows):
        report.begin("cutting long recordings")
        rows = cut_long_rows(rows, model, report.update)
    report.begin("reading the recordings")
    found = dataset.find_problems(rows, spec, reader, report.update)
    rows = [one for one in found if isinstance(one, Row)]
    raise_or_skip(
        "the data", [one for one in found if isinstance(one, Problem)], len(rows), job.skip_bad_rows
    )
    if all(row.language for row in rows):
        return list(rows)
    spoken = [row for row in rows if row.text and not row.language]
    language = next((row.language for row in rows if row.language), "en")
    if spoken and spec.tokenizer.multilingual:
        language = dataset.likely_language(spoken, model, reader)
        report.say(f"taking rows that name no language as {LANGUAGES[language]}; `language` sets another")
    return [replace(row, language=row.language or language) for row in rows]
