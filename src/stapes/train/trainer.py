"""The steps of a run: its schedule, its updates, and the checks that keep the best of it."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from stapes.datasets.rows import Row
from stapes.errors import ModelError
from stapes.model.dims import Dims
from stapes.train.batches import Batches
from stapes.train.distributed import Team
from stapes.train.examples import Composer, Example
from stapes.train.model import Learner
from stapes.train.options import Tuning
from stapes.train.replay import Recital, Rehearsal

_MOST_STEPS_PER_CHECK, _LEAST_STEPS_PER_CHECK = 500, 10
STEPS_PER_PADDING = 8
_ROWS_PER_RECITAL = 8


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    """Of each step, for a token."""
    checks: dict[int, float] = field(default_factory=dict)
    """The validation loss after so many steps."""

    @property
    def best_step(self) -> int:
        """Of the checks after the start: the user asked for a tuned model, and is told if it is no better."""
        return min((step for step in self.checks if step), key=self.checks.__getitem__, default=0)

    @property
    def checks_since_best(self) -> int:
        return sum(step > self.best_step for step in self.checks)


class Material(NamedTuple):
    trained: Sequence[Row]
    held_out: Sequence[Row]
    recitals: Sequence[Recital]


class _Batch(NamedTuple):
    number: int
    taught: list[Example]
    rehearsed: list[Example]


class Schedule(NamedTuple):
    per_epoch: int
    epochs: int
    recitals: int
    """In each step."""

    @classmethod
    def of(cls, rows: int, tuning: Tuning, dims: Dims, processes: int) -> "Schedule":
        size = tuning.batch_size * tuning.accumulate * processes
        per_epoch, recitals = -(-rows // size), -(-size // _ROWS_PER_RECITAL) if tuning.rehearsal else 0
        return cls(per_epoch, tuning.epochs_for(per_epoch, dims.n_text_state), recitals)


class Trainer:
    def __init__(
        self,
        learner: Learner,
        material: Material,
        composer: Composer,
        rehearsal: Rehearsal,
        tuning: Tuning,
        team: Team,
    ) -> None:
        self._learner, self._material, self._tuning, self._team = learner, material, tuning, team
        self._composer, self._rehearsal = composer, rehearsal
        self.schedule = Schedule.of(len(material.trained), tuning, learner.parameters.dims, team.size)
        self.steps = self.schedule.per_epoch * self.schedule.epochs
        self._batches = Batches(material.trained, composer, tuning, self.schedule.per_epoch)
        self._trained = learner.parameters.trained
        self._optimiser = torch.optim.AdamW(
            self._trained.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )
        self._scaler = torch.amp.GradScaler(
            team.device.type, init_scale=1024, enabled=learner.parameters.dtype == torch.float16
        )
        self.history = History()
        self.best: dict[str, torch.Tensor] = {}
        """The trained tensors at the best check, on the CPU."""

    @property
    def step(self) -> int:
        return len(self.history.losses)

    @property
    def stopped_early(self) -> bool:
        return self.history.checks_since_best >= self._tuning.patience and self.step < self.steps

    def run(self) -> Iterator[None]:
        """Yields after each step, and after the check of the untuned model. `state` is then whole."""
        if not self.history.checks:
            self._check()
            yield
        between = min(_MOST_STEPS_PER_CHECK, max(_LEAST_STEPS_PER_CHECK, self.schedule.per_epoch // 2))
        with ThreadPoolExecutor(1, "stapes-batches") as pool:
            coming = pool.submit(self._prepare, self.step)
            while self.step < self.steps and not self.stopped_early:
                batch, coming = coming.result(), pool.submit(self._prepare, self.step + 1)
                self.history.losses.append(self._update(batch))
                if (self.steps - self.step) % between == 0 and self.step >= min(between, self.steps):
                    self._check()
                elif self.step % STEPS_PER_PADDING == 0:
                    self._learner.refresh_padding()
                yield

    def state(self) -> dict[str, Any]:
        padding = self._learner.padding
        return {
            "trained": {name: one.detach() for name, one in self._trained.items()},
            "best": self.best,
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "history": vars(self.history),
            "padding": list(padding.states) if padding else [],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, one in self._trained.items():
            one.detach().copy_(state["trained"][name])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self.best, self.history = state["best"], History(**state["history"])
        if padding := self._learner.padding:
            states = [one.to(self._team.device) for one in state["padding"]]
            self._learner.padding = padding._replace(states=states)

    def _prepare(self, step: int) -> _Batch:
        number, share, recitals = self._batches.number(step), self._team.share, self._material.recitals
        count = self.schedule.recitals
        places = range(number * count, (number + 1) * count)[share]
        rehearsed = [self._rehearsal.example(recitals[place % len(recitals)]) for place in places]
        return _Batch(number, self._batches.examples(number, share), rehearsed)

    def _update(self, batch: _Batch) -> float:
        learner, team, tuning, scaler = self._learner, self._team, self._tuning, self._scaler
        taught, rehearsed = team.total(
            sum(one.taught for one in batch.taught), sum(len(one.tokens) for one in batch.rehearsed)
        )
        scaler.scale(
            torch.zeros((), device=team.device)
        )  # it starts up here, also in a process with no window
        total = 0.0
        for index, examples in enumerate(learner.passes(batch.taught)):
            loss = learner.loss(examples, f"taught-{batch.number}-{index}") / taught
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        for index, examples in enumerate(learner.passes(batch.rehearsed)):
            drift = learner.drift(examples, f"rehearsed-{batch.number}-{index}") / rehearsed
            scaler.scale(tuning.rehearsal * drift).backward()  # type: ignore[no-untyped-call]
        total = self._finite(*team.total(total))
        trained = list(self._trained.values())
        team.sum_gradients(trained)
        scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(trained, tuning.clip)
        self._optimiser.param_groups[0]["lr"] = self._rate()
        scaler.step(self._optimiser)
        scaler.update()
        self._optimiser.zero_grad()
        return total

    def _rate(self) -> float:
        """Up in a line, and then down to nothing."""
        peak = self._tuning.peak_rate(self._learner.parameters.dims.n_text_state)
        rising = math.ceil(self._tuning.warmup * self.steps)
        if self.step < rising:
            return peak * (self.step + 1) / rising
        return peak * (self.steps - self.step) / (self.steps - rising)

    @torch.no_grad()
    def _check(self) -> None:
        self._learner.refresh_padding()
        loss, taught = 0.0, 0
        for examples in self._learner.passes(
            map(self._composer.plain, self._material.held_out[self._team.share])
        ):
            loss += self._learner.loss(examples).item()
            taught += sum(one.taught for one in examples)
        loss, tokens = self._team.total(loss, taught)
        self.history.checks[self.step] = self._finite(loss / tokens)
        if self.step and self.history.best_step == self.step and self._team.leads:
            self.best = {name: one.detach().to("cpu", copy=True) for name, one in self._trained.items()}

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            remedy = "a lower --learning-rate, or --precision f32"
            raise ModelError(f"the loss is {loss} at step {self.step + 1}: start again with {remedy}")
        return loss
