"""What a batch run shows on standard error: notes, the bar, the summary and the times of `--verbose`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from stapes.batch.jobs import BatchJob
from stapes.batch.naming import path_of
from stapes.batch.plan import BatchPlan
from stapes.batch.reporting import BatchReport
from stapes.cli import console
from stapes.cli.delivery import Delivery
from stapes.cli.progress import Bar
from stapes.errors import StapesError
from stapes.options import Options
from stapes.results import Progress, Result
from stapes.util.storage import Location, shortened

if TYPE_CHECKING:
    from stapes.batch.totals import RunTotals

_NAMED_SKIPS = 3
_LISTED = 20  # in the summary, of each kind


class BatchDisplay(Delivery):
    def __init__(self, plan: BatchPlan, verbose: bool) -> None:
        super().__init__(plan, verbose)
        self._bar, self._showing = Bar(), ExitStack()
        self._began: float | None = None
        self._from_s = self._audio_s = 0.0
        self._totals: RunTotals | None = None
        self._job: BatchJob | None = None
        """The one that is being done, unless all run side by side."""

    def __enter__(self) -> Self:
        return self  # the bar and the plan's stream wait for the work, so that the model loads first

    def __exit__(self, *_: object) -> None:
        self._showing.close()

    def note(self, message: str, *, is_detail: bool = False) -> None:
        if self._verbose or not is_detail:
            console.say(console.with_flags(message))

    def skipped(self, jobs: Sequence[BatchJob], state_folder: Location) -> None:
        more = f" and {len(jobs) - _NAMED_SKIPS} more" if len(jobs) > _NAMED_SKIPS else ""
        console.say(
            f"skipping {', '.join(job.audio for job in jobs[:_NAMED_SKIPS])}{more}: "
            f"finished by an earlier run (remove {shortened(state_folder)} to start afresh)"
        )

    def planned(self, jobs: Sequence[BatchJob]) -> None:
        if self._plan.several:
            from stapes.batch.totals import RunTotals

            self._totals = RunTotals(jobs, Options(**self._plan.options))

    def started(self, job: BatchJob, resumed_at_s: float | None) -> None:
        self._job = job
        self._from_s = resumed_at_s or self._plan.options.get("start", Options.start)
        self._begin()
        self.progress(Progress(done_s=0.0, total_s=None))
        if resumed_at_s is not None:
            console.say(f"{job.audio}: continuing from {console.clock(resumed_at_s)}")

    def started_all(self) -> None:
        self._begin()

    def progress(self, progress: Progress) -> None:
        totals, job = self._totals, self._job
        label = [] if job is None else [" + ".join(path_of(one).name for one in job.inputs)]
        if progress.diarized_s is not None:
            label.append(f"speakers to {console.clock(progress.diarized_s)}")
        if totals is not None:
            label.insert(0, f"{totals.ended}/{totals.count} files")
            if job is not None:
                totals.advance(job, progress, self._from_s)
                progress = totals.progress
        self._bar.update(progress, ", ".join(label))

    def passed_over(self, job: BatchJob) -> None:
        self._end(job)

    def failed(self, job: BatchJob, error: StapesError) -> None:
        super().failed(job, error)
        self._end(job)

    def transcribed(self, job: BatchJob, result: Result) -> None:
        super().transcribed(job, result)
        self._end(job)
        self._audio_s += result.duration - self._from_s
        probability = result.language_probability
        detected = "" if probability is None else f" (detected, probability {probability:.2f})"
        summary = f"{result.duration:.1f} s, language {result.language or 'unknown'}{detected}"
        if self._verbose:
            console.say(f"{job.audio}: {summary}")

    def show_times(self, stage_seconds: Mapping[str, float]) -> None:
        console.say("stages: " + ", ".join(f"{name} {s:.3f} s" for name, s in stage_seconds.items()))
        if self._began is not None and (audio_s := self._audio_s) > 0:
            elapsed_s = time.perf_counter() - self._began
            console.say(
                f"{audio_s:.1f} s of audio in {elapsed_s:.2f} s: "
                f"real-time factor {elapsed_s / audio_s:.3g} ({audio_s / elapsed_s:.1f} times real time)"
            )

    def show_summary(self, report: BatchReport) -> None:
        """Count the outcomes, and name those that need a look, as their messages may be hours apart."""
        plan = self._plan
        if not (plan.in_folders or plan.existing or (plan.several and plan.stream is None)):
            return
        line = (
            f"{len(report.done)} done, {len(report.skipped)} skipped, {len(report.failed)} failed, "
            f"{len(report.no_speech)} with no speech"
        )
        if self._began is not None and self._audio_s > 0:
            elapsed_s = time.perf_counter() - self._began
            taken = f"{elapsed_s:.1f} s" if elapsed_s < 60 else console.clock(elapsed_s)
            line += f"; {console.clock(self._audio_s)} of audio in {taken}"
        console.say(line)
        for kind, names in (("failed", [*report.failed]), ("no speech", report.no_speech)):
            for name in names[:_LISTED]:
                console.say(f"  {kind}: {name}")
            if len(names) > _LISTED:
                console.say(f"  {kind}: and {len(names) - _LISTED} more")

    def _end(self, job: BatchJob) -> None:
        if self._totals is not None:
            self._totals.end(job)

    def _begin(self) -> None:
        if self._began is None:
            self._began = time.perf_counter()
            super().__enter__()
            self._showing.callback(super().__exit__)
            self._showing.enter_context(self._bar)
            if self._totals is not None and self._job is not None:
                self._bar.alongside(self._totals.measure)
