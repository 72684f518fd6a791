"""Taking up a run that was killed or that failed: finished files are skipped, and a long one is continued."""

import dataclasses
import json
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch.naming import STDIN
from stapes.batch.outputs import model_files
from stapes.batch.plan import Job, Plan
from stapes.cli import console
from stapes.cli.request import Request
from stapes.options import LoadOptions, Options
from stapes.results import Progress, Result, Segment
from stapes.util.storage import Url
from stapes.writers import CueLimits

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from stapes import Stream
    from stapes.batch.journal import Journal, Part

STATE_FOLDER = ".stapes-resume"
_ROUNDING_S = 0.001  # of a segment's times
_NAMED_SKIPS = 3
_REQUESTS_AT_ONCE = 16


class Resumption:
    """The state of one run. A single short recording writes none, and does not import the journal."""

    def __init__(self, request: Request, plan: Plan) -> None:
        self._plan = plan
        self._options = Options(**plan.options)
        self._folder = _state_folder(request)
        self._kept = request.ray is not None
        self._keys = _keys(request, plan, self._options)
        self._earlier: dict[str, Part] = {}
        self._marks: deque[float] = deque()
        self._usable = True

    def unfinished_jobs(self) -> list[Job]:
        """Reads what earlier runs left, and says what is skipped. Raises if a later version left it."""
        if not self._has_state():
            return self._plan.jobs
        jobs, skipped = [], []
        for job, finished in zip(self._plan.jobs, self._for_each_job(self._was_finished), strict=True):
            if finished:
                skipped.append(job.audio)
            else:
                jobs.append(job)
        if skipped:
            more = f" and {len(skipped) - _NAMED_SKIPS} more" if len(skipped) > _NAMED_SKIPS else ""
            console.say(
                f"skipping {', '.join(skipped[:_NAMED_SKIPS])}{more}: finished by an earlier run "
                f"(remove {self._folder} to start afresh)"
            )
        return jobs

    def options(self, job: Job) -> dict[str, Any]:
        """The options that transcribe what is left of a job."""
        earlier = self._earlier.get(job.audio)
        if earlier is None:
            return self._plan.options
        # The speakers of a dialogue need not share a language.
        detected = self._options.language is None and not self._options.dialogue
        language = {"language": earlier.language} if detected else {}
        return self._plan.options | {"start": earlier.to_s} | language

    def note(self, progress: Progress) -> None:
        """Progress is reported at the ends of windows, which lie in pauses: the best places to continue."""
        if self._keys:
            self._marks.append(progress.done_s)

    def follow(self, job: Job, stream: "Stream") -> Result:
        """Run a stream to its end, recording it as it goes. The result includes the earlier runs' part."""
        earlier = self._earlier.get(job.audio)
        if earlier is not None:
            console.say(f"{job.audio}: continuing from {console.clock(earlier.to_s)}")
        recorded_s = self._options.start if earlier is None else earlier.to_s
        unrecorded: list[Segment] = []
        self._marks.clear()
        for segment in stream:
            # Only a segment from beyond a mark shows that all those before the mark have come.
            mark_s = recorded_s
            while self._marks and self._marks[0] <= segment.start + _ROUNDING_S:
                mark_s = self._marks.popleft()
            if (
                unrecorded
                and recorded_s < mark_s < segment.end
                and unrecorded[-1].end <= mark_s + _ROUNDING_S
            ):
                self._record(job, recorded_s, mark_s, stream.language, unrecorded)
                recorded_s, unrecorded = mark_s, []
            unrecorded.append(segment)
        result = stream.result()
        if earlier is None:
            return result
        segments = (dataclasses.replace(s, id=n) for n, s in enumerate([*earlier.segments, *result.segments]))
        return dataclasses.replace(result, segments=tuple(segments))

    def finish(self, job: Job) -> None:
        """Note that a job's files are written. Alone in its run, it leaves nothing to be resumed."""
        if job.audio in self._keys and (self._plan.several or self._plan.refused or self._kept):
            with self._warning():
                self._journal(job).add_finish()

    def clear(self) -> None:
        """Remove this run's state, and the folder unless another run still has some in it.

        A cluster's run keeps it: that is an archive, which grows and is too costly to do twice.
        """
        if not self._kept and self._has_state():
            with self._warning():
                self._for_each_job(self._forget)
            if isinstance(self._folder, Path):
                with suppress(OSError):
                    self._folder.rmdir()

    def _has_state(self) -> bool:
        with self._warning():
            return bool(self._keys) and self._folder.is_dir()
        return False

    def _for_each_job(self, work: Callable[[Job], object]) -> list[object]:
        if isinstance(self._folder, Path):
            return list(map(work, self._plan.jobs))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as requests:
            return list(requests.map(work, self._plan.jobs))

    def _forget(self, job: Job) -> None:
        if job.audio in self._keys:
            self._journal(job).remove()

    def _was_finished(self, job: Job) -> bool:
        if job.audio in self._keys:
            with self._warning():
                journal = self._journal(job)
                if journal.is_finished():
                    return True
                if part := journal.longest_part(self._options.start):
                    self._earlier[job.audio] = part
        return False

    def _record(
        self, job: Job, from_s: float, to_s: float, language: str | None, done: list[Segment]
    ) -> None:
        if job.audio in self._keys:
            from stapes.batch.journal import Part

            with self._warning():
                self._journal(job).add_part(Part(from_s, to_s, language, done))

    def _journal(self, job: Job) -> "Journal":
        from stapes.batch.journal import Journal

        return Journal(self._folder, job.files.values(), self._keys[job.audio])

    @contextmanager
    def _warning(self) -> Iterator[None]:
        """Trouble with the state is no reason to lose a transcript."""
        try:
            yield
        except OSError as error:
            if self._usable:
                console.warning(f"{self._folder}: {error.strerror}; this run cannot be resumed")
            self._usable = False


def _state_folder(request: Request) -> Path | Url:
    if isinstance(url := request.output_dir or request.output, Url):
        return (url if request.output_dir else url.parent) / STATE_FOLDER
    home = request.output_dir or Path(os.path.realpath(request.output or "")).parent
    return Path(os.path.realpath(home), STATE_FOLDER)


def _keys(request: Request, plan: Plan, options: Options) -> dict[str, str]:
    """For each recording that can be resumed, all that its transcripts depend on. A pipe cannot be.

    Later versions must make the same keys, so neither the version nor an option left alone is in them.
    """
    stamps = {
        job.audio: [*map(_stamp, job.inputs)] for job in plan.jobs if job.files and STDIN not in job.inputs
    }
    if not stamps:
        return {}
    parts = filter(None, [request.model, request.load_options.get("adapter")])
    model = [sorted(filter(None, map(_stamp, model_files(part)))) or str(part) for part in parts]
    running = dataclasses.replace(LoadOptions(**request.load_options), threads=None)  # no effect on the text
    chosen = _chosen(running) | _chosen(options) | _chosen(CueLimits(**request.limits))
    settings = json.dumps([model, chosen], sort_keys=True)
    return {name: json.dumps(stamp) + settings for name, stamp in stamps.items() if all(stamp)}


def _chosen(options: "DataclassInstance") -> dict[str, object]:
    """The fields that differ from their defaults. JSON makes a list and a tuple the same."""
    fields = ((one.name, getattr(options, one.name), one.default) for one in dataclasses.fields(options))
    return {name: value for name, value, default in fields if json.dumps(value) != json.dumps(default)}


def _stamp(path: str | Path) -> tuple[str, int | None, int | str] | None:
    """Changes when a file does. None for anything but a regular file."""
    try:
        if isinstance(path, Url):
            return (path, *stamp) if (stamp := path.stamp()).version else None
        status = Path(path).stat()
    except OSError:
        return None
    regular = stat.S_ISREG(status.st_mode)
    return (os.path.realpath(path), status.st_size, status.st_mtime_ns) if regular else None
