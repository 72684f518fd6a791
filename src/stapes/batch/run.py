"""The one loop over jobs: skip what is finished, write each transcript as it comes, and record that."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple, TypeAlias

from stapes.batch.jobs import BatchJob
from stapes.batch.outputs import write_output
from stapes.batch.plan import BatchPlan
from stapes.batch.reporting import BatchReport, BatchReporter
from stapes.batch.resume import PendingJob, ResumeState
from stapes.errors import OutputError, SilentVideoError, StapesError
from stapes.options import Options
from stapes.results import Result
from stapes.util import log
from stapes.util.notices import notify, redirect
from stapes.writers import render


class BatchWork(NamedTuple):
    """What an executor is given."""

    plan: BatchPlan
    pending: list[PendingJob]
    state: ResumeState
    reporter: BatchReporter


Outcomes: TypeAlias = Generator[tuple[BatchJob, Result | StapesError | None], None, None]
Executor: TypeAlias = Callable[[BatchWork], Outcomes]
"""Transcribes the pending jobs, and yields each once, in any order, with its result or its error.

None says that its files have turned out to be there already.
"""


def run_batch(
    plan: BatchPlan, executor: Executor, reporter: BatchReporter, *, keep_state: bool = False
) -> BatchReport:
    """Carry out a plan. `executor` is called only if there is work left, so it may be what loads the model.

    A run in which nothing fails removes its resume state, unless `keep_state` is set.
    """
    state = ResumeState(plan)
    finished, pending = state.read()
    if finished:
        reporter.skipped(finished, state.folder)
    written, done, no_speech = list[str](), list[str](), list[str]()
    skipped = [job.audio for job in (*plan.existing, *finished)]
    failed = {**plan.refused}
    log.info("%d recordings to do, %d finished already, %d refused", len(pending), len(skipped), len(failed))
    # A job that is alone in its run leaves nothing to be resumed once it is written.
    saves_finished = plan.several or plan.refused or keep_state
    if pending:
        reporter.planned([one.job for one in pending])
        with closing(executor(BatchWork(plan, pending, state, reporter))) as outcomes:
            for job, outcome in outcomes:
                if isinstance(outcome, SilentVideoError) and job.audio in plan.in_folders:
                    reporter.note(f"skipping {outcome}")
                    outcome = None
                if outcome is None:
                    skipped.append(job.audio)
                    reporter.passed_over(job)
                    continue
                if isinstance(outcome, StapesError):
                    failed[job.audio] = outcome
                    reporter.failed(job, outcome)
                    continue
                paths, errors = _write_job(plan, job, outcome, reporter, state.fingerprint(job))
                written += paths
                if errors:
                    failed[job.audio] = errors[0]
                else:
                    has_any = paths or not job.files
                    (skipped if not has_any else done if outcome.segments else no_speech).append(job.audio)
                    if plan.request.skip_existing:
                        state.forget(job)
                    elif saves_finished:
                        state.save_finished(job, outcome.text_language)
                reporter.transcribed(job, outcome)
    if not failed and not keep_state:
        state.clear()
    return BatchReport(
        written=(*written,), done=(*done,), no_speech=(*no_speech,), skipped=(*skipped,), failed=failed
    )


def _write_job(
    plan: BatchPlan,
    job: BatchJob,
    result: Result,
    reporter: BatchReporter,
    origin: str | None,
) -> tuple[list[str], list[OutputError]]:
    """Write a job's files under the names that the text's language gives them."""
    if job.gap is None and not plan.request.skip_existing:
        return write_transcripts(plan, job, result, reporter, origin)
    from stapes.batch import existing

    language = result.text_language
    named = job.in_language(language)
    missing = existing.only_missing(named, language) if plan.request.skip_existing else named
    outcome = write_transcripts(plan, missing, result, reporter, origin)
    if result.task == "transcribe":
        existing.note_as_spoken(job, language, Options(**plan.options))
    return outcome


def write_transcripts(
    plan: BatchPlan,
    job: BatchJob,
    result: Result,
    reporter: BatchReporter,
    origin: str | None,
    previous: str | None = None,
    *,
    renderer: Callable[..., str] = render,
) -> tuple[list[str], list[OutputError]]:
    """Write a job's file in each format. Return those that were written, and why the others were not.

    `origin` and `previous` say which files in the way need not be kept, as in `Provenance`.
    """
    written, errors = [], []
    for format, path in job.files.items():
        remarks: list[str] = []
        with redirect(remarks.append):
            content: str | bytes = renderer(result, format, **plan.limits_for(job, format))
        for remark in remarks:
            notify(f"{path}: {remark}")
        try:
            write_output(path, content, origin, previous)
        except OutputError as error:
            errors.append(error)
            text = content if isinstance(content, str) else render(result, "md", **plan.limits_for(job, "md"))
            reporter.not_written(job, path, text, error)
        else:
            written.append(str(path))
            log.info("wrote %s", path)
            reporter.written(job, path)
    return written, errors
