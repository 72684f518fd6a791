"""The training loop: the schedule, the updates, validation and early stopping."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from stapes.datasets.rows import Row
from stapes.errors import ModelError
from stapes.model.dims import Dims
from stapes.train.batches import BatchSampler
from stapes.train.distributed import ProcessGroup
from stapes.train.examples import Example, ExampleBuilder
from stapes.train.model import TrainingModel
from stapes.train.options import Tuning
from stapes.train.replay import ReplayGenerator, ReplaySample

_MOST_STEPS_PER_VALIDATION, _LEAST_STEPS_PER_VALIDATION = 500, 10
STEPS_PER_PADDING = 8
_ROWS_PER_REPLAY_SAMPLE = 8


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    """The training loss per token at each step."""
    validation_losses: dict[int, float] = field(default_factory=dict)
    """By the number of steps taken."""

    @property
    def best_step(self) -> int:
        """The step with the lowest validation loss. Step 0 is out, as the user asked for a tuned model."""
        return min(filter(None, self.validation_losses), key=self.validation_losses.__getitem__, default=0)

    @property
    def validations_since_best(self) -> int:
        return sum(step > self.best_step for step in self.validation_losses)


class TrainingSet(NamedTuple):
    trained: Sequence[Row]
    held_out: Sequence[Row]
    replay_samples: Sequence[ReplaySample]


class _Batch(NamedTuple):
    number: int
    supervised: list[Example]
    replayed: list[Example]


class Schedule(NamedTuple):
    per_epoch: int
    epochs: int
    replay_per_step: int
    """The number of replay samples in each step."""

    @classmethod
    def of(cls, rows: int, tuning: Tuning, dims: Dims, processes: int) -> "Schedule":
        size = tuning.batch_size * tuning.accumulate * processes
        per_epoch = -(-rows // size)
        replay_per_step = -(-size // _ROWS_PER_REPLAY_SAMPLE) if tuning.rehearsal else 0
        return cls(per_epoch, tuning.epochs_for(per_epoch, dims.n_text_state), replay_per_step)


class Trainer:
    def __init__(
        self,
        model: TrainingModel,
        training_set: TrainingSet,
        builder: ExampleBuilder,
        replay: ReplayGenerator,
        tuning: Tuning,
        group: ProcessGroup,
    ) -> None:
        self._model, self._training_set, self._tuning, self._group = model, training_set, tuning, group
        self._builder, self._replay = builder, replay
        self.schedule = Schedule.of(
            len(training_set.trained), tuning, model.parameters.dims, group.world_size
        )
        self.steps = self.schedule.per_epoch * self.schedule.epochs
        self._batches = BatchSampler(training_set.trained, builder, tuning, self.schedule.per_epoch)
        self._trained = model.parameters.trained
        self._optimiser = torch.optim.AdamW(
            self._trained.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )
        self._scaler = torch.amp.GradScaler(
            group.device.type, init_scale=1024, enabled=model.parameters.dtype == torch.float16
        )
        self.history = History()
        self.best: dict[str, torch.Tensor] = {}
        """The trained tensors at the lowest validation loss, on the CPU."""

    @property
    def step(self) -> int:
        return len(self.history.losses)

    @property
    def stopped_early(self) -> bool:
        return self.history.validations_since_best >= self._tuning.patience and self.step < self.steps

    def run(self) -> Iterator[None]:
        """Train, yielding after the first validation and after each step. `state` is whole at each yield."""
        if not self.history.validation_losses:
            self._validate()
            yield
        between = min(
            _MOST_STEPS_PER_VALIDATION, max(_LEAST_STEPS_PER_VALIDATION, self.schedule.per_epoch // 2)
        )
        with ThreadPoolExecutor(1, "stapes-batches") as pool:
            coming = pool.submit(self._prepare, self.step)
            while self.step < self.steps and not self.stopped_early:
                batch, coming = coming.result(), pool.submit(self._prepare, self.step + 1)
                self.history.losses.append(self._update(batch))
                if (self.steps - self.step) % between == 0 and self.step >= min(between, self.steps):
                    self._validate()
                elif self.step % STEPS_PER_PADDING == 0:
                    self._model.refresh_padding()
                yield

    def state(self) -> dict[str, Any]:
        """Return what a checkpoint holds. The keys are a stored format."""
        padding = self._model.padding
        return {
            "trained": {name: one.detach() for name, one in self._trained.items()},
            "best": self.best,
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "history": {"losses": self.history.losses, "checks": self.history.validation_losses},
            "padding": list(padding.states) if padding else [],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, one in self._trained.items():
            one.detach().copy_(state["trained"][name])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self.best = state["best"]
        self.history = History(state["history"]["losses"], state["history"]["checks"])
        if padding := self._model.padding:
            states = [one.to(self._group.device) for one in state["padding"]]
            self._model.padding = padding._replace(states=states)

    def _prepare(self, step: int) -> _Batch:
        number, share = self._batches.number(step), self._group.share
        replay_samples, count = self._training_set.replay_samples, self.schedule.replay_per_step
        places = range(number * count, (number + 1) * count)[share]
        replayed = [self._replay.example(replay_samples[place % len(replay_samples)]) for place in places]
        return _Batch(number, self._batches.examples(number, share), replayed)

    def _update(self, batch: _Batch) -> float:
        """Take one step of the optimiser, and return the supervised loss per token."""
        model, group, tuning, scaler = self._model, self._group, self._tuning, self._scaler
        n_targets, n_replayed = group.all_sum(
            sum(one.n_targets for one in batch.supervised), sum(len(one.tokens) for one in batch.replayed)
        )
        # This starts the scaler, which a process that has no window in this step needs too.
        scaler.scale(torch.zeros((), device=group.device))
        total = 0.0
        for index, examples in enumerate(model.micro_batches(batch.supervised)):
            loss = model.loss(examples, f"supervised-{batch.number}-{index}") / n_targets
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        for index, examples in enumerate(model.micro_batches(batch.replayed)):
            loss = model.distillation_loss(examples, f"replay-{batch.number}-{index}") / n_replayed
            scaler.scale(tuning.rehearsal * loss).backward()  # type: ignore[no-untyped-call]
        total = self._finite(*group.all_sum(total))
        trained = list(self._trained.values())
        group.sum_gradients(trained)
        scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(trained, tuning.clip)
        self._optimiser.param_groups[0]["lr"] = self._learning_rate()
        scaler.step(self._optimiser)
        scaler.update()
        self._optimiser.zero_grad()
        return total

    def _learning_rate(self) -> float:
        """Return this step's learning rate: linear warm-up, then linear decay to zero."""
        peak = self._tuning.peak_rate(self._model.parameters.dims.n_text_state)
        rising = math.ceil(self._tuning.warmup * self.steps)
        if self.step < rising:
            return peak * (self.step + 1) / rising
        return peak * (self.steps - self.step) / (self.steps - rising)

    @torch.no_grad()
    def _validate(self) -> None:
        self._model.refresh_padding()
        loss, n_targets = 0.0, 0
        for examples in self._model.micro_batches(
            map(self._builder.plain, self._training_set.held_out[self._group.share])
        ):
            loss += self._model.loss(examples).item()
            n_targets += sum(one.n_targets for one in examples)
        loss, tokens = self._group.all_sum(loss, n_targets)
        self.history.validation_losses[self.step] = self._finite(loss / tokens)
        if self.step and self.history.best_step == self.step and self._group.is_main:
            self.best = {name: one.detach().to("cpu", copy=True) for name, one in self._trained.items()}

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            remedy = "a lower `learning_rate`, or `precision` f32"
            raise ModelError(f"the loss is {loss} at step {self.step + 1}: start again with {remedy}")
        return loss
