"""What a batch run tells its caller: as it goes, and at its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stapes.batch.jobs import BatchJob
from stapes.errors import OutputError, StapesError
from stapes.results import Progress, Result, Segment
from stapes.util.storage import Location


@dataclass(frozen=True, kw_only=True)
class BatchReport:
    """What a run over many recordings did."""

    written: tuple[str, ...]
    """The paths of the transcripts that it wrote."""
    done: tuple[str, ...]
    """The recordings in which it found speech."""
    no_speech: tuple[str, ...]
    """Those in which it found none, and whose transcripts are empty."""
    skipped: tuple[str, ...]
    """The recordings that were finished already, and a folder's videos that have no sound."""
    failed: Mapping[str, StapesError]
    """Each recording or folder that could not be read, or whose transcript could not be written, and why."""


class BatchReporter:
    """The callbacks of a run, all called on the caller's thread. Each does nothing unless overridden."""

    def note(self, message: str, *, is_detail: bool = False) -> None:
        """Take a remark that is no warning. A detail is only for those who ask for more."""

    def skipped(self, jobs: Sequence[BatchJob], state_folder: Location) -> None:
        """Take the jobs that an earlier run finished."""

    def planned(self, jobs: Sequence[BatchJob]) -> None:
        """Take the jobs that are left to do. Each ends in `transcribed`, `failed` or `passed_over`."""

    def passed_over(self, job: BatchJob) -> None:
        """Learn that a job has turned out to need no transcript."""

    def started(self, job: BatchJob, resumed_at_s: float | None) -> None:
        """Take the job that the next calls of `progress` and `segment` are about."""

    def started_all(self) -> None:
        """Learn that the jobs run side by side, so that `progress` is that of all together."""

    def progress(self, progress: Progress) -> None:
        """Take how far the work has come."""

    def segment(self, job: BatchJob, segment: Segment) -> None:
        """Take a segment as soon as it is ready."""

    def written(self, job: BatchJob, path: Location) -> None:
        """Learn that one of a job's files is in its place."""

    def not_written(self, job: BatchJob, path: Location, text: str, error: OutputError) -> None:
        """Take the text that could not be written, which is otherwise lost."""

    def transcribed(self, job: BatchJob, result: Result) -> None:
        """Take a job's whole transcript, after its files were tried."""

    def failed(self, job: BatchJob, error: StapesError) -> None:
        """Learn that a job has no transcript."""
