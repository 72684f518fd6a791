"""How far a run over many recordings has come, in files and in seconds of audio."""

import threading
from collections.abc import Sequence

from stapes.batch.inputs import describe_quietly
from stapes.batch.jobs import BatchJob
from stapes.options import Options
from stapes.results import Progress

_MOST_MEASURED = 200  # opening every clip of a large archive would take a share of the run's time


class RunTotals:
    """A recording whose length is not known yet counts as the mean of those that are. Any thread may call."""

    def __init__(self, jobs: Sequence[BatchJob], options: Options) -> None:
        self.count, self.ended = len(jobs), 0
        self._jobs, self._options = jobs, options
        self._lock = threading.Lock()
        self._lengths_s: dict[str, float] = {}
        """What this run has to do of each recording."""
        self._known_s = self._ended_s = self._current_s = 0.0
        self._empty = 0
        """Those that were skipped or unreadable, which say nothing of the others' lengths."""

    def measure(self, stop: threading.Event) -> None:
        """Read the lengths of an even sample of the recordings from their headers."""
        for job in self._jobs[:: -(-self.count // _MOST_MEASURED)]:
            if stop.is_set():
                return
            if (media := describe_quietly(job.inputs[0])) and (length_s := media.duration_s):
                with self._lock:
                    if job.audio not in self._lengths_s:
                        self._set(job, min(length_s, self._options.end or length_s) - self._options.start)

    def advance(self, job: BatchJob, progress: Progress, from_s: float) -> None:
        with self._lock:
            self._current_s = max(0.0, progress.done_s - from_s)
            if progress.total_s is not None:
                self._set(job, progress.total_s - from_s)

    def end(self, job: BatchJob) -> None:
        """Count a job as over, with only as much audio as was done of it."""
        with self._lock:
            self._set(job, self._current_s)
            self._empty += not self._current_s
            self.ended, self._ended_s, self._current_s = self.ended + 1, self._ended_s + self._current_s, 0.0

    @property
    def progress(self) -> Progress:
        with self._lock:
            done_s = self._ended_s + self._current_s
            if not (known := len(self._lengths_s) - self._empty):
                return Progress(done_s=done_s, total_s=None)
            total_s = self._known_s / known * (self.count - self._empty)
            return Progress(done_s=done_s, total_s=max(total_s, done_s))

    def _set(self, job: BatchJob, length_s: float) -> None:
        self._known_s += max(0.0, length_s) - self._lengths_s.get(job.audio, 0.0)
        self._lengths_s[job.audio] = max(0.0, length_s)
