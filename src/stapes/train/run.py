"""A tuning run from end to end: prepare or resume, train, write the model, and score it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import torch

from stapes.api import Model
from stapes.checkpoints import Checkpoint, locate, read_checkpoint
from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.errors import ModelError
from stapes.evaluate.scores import Errors, score_model
from stapes.evaluate.training_record import records_of, write_record
from stapes.train.augment import Augmenter, find_noises
from stapes.train.card import Outcome, write_card
from stapes.train.distributed import Team, choose_type, join_team, type_name
from stapes.train.examples import Composer
from stapes.train.model import Learner
from stapes.train.options import Job
from stapes.train.parameters import Parameters
from stapes.train.preparation import Prepared, Reporter, prepare, signature
from stapes.train.replay import Rehearsal
from stapes.train.result import ADAPTER_FOLDER, lasting_name, write_weights
from stapes.train.trainer import Trainer
from stapes.train.workspace import Workspace

_SAVE_EVERY_S = 60
_TRAINING_PER_SAVING = 20  # a large checkpoint is saved less often


def finetune(
    job: Job, read_rows: Callable[[], Sequence[Row]], report: Reporter, watch: Callable[[Trainer], None]
) -> Outcome | None:
    """`watch` is shown the trainer before its first step and after each.

    Under `torchrun` only the first process reads rows, reports and gets the outcome.
    """
    with join_team(job.machine) as team, SampleReader() as reader, ExitStack() as stack:
        workspace = Workspace(job.output)
        team.from_leader(lambda: stack.enter_context(workspace.claimed()))
        team.from_leader(lambda: locate(job.model))  # one download serves a machine's processes
        run = _Run(job, team, workspace, reader, report)
        parameters = Parameters(
            run.base, job.tuning, team.device, choose_type(job.tuning.precision, team.device)
        )
        noise = job.augmentation.noise
        noises = team.from_leader(lambda: [] if noise is None else find_noises(Path(noise).expanduser()))
        prepared = team.from_leader(lambda: run.prepare(read_rows()))
        cache = stack.enter_context(workspace.scratch(f"encoded-{team.rank}")) if job.tuning.caches else None
        torch.set_num_threads(team.threads)
        trainer = Trainer(
            Learner(parameters, prepared.owners, cache),
            prepared.material,
            Composer(run.card, reader, Augmenter(job.augmentation, noises, reader)),
            Rehearsal(run.card, prepared.material.trained, reader, job.tuning.seed),
            job.tuning,
            team,
        )
        try:
            run.train(trainer, parameters, watch)
        except torch.OutOfMemoryError:
            remedy = "try --freeze-encoder, --method lora or a smaller model"
            raise ModelError(f"{team.name} has too little memory to tune {job.model}: {remedy}") from None
        if not team.leads:
            return None
        settings = asdict(job.tuning) | asdict(job.augmentation)
        settings |= {
            "epochs": trainer.schedule.epochs,
            "learning_rate": job.tuning.peak_rate(run.base.dims.n_text_state),
            "precision": type_name(parameters.dtype),
            "noise": "synthetic" if noise is None else "recorded",
            "processes": team.size,
        }
        best, history = trainer.best, trainer.history
        del trainer, parameters  # scoring needs their memory
        outcome = Outcome(run.base_name, settings, prepared, history, run.deliver(best, prepared))
        write_card(outcome, job.output)
        workspace.finish()
        return outcome


class _Run:
    def __init__(
        self, job: Job, team: Team, workspace: Workspace, reader: SampleReader, report: Reporter
    ) -> None:
        self._job, self._team, self._workspace = job, team, workspace
        self._reader, self._report = reader, report
        source = locate(job.model)
        self._records = records_of(source)  # now, as a damaged one would otherwise end the run at its end
        self.base: Checkpoint = read_checkpoint(source)
        self.base_name = lasting_name(job.model, source.path)
        self.card = ModelSpec.of(self.base)

    def prepare(self, rows: Sequence[Row]) -> Prepared:
        job, team = self._job, self._team
        signed = signature(job, self.base, rows, team.size)
        if saved := self._workspace.load_lessons(signed):
            return Prepared.from_plain(saved, rows)
        prepared = prepare(job, rows, self.card, team.load_options, team.size, self._reader, self._report)
        self._workspace.save_lessons(signed, prepared.to_plain())
        return prepared

    def train(self, trainer: Trainer, parameters: Parameters, watch: Callable[[Trainer], None]) -> None:
        team = self._team
        if state := team.from_leader(self._workspace.load_state):
            trainer.restore(state)
        if team.leads:
            count = sum(one.numel() for one in parameters.trained.values())
            doing = f"resuming after {trainer.step} of" if state else "training for"
            self._report.say(
                f"{doing} {trainer.steps} steps: "
                f"{count:,} weights, in {type_name(parameters.dtype)} on {team.name}"
            )
            watch(trainer)
        del state
        due = time.monotonic() + _SAVE_EVERY_S
        for _ in trainer.run():
            if not team.leads:
                continue
            if trainer.step and (trainer.step in trainer.history.checks or time.monotonic() > due):
                began = time.monotonic()
                self._workspace.save_state(trainer.state())
                due = began + max(_SAVE_EVERY_S, _TRAINING_PER_SAVING * (time.monotonic() - began))
            watch(trainer)

    def deliver(self, best: dict[str, torch.Tensor], prepared: Prepared) -> list[Errors]:
        """Write the model, and score it as it loads from there."""
        trained, held_out, _ = prepared.material
        self._report.begin("writing the model")
        with self._workspace.scratch("model") as draft:
            write_weights(self.base, self.base_name, best, draft)
            for folder in filter(Path.is_dir, (draft, draft / ADAPTER_FOLDER)):
                write_record(folder, trained, held_out, self._records)
            self._workspace.publish(draft)
        self._report.begin("scoring the tuned model")
        return score_model(Model(self._job.output, self._team.load_options), held_out, self._report.update)
