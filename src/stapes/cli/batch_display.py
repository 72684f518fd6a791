"""What a batch run shows on standard error: notes, the progress bar, and the times of `--verbose`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from stapes.batch.naming import path_of
from stapes.batch.plan import BatchJob, BatchPlan
from stapes.batch.reporting import BatchReport
from stapes.cli import console
from stapes.cli.delivery import Delivery
from stapes.cli.progress import Bar
from stapes.options import Options
from stapes.results import Progress, Result
from stapes.util.storage import Location

_NAMED_SKIPS = 3


class BatchDisplay(Delivery):
    def __init__(self, plan: BatchPlan, verbose: bool) -> None:
        super().__init__(plan, verbose)
        self._bar, self._showing = Bar(), ExitStack()
        self._began: float | None = None
        self._from_s = self._audio_s = 0.0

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
            f"finished by an earlier run (remove {state_folder} to start afresh)"
        )

    def started(self, job: BatchJob, number: int, count: int, resumed_at_s: float | None) -> None:
        name = " + ".join(path_of(one).name for one in job.inputs)
        self._begin(f"{number}/{count} {name}" if self._plan.several else name)
        self._from_s = resumed_at_s or self._plan.options.get("start", Options.start)
        if resumed_at_s is not None:
            console.say(f"{job.audio}: continuing from {console.clock(resumed_at_s)}")

    def started_all(self, count: int) -> None:
        self._begin(f"{count} recordings")

    def progress(self, progress: Progress) -> None:
        self._bar.update(progress)

    def transcribed(self, job: BatchJob, result: Result) -> None:
        super().transcribed(job, result)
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

    def show_failures(self, report: BatchReport) -> None:
        """List what failed once more, as in a cluster's run the messages may be hours apart."""
        refused = self._plan.refused
        causes = [*map(str, refused.values()), *sorted(report.failed.keys() - refused.keys())]
        if causes and self._began is not None:
            console.say(f"{len(causes)} of {len(self._plan.jobs) + len(refused)} recordings failed:")
            for cause in causes:
                console.say(f"  {cause}")

    def _begin(self, label: str) -> None:
        if self._began is None:
            self._began = time.perf_counter()
            super().__enter__()
            self._showing.callback(super().__exit__)
            self._showing.enter_context(self._bar)
        self._bar.begin(label)
