"""Getting each transcript to its place, or to some place when that one fails."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

from stapes.batch.naming import STDIN, stem
from stapes.batch.outputs import STDOUT
from stapes.batch.plan import Job, Plan
from stapes.cli import console
from stapes.errors import OutputError
from stapes.results import Result
from stapes.util.storage import Url
from stapes.writers import new_writer, render
from stapes.writers.destination import open_stream, put
from stapes.writers.formats import JsonWriter

if TYPE_CHECKING:
    from stapes import Stream


class Delivery:
    """Writes the transcripts of one run. `failed` says whether any went astray."""

    def __init__(self, plan: Plan, verbose: bool) -> None:
        self.failed = False
        self._plan = plan
        self._verbose = verbose
        self._headings = 0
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

    def write_files(self, job: Job, result: Result) -> bool:
        """Whether every one of them was written."""
        written = [self._write_file(job, result, format, path) for format, path in job.files.items()]
        return all(written)

    def print_whole(self, result: Result) -> None:
        self._print(render(result, self._plan.formats[0], **self._plan.limits))

    def print_as_ready(self, job: Job, stream: "Stream") -> Result:
        """Run the transcription to its end, printing it to the plan's stream."""
        (format,) = self._plan.formats
        name = console.printable("standard input" if job.audio == STDIN else job.audio)
        named_inside = self._plan.several and format == "json"
        writer = (
            JsonWriter(file=console.printable(job.audio))
            if named_inside
            else new_writer(format, **self._plan.limits)
        )
        # Nothing is printed until the recording has proved readable.
        first = next(stream, None)
        if self._plan.several and not named_inside:
            self._print_heading(name)
        self._print(writer.begin())
        if first is not None:
            self._print(writer.add(first))
            for segment in stream:
                self._print(writer.add(segment))
        result = stream.result()
        self._print(writer.end(result))
        return result

    def _write_file(self, job: Job, result: Result, format: str, path: Path | Url) -> bool:
        text = render(result, format, **self._plan.limits)
        try:
            if isinstance(path, Url):
                path.write_bytes(text.encode())
            else:
                put(path, text.encode())
        except OSError as error:
            self._report(f"{path}: cannot write: {error.strerror or error}")
            if self._plan.several or len(job.files) > 1:
                self._print_heading(console.printable(str(path)))
            self._print(text)
            return False
        renamed = self._plan.several and path.stem != stem(job.audio)
        if self._verbose or renamed:
            console.say(f"{job.audio} -> {path}")
        return True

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
        self.failed = True
        if not self._outlets:
            raise OutputError(problem)
        console.error(f"{problem}; the transcript follows on {self._outlets[0][0]}")
