"""`stapes finetune`: tune a model on the user's own recordings."""

import time
from contextlib import ExitStack
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

from stapes.cli import console
from stapes.cli.data import add_data_flags, rows_from
from stapes.cli.flags import Parser, as_path, given, nonempty
from stapes.cli.progress import Bar
from stapes.errors import OptionError, missing_extra
from stapes.options import DEFAULT_MODEL, LoadOptions, Options
from stapes.results import Progress
from stapes.train.options import Augmentation, Job, Tuning

if TYPE_CHECKING:
    from stapes.train.card import Outcome
    from stapes.train.trainer import Trainer

_EXAMPLES = """\
stapes finetune --model base --data calls.csv --output tuned
       stapes finetune --model small --data talks/ --language it --output tuned --freeze-encoder
       torchrun --nproc-per-node 4 -m stapes finetune --model large-v3 --data cv/ --output tuned"""
_ALIASES = {"--lr": "--learning-rate", "--output-dir": "--output", "-o": "--output", "-m": "--model"}
_LINE_EVERY_S = 30


def main(argv: list[str]) -> int:
    parser = _parser()
    values, words = parser.parse(argv)
    if words:
        raise OptionError(f"finetune takes only flags, not {words[0]!r}; name the data with --data")
    if values.data is None or values.output is None:
        raise OptionError("finetune needs --data MANIFEST|FOLDER and --output DIR")
    job = Job(
        model=values.model,
        output=values.output,
        tuning=Tuning(**given(Tuning, values)),
        augmentation=Augmentation(**given(Augmentation, values)),
        machine=LoadOptions(device=values.device, threads=values.threads),
        skip_bad_rows=values.skip_bad_rows,
    )
    language = Options(language=values.language).language
    try:
        from stapes.train.run import finetune
    except ImportError as error:
        raise missing_extra("finetune", "train", error) from error

    with ExitStack() as stack:
        display = _Display(stack)
        outcome = finetune(
            job,
            lambda: rows_from(values, splits=("train", "validation", None), language=language),
            display,
            display.watch,
        )
    if outcome:
        _conclude(outcome, job)
    return 0


def _parser() -> Parser:
    parser = Parser(
        _ALIASES,
        prog="stapes finetune",
        usage=_EXAMPLES,
        description="Trains on the rows marked train, or with no mark, and never opens those marked test.\n"
        "If it is stopped, the same command resumes it.",
    )
    add = parser.add_argument
    add(
        "--model",
        type=nonempty,
        default=DEFAULT_MODEL,
        help=f"the one to start from (default: {DEFAULT_MODEL})",
    )
    add_data_flags(parser)
    add("--output", type=as_path, metavar="DIR", help="a new folder for the tuned model")
    add("--language", help="of rows that name none; rows that name another are left out")
    add("--device", default="auto", help="cpu, gpu, cuda:1, rocm or mps (default: a GPU if there is one)")
    add("--threads", type=int, metavar="N", help="threads to compute on (default: all the cores)")
    parser.add_options("training", Tuning)
    parser.add_options("augmentation", Augmentation)
    return parser


class _Display:
    """A bar on a terminal, and lines that also suit a log."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._first_step: int | None = None
        self._shown_step, self._began, self._shown = 0, 0.0, 0.0

    @cached_property
    def _bar(self) -> Bar:
        """Made late: reading the rows has a bar of its own, and only one process reports."""
        return self._stack.enter_context(Bar())

    def begin(self, label: str) -> None:
        self._bar.begin(label)

    def update(self, progress: Progress) -> None:
        self._bar.update(progress)

    def say(self, message: str) -> None:
        console.say(message)

    def watch(self, trainer: "Trainer") -> None:
        step, history, now = trainer.step, trainer.history, time.monotonic()
        if self._first_step is None or step == self._first_step:
            self.begin("training")
            self._first_step = self._shown_step = step
            self._began = self._shown = now
            return
        spent_s = now - self._began
        left_s = spent_s / (step - self._first_step) * (trainer.steps - step)
        self.update(Progress(done_s=spent_s, total_s=spent_s + left_s))
        if step in history.checks or now - self._shown >= _LINE_EVERY_S:
            check = f", validation loss {history.checks[step]:.3f}" if step in history.checks else ""
            loss = fmean(history.losses[self._shown_step :])
            self.say(f"step {step} of {trainer.steps}: loss {loss:.3f}{check}, {console.clock(left_s)} left")
            self._shown_step, self._shown = step, now
        if trainer.stopped_early:
            self.say(f"stopping early: the validation loss has not fallen since step {history.best_step}")


def _conclude(outcome: "Outcome", job: Job) -> None:
    from stapes.evaluate.scores import rates, total

    console.say(f"wrote {job.output}, from step {outcome.history.best_step}")
    print(f"{len(outcome.after)} held-out rows, {total(outcome.after).words} words")
    for label, errors in (("before:", outcome.prepared.before), ("after: ", outcome.after)):
        print("{} word error {:.2f}%, character error {:.2f}%".format(label, *rates(errors)))
    print(outcome.verdict())
    if outcome.is_better:
        language = f" --language {outcome.languages[0]}" if len(outcome.languages) == 1 else ""
        console.say(f"to use it: stapes FILE --model {job.output}{language}")
    else:
        console.say(
            f"keep using {job.model}; more recordings, or corrected texts, help more than settings do"
        )
