"""`stapes finetune`: tune a model on the user's own recordings."""

import time
from contextlib import ExitStack
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

from stapes.cli import console
from stapes.cli.data import add_data_flags, rows_from
from stapes.cli.flags import Parser, given
from stapes.cli.model_flags import default_model, use_store
from stapes.cli.progress import Bar
from stapes.cli.values import as_path
from stapes.devices.families import expected_abilities
from stapes.errors import OptionError, missing_extra
from stapes.model.refusals import check_tunable
from stapes.options import LoadOptions, Options
from stapes.results import Progress
from stapes.train.options import Augmentation, Tuning, TuningJob

if TYPE_CHECKING:
    from stapes.train.model_card import TuningOutcome
    from stapes.train.trainer import Trainer

_EXAMPLES = {
    "stapes finetune --model base --data calls.csv --output tuned": "from a manifest",
    "stapes finetune --data talks --language it --output tuned": "from subtitled recordings",
    "stapes finetune --data calls.csv --output tuned --freeze-encoder": "quicker: words, not sound",
    "torchrun --nproc-per-node 4 -m stapes finetune --model large-v3 --data cv --output tuned": "",
}
_ALIASES = {"--lr": "--learning-rate", "--output-dir": "--output"}
_LINE_EVERY_S = 30


def main(argv: list[str]) -> int:
    values = make_parser().parse_flags(argv, "name the recordings with --data")
    if values.data is None or values.output is None:
        raise OptionError("finetune needs --data MANIFEST|DIR and --output DIR")
    use_store(values)
    job = TuningJob(
        model=values.model or default_model(values),
        output=values.output,
        tuning=Tuning(**given(Tuning, values)),
        augmentation=Augmentation(**given(Augmentation, values)),
        machine=LoadOptions(device=values.device, threads=values.threads),
        skip_bad_rows=values.skip_bad_rows,
    )
    check_tunable(job.model, expected_abilities(job.model))
    language = Options(language=values.language).language
    try:
        from stapes.train.run import finetune
    except ImportError as error:
        raise missing_extra("stapes finetune", "train", error) from error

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


def make_parser() -> Parser:
    parser = Parser(
        "finetune",
        _EXAMPLES,
        "Trains on the rows marked train, or with no mark, and never opens those marked test.\n"
        "If it is stopped, the same command resumes it.",
        required="--data MANIFEST|DIR --output DIR",
        aliases=_ALIASES,
    )
    add = parser.add_argument
    parser.add_model("the one to start from")
    add_data_flags(parser)
    add("-o", "--output", type=as_path, metavar="DIR", help="a new folder for the tuned model")
    add("--language", metavar="LANGUAGE", help="of rows that name none; rows that name another are left out")
    add(
        "--device",
        default="auto",
        metavar="cpu|gpu|cuda|rocm|mps",
        help="perhaps with a number, as in cuda:1 (default: a GPU if there is one)",
    )
    add("--threads", type=int, metavar="N", help="threads to compute on (default: all the cores)")
    parser.add_options("training", Tuning)
    parser.add_options("augmentation", Augmentation)
    parser.add_store_options()
    return parser


class _Display:
    """Shows a run's progress as a bar on a terminal, and as lines that also suit a log."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._first_step: int | None = None
        self._shown_step, self._began, self._shown = 0, 0.0, 0.0

    @cached_property
    def _bar(self) -> Bar:
        """The bar, made late: reading the rows has a bar of its own, and only one process reports."""
        return self._stack.enter_context(Bar())

    def begin(self, label: str) -> None:
        self._bar.begin(label)

    def update(self, progress: Progress) -> None:
        self._bar.update(progress)

    def say(self, message: str) -> None:
        console.say(console.with_flags(message))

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
        validation_loss = history.validation_losses.get(step)
        if validation_loss is not None or now - self._shown >= _LINE_EVERY_S:
            check = "" if validation_loss is None else f", validation loss {validation_loss:.3f}"
            loss = fmean(history.losses[self._shown_step :])
            self.say(f"step {step} of {trainer.steps}: loss {loss:.3f}{check}, {console.clock(left_s)} left")
            self._shown_step, self._shown = step, now
        if trainer.stopped_early:
            self.say(f"stopping early: the validation loss has not fallen since step {history.best_step}")


def _conclude(outcome: "TuningOutcome", job: TuningJob) -> None:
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
