"""Printing transcripts: those that go to no file, and those whose file could not be written."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, Self

from stapes.batch.jobs import BatchJob
from stapes.batch.naming import STDIN, stem
from stapes.batch.outputs import STDOUT
from stapes.batch.plan import BatchPlan
from stapes.batch.reporting import BatchReporter
from stapes.batch.run import write_transcripts
from stapes.cli import console
from stapes.errors import OutputError, StapesError
from stapes.results import Result, Segment
from stapes.util.storage import Location
from stapes.writers import FormatOptions, Writer, new_writer, render, with_offset
from stapes.writers.destination import open_stream
from stapes.writers.formats import JsonWriter


class Delivery(BatchReporter):
    """Prints the transcripts of one run, and where they went. `went_astray` is set if a place failed."""

    def __init__(self, plan: BatchPlan, verbose: bool) -> None:
        self.went_astray = False
        self._plan = plan
        self._verbose = verbose
        self._headings = 0
        self._writer: Writer | None = None
        self._opened: BinaryIO | None = None
        # When one of these fails the next takes over, since the text may have taken hours to make.
        self._outlets = [
            (name, stream.buffer)
            for name, stream in (("standard output", sys.stdout), ("standard error", sys.stderr))
            if stream is not None
        ]

    def __enter__(self) -> Self:
        if self._plan.stream is not None and self._plan.stream != STDOUT:
            self._opened = open_stream(self._plan.stream)
            self._outlets.insert(0, (str(self._plan.stream), self._opened))
        return self

    def __exit__(self, *_: object) -> None:
        if self._opened is not None:
            with suppress(OSError):  # every write was flushed, so this could only repeat an error
                self._opened.close()

    def deliver(
        self,
        job: BatchJob,
        result: Result,
        *,
        origin: str | None = None,
        previous: str | None = None,
        renderer: Callable[..., str] = render,
    ) -> None:
        """Write or print a transcript that was made outside a batch run, as `write_transcripts` does."""
        write_transcripts(self._plan, job, result, self, origin, previous, renderer=renderer)
        if not job.files:
            (format,) = self._plan.formats
            self._print(renderer(result, format, **self._plan.limits_for(job, format)))

    def segment(self, job: BatchJob, segment: Segment) -> None:
        if not job.files:
            self._print(self._writer_for(job).add(segment))

    def transcribed(self, job: BatchJob, result: Result) -> None:
        if not job.files:
            self._print(self._writer_for(job).end(result))
        self._writer = None

    def failed(self, job: BatchJob, error: StapesError) -> None:
        console.error(str(error))
        self._writer = None

    def written(self, job: BatchJob, path: Location) -> None:
        renamed = self._plan.several and path.stem != stem(job.audio)
        if self._verbose or renamed:
            console.say(f"{job.audio} -> {path}")

    def not_written(self, job: BatchJob, path: Location, text: str, error: OutputError) -> None:
        self._report(str(error))
        if self._plan.several or len(job.files) > 1:
            self._print_heading(console.printable(str(path)))
        self._print(text)

    def _writer_for(self, job: BatchJob) -> Writer:
        """Return the job's writer. It begins on first use, once the recording has proved readable."""
        if self._writer is None:
            (format,) = self._plan.formats
            if self._plan.several and format == "json":
                offset_ms = FormatOptions(**self._plan.limits).offset_ms
                self._writer = with_offset(JsonWriter(file=console.printable(job.audio)), offset_ms)
            else:
                self._writer = new_writer(format, **self._plan.limits_for(job, format))
                if self._plan.several:
                    self._print_heading(
                        console.printable("standard input" if job.audio == STDIN else job.audio)
                    )
            self._print(self._writer.begin())
        return self._writer

    def _print_heading(self, name: str) -> None:
        self._print(("\n" if self._headings else "") + f"==> {name} <==\n")
        self._headings += 1

    def _print(self, text: str) -> None:
        while text and self._outlets:
            name, outlet = self._outlets[0]
            try:
                with console.clear_line():
                    outlet.write(text.encode())
                    outlet.flush()
                return
            except BrokenPipeError:
                raise
            except OSError as error:
                del self._outlets[0]
                self._report(f"{name}: cannot write: {error.strerror}")

    def _report(self, problem: str) -> None:
        self.went_astray = True
        if not self._outlets:
            raise OutputError(problem)
        console.error(f"{problem}; the transcript follows on {self._outlets[0][0]}")
