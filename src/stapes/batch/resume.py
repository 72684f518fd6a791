"""Taking up a run that was killed or that failed: finished files are skipped, and a long one is continued."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from stapes.batch.jobs import BatchJob
from stapes.batch.plan import BatchPlan
from stapes.batch.resume_keys import ResumeKeys
from stapes.options import Options
from stapes.results import Segment
from stapes.util.notices import notify

if TYPE_CHECKING:
    from stapes.batch.journal import Journal, SavedSpan

STATE_FOLDER = ".stapes-resume"
ROUNDING_S = 0.001  # of a segment's times
_REQUESTS_AT_ONCE = 16

_Value = TypeVar("_Value")


class PendingJob(NamedTuple):
    job: BatchJob
    saved: "SavedSpan | None" = None
    """The beginning of its transcript, if an earlier run got that far."""


class ResumeState:
    """The journals of one run's jobs. A single short recording writes none, and does not import `journal`."""

    def __init__(self, plan: BatchPlan) -> None:
        self.folder = plan.request.output_folder / STATE_FOLDER
        self._jobs, self._existing = plan.jobs, plan.existing
        self._start_s: float = plan.options.get("start", Options.start)
        self._keys = ResumeKeys(plan)
        self._journals: dict[int, Journal] = {}
        self._warned = False

    def read(self) -> tuple[list[BatchJob], list[PendingJob]]:
        """Return the jobs that earlier runs finished, and the rest. Raises if a later version saved them."""
        if not self._exists():
            return [], [*map(PendingJob, self._jobs)]
        if isinstance(self.folder, Path) and not self.folder.is_symlink():
            with suppress(OSError):
                self.folder.chmod(0o700)  # 0.1.0 left it open to all
        pending = self._for_each_job(self._unless_finished)
        finished = [job for job, rest in zip(self._jobs, pending, strict=True) if rest is None]
        return finished, [rest for rest in pending if rest is not None]

    def fingerprint(self, job: BatchJob) -> str | None:
        """Return that of a job's recordings, if they are files. The first answer stands for the whole run."""
        return self._keys.fingerprint(job)

    def save_span(
        self,
        job: BatchJob,
        from_s: float,
        to_s: float,
        language: str | None,
        segments: list[Segment],
        warnings: list[str],
        language_probability: float | None,
    ) -> None:
        if self.fingerprint(job):
            from stapes.batch.journal import SavedSpan

            with self._warn_on_error():
                self._journal(job).add_span(
                    SavedSpan(from_s, to_s, language, segments, warnings, language_probability)
                )

    def save_finished(self, job: BatchJob, language: str | None) -> None:
        if any(map(job.is_corrected_in_place, job.files.values())):
            # The next run meets the new file, and must not add a time offset to it once more.
            self._keys.forget_fingerprint(job)
            self._journals.pop(id(job), None)
        if self.fingerprint(job):
            with self._warn_on_error():
                self._journal(job).add_finish(language)

    def forget(self, job: BatchJob) -> None:
        """Remove a job's state, as its files are enough to show that it is finished."""
        if self._exists():
            with self._warn_on_error():
                self._remove(job)
            self._remove_folder_if_empty()

    def clear(self) -> None:
        """Remove this run's state, and the folder unless another run still has some in it."""
        if self._exists():
            with self._warn_on_error():
                self._for_each_job(self._remove)
                for job in self._existing:
                    self._journal(job).remove()
            self._remove_folder_if_empty()

    def _remove_folder_if_empty(self) -> None:
        if isinstance(self.folder, Path):
            with suppress(OSError):
                self.folder.rmdir()

    def _exists(self) -> bool:
        with self._warn_on_error():
            return bool(self._keys or self._existing) and self.folder.is_dir()
        return False

    def _for_each_job(self, work: Callable[[BatchJob], _Value]) -> list[_Value]:
        if isinstance(self.folder, Path):
            return list(map(work, self._jobs))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as requests:
            return list(requests.map(work, self._jobs))

    def _remove(self, job: BatchJob) -> None:
        if self.fingerprint(job):
            self._journal(job).remove()

    def _unless_finished(self, job: BatchJob) -> PendingJob | None:
        with self._warn_on_error():
            journal = self._journal(job)
            return None if journal.is_finished() else PendingJob(job, journal.longest_span(self._start_s))
        return PendingJob(job)

    def _journal(self, job: BatchJob) -> "Journal":
        from stapes.batch.journal import Journal

        if id(job) not in self._journals:
            self._journals[id(job)] = Journal(self.folder, job, self._keys)
        return self._journals[id(job)]

    @contextmanager
    def _warn_on_error(self) -> Iterator[None]:
        """Turn trouble with the state into one warning, as it is no reason to lose a transcript."""
        try:
            yield
        except OSError as error:
            if not self._warned:
                notify(f"{self.folder}: {error.strerror}; this run cannot be resumed")
            self._warned = True


class SpanCutter:
    """Cuts a recording's segments, as they come, into spans at whose ends a later run can continue.

    Progress is reported at the ends of windows, which lie in pauses: the best places for that.
    """

    def __init__(self, from_s: float) -> None:
        self._from_s = from_s
        self._window_ends: deque[float] = deque()
        self._segments: list[Segment] = []

    def add_window_end(self, end_s: float) -> None:
        self._window_ends.append(end_s)

    def add_segment(self, segment: Segment) -> tuple[float, float, list[Segment]] | None:
        """Return the start, the end and the segments of the span that this segment closes, if any."""
        # Only a segment from beyond a window's end shows that all those before it have come.
        to_s, span = self._from_s, None
        while self._window_ends and self._window_ends[0] <= segment.start + ROUNDING_S:
            to_s = self._window_ends.popleft()
        earlier = self._segments
        if earlier and self._from_s < to_s < segment.end and earlier[-1].end <= to_s + ROUNDING_S:
            span = (self._from_s, to_s, earlier)
            self._from_s, self._segments = to_s, []
        self._segments.append(segment)
        return span
