"""A tuning run from end to end: prepare or resume, train, write the model, and score it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import torch

from stapes.api import Model
from stapes.checkpoints import Checkpoint, locate, read_checkpoint
from stapes.checkpoints.folders import TRAINING_RECORD
from stapes.checkpoints.training_record import records_of
from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.errors import ModelError
from stapes.evaluate.scores import ErrorCounts, score_model
from stapes.evaluate.training_record import make_record, roles_of
from stapes.train.augment import Augmenter, find_noises
from stapes.train.distributed import ProcessGroup, choose_dtype, dtype_name, join_process_group
from stapes.train.examples import ExampleBuilder
from stapes.train.export import ADAPTER_FOLDER, lasting_name, write_weights
from stapes.train.model import TrainingModel
from stapes.train.model_card import TuningOutcome, write_model_card
from stapes.train.options import TuningJob
from stapes.train.parameters import Parameters
from stapes.train.preparation import Prepared, Reporter, prepare, signature
from stapes.train.replay import ReplayGenerator
from stapes.train.trainer import Trainer
from stapes.train.workspace import Workspace
from stapes.util.notices import notify

_SAVE_EVERY_S = 60
_TRAINING_PER_SAVING = 20  # a large checkpoint is saved less often


def finetune(
    job: TuningJob, read_rows: Callable[[], Sequence[Row]], report: Reporter, watch: Callable[[Trainer], None]
) -> TuningOutcome | None:
    """Tune a model and write it. `watch` is given the trainer before its first step and after each.

    Under `torchrun` only the main process reads rows, reports and gets the outcome.
    """
    with join_process_group(job.machine) as group, SampleReader() as reader, ExitStack() as stack:
        workspace = Workspace(job.output)
        group.from_main(lambda: stack.enter_context(workspace.claimed()))
        group.from_main(lambda: locate(job.model))  # one download serves a machine's processes
        run = _TuningRun(job, group, workspace, reader, report)
        parameters = Parameters(
            run.base, job.tuning, group.device, choose_dtype(job.tuning.precision, group.device)
        )
        noise = job.augmentation.noise
        noises = group.from_main(lambda: [] if noise is None else find_noises(Path(noise).expanduser()))
        prepared = group.from_main(lambda: run.prepare(read_rows()))
        cache = stack.enter_context(workspace.scratch(f"encoded-{group.rank}")) if job.tuning.caches else None
        torch.set_num_threads(group.threads)
        trainer = Trainer(
            TrainingModel(parameters, prepared.owners, cache),
            prepared.training_set,
            ExampleBuilder(run.spec, reader, Augmenter(job.augmentation, noises, reader)),
            ReplayGenerator(run.spec, prepared.training_set.trained, reader, job.tuning.seed),
            job.tuning,
            group,
        )
        try:
            run.train(trainer, parameters, watch)
        except torch.OutOfMemoryError:
            remedy = "try `freeze_encoder`, `method` lora or a smaller model"
            raise ModelError(f"{group.name} has too little memory to tune {job.model}: {remedy}") from None
        if not group.is_main:
            return None
        settings = asdict(job.tuning) | asdict(job.augmentation)
        settings |= {
            "epochs": trainer.schedule.epochs,
            "learning_rate": job.tuning.peak_rate(run.base.dims.n_text_state),
            "precision": dtype_name(parameters.dtype),
            "noise": "synthetic" if noise is None else "recorded",
            "processes": group.world_size,
        }
        best, history = trainer.best, trainer.history
        del trainer, parameters  # scoring needs their memory
        outcome = TuningOutcome(run.base_name, settings, prepared, history, run.deliver(best, prepared))
        with workspace.scratch("card") as draft:
            write_model_card(outcome, draft)
            workspace.publish(draft)
        workspace.finish()
        return outcome


class _TuningRun:
    def __init__(
        self,
        job: TuningJob,
        group: ProcessGroup,
        workspace: Workspace,
        reader: SampleReader,
        report: Reporter,
    ) -> None:
        self._job, self._group, self._workspace = job, group, workspace
        self._reader, self._report = reader, report
        source = locate(job.model)
        self._records = records_of(source)  # now, as a damaged one would otherwise end the run at its end
        self.base: Checkpoint = read_checkpoint(source)
        self.base_name = lasting_name(job.model, source.path)
        self.spec = ModelSpec.of(self.base)

    def prepare(self, rows: Sequence[Row]) -> Prepared:
        job, group = self._job, self._group
        signed = signature(job, self.base, rows, group.world_size)
        if saved := self._workspace.load_prepared(signed):
            return Prepared.from_plain(saved, rows)
        prepared = prepare(
            job, rows, self.spec, group.load_options, group.world_size, self._reader, self._report
        )
        held_out = prepared.training_set.held_out
        if seen := roles_of(held_out, self._records).count("trained"):
            notify(
                f"{job.model} was trained on {seen} of the {len(held_out)} held-out rows, which flatter it"
            )
        self._workspace.save_prepared(signed, prepared.to_plain())
        return prepared

    def train(self, trainer: Trainer, parameters: Parameters, watch: Callable[[Trainer], None]) -> None:
        group = self._group
        if state := group.from_main(self._workspace.load_state):
            trainer.restore(state)
        if group.is_main:
            count = sum(one.numel() for one in parameters.trained.values())
            doing = f"resuming after {trainer.step} of" if state else "training for"
            self._report.say(
                f"{doing} {trainer.steps} steps: "
                f"{count:,} weights, in {dtype_name(parameters.dtype)} on {group.name}"
            )
            watch(trainer)
        del state
        due = time.monotonic() + _SAVE_EVERY_S
        for _ in trainer.run():
            if not group.is_main:
                continue
            if trainer.step and (trainer.step in trainer.history.validation_losses or time.monotonic() > due):
                began = time.monotonic()
                self._workspace.save_state(trainer.state())
                due = began + max(_SAVE_EVERY_S, _TRAINING_PER_SAVING * (time.monotonic() - began))
            watch(trainer)

    def deliver(self, best: dict[str, torch.Tensor], prepared: Prepared) -> list[ErrorCounts]:
        """Write the model, and score it as it loads from there."""
        trained, held_out, _ = prepared.training_set
        self._report.begin("writing the model")
        record = make_record(trained, held_out, self._records)
        base = replace(self.base, settings=replace(self.base.settings, preferred_language=record.language))
        with self._workspace.scratch("model") as draft:
            write_weights(base, self.base_name, best, draft)
            for folder in filter(Path.is_dir, (draft, draft / ADAPTER_FOLDER)):
                (folder / TRAINING_RECORD).write_text(record.text(), encoding="utf-8")
            self._workspace.publish(draft)
        self._report.begin("scoring the tuned model")
        return score_model(Model(self._job.output, self._group.load_options), held_out, self._report.update)
