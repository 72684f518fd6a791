"""`transcribe_folder`: a whole batch run in one call."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from stapes.api import Model
from stapes.batch.jobs import BatchJob
from stapes.batch.local import LocalExecutor
from stapes.batch.naming import STDIN
from stapes.batch.plan import make_plan
from stapes.batch.reporting import BatchReport, BatchReporter
from stapes.batch.request import BatchRequest
from stapes.batch.run import run_batch
from stapes.call_options import over
from stapes.errors import AudioError, OptionError
from stapes.options import Options, check_keywords
from stapes.results import Progress
from stapes.util.notices import muted
from stapes.writers import FormatOptions, check_format


def transcribe_folder(
    model: Model,
    folder: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    options: Options | None = None,
    *,
    format: str | Sequence[str] = "txt",
    output_name: str | None = None,
    skip_existing: bool = False,
    progress: Callable[[str, Progress], None] | None = None,
    cancel: threading.Event | None = None,
    **keywords: Any,
) -> BatchReport:
    """Transcribe every recording in and below `folder` into the same tree under `output_dir`.

    `output_name` is a pattern such as "{name}.{language}", and `skip_existing` does only what has no output.

    The same call again takes up a run that was interrupted, or in which some recordings failed. `progress`
    is given a recording's path and its `Progress`. The other keywords are the fields of `Options`, and the
    options of the formats. A recording that fails is in the report, and does not stop the others.
    """
    leaves_word_times_to_formats = "word_timestamps" not in keywords
    keywords = over(options, keywords)
    if leaves_word_times_to_formats and not keywords.get("word_timestamps"):
        keywords.pop("word_timestamps", None)
    formats = tuple(dict.fromkeys([format] if isinstance(format, str) else format))
    limits = {one.name: keywords.pop(one.name) for one in fields(FormatOptions) if one.name in keywords}
    if not formats:
        raise OptionError("`format` needs at least one value")
    for one in formats:
        check_format(one, **limits)
    check_keywords([one.name for one in fields(Options)], keywords)
    with muted():  # the run itself will give these warnings
        model.check_options(**keywords)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path("") is ".")
        raise AudioError(f"{os.fspath(folder)}: no such folder")
    if not os.fspath(output_dir):
        raise OptionError("`output_dir` is empty")
    name, source = str(Path(folder)), model.source
    request = BatchRequest(
        inputs=[f".{os.sep}{name}" if name == STDIN else name],
        model=(source.base or source).path,
        load_options={
            "engine": model.engine,
            "device": model.device,
            "precision": model.precision,
            "adapter": None if source.base is None else str(source.path),
        },
        options=keywords,
        limits=limits,
        formats=formats,
        output_dir=Path(output_dir),
        output_name=output_name,
        skip_existing=skip_existing,
    )
    reporter = BatchReporter() if progress is None else _ProgressReporter(progress)
    return run_batch(make_plan(request), lambda work: LocalExecutor(model, work, cancel).outcomes(), reporter)


class _ProgressReporter(BatchReporter):
    def __init__(self, callback: Callable[[str, Progress], None]) -> None:
        self._callback, self._recording = callback, ""

    def started(self, job: BatchJob, resumed_at_s: float | None) -> None:
        self._recording = job.audio

    def progress(self, progress: Progress) -> None:
        self._callback(self._recording, progress)
