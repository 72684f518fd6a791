"""`stapes transcribe`: check everything, load the model, then do one recording after another."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import stapes
from stapes.batch.delivery import Delivery
from stapes.batch.naming import path_of
from stapes.batch.plan import Job, Plan, make_plan
from stapes.batch.resume import Resumption
from stapes.cli import console, process
from stapes.cli.loading import load_model
from stapes.cli.progress import Bar
from stapes.cli.request import Request, make_parser, read_request
from stapes.errors import AudioError
from stapes.results import Progress, Result
from stapes.util.storage import as_audio

if TYPE_CHECKING:
    from stapes import Stream
    from stapes.api import Model

__all__ = ["main", "make_parser"]


def main(argv: list[str]) -> int:
    request = read_request(argv)
    plan = make_plan(request)
    for note in plan.notes:
        console.say(note)
    for error in plan.refused:
        console.error(str(error))
    if request.save is not None:
        _save(request, request.save)
    resumption = Resumption(request, plan)
    jobs = resumption.unfinished_jobs()
    if not jobs:
        succeeded = True
    elif request.ray is None:
        succeeded = _transcribe(load_model(request), jobs, plan, resumption, request.verbose)
    else:
        from stapes.cluster.driver import spread

        succeeded = spread(request.ray, request, jobs, plan, resumption)
    if not succeeded or plan.refused:
        return 1
    resumption.clear()
    return 0


def _save(request: Request, path: Path) -> None:
    stapes.convert(request.model, path, to="gguf", adapter=request.load_options.get("adapter"), force=True)
    console.say(f"saved the model as {path} ({console.size(path.stat().st_size)})")


def _transcribe(model: "Model", jobs: list[Job], plan: Plan, resumption: Resumption, verbose: bool) -> bool:
    """Whether every transcript was made and reached its place."""
    began = time.perf_counter()
    durations = []
    bar = Bar()

    def report(progress: Progress) -> None:
        bar.update(progress)
        resumption.note(progress)

    streams = _streams(model, jobs, resumption, report)
    with Delivery(plan, verbose) as delivery, bar, closing(streams):
        for number, job in enumerate(jobs, 1):
            name = " + ".join(path_of(one).name for one in job.inputs)
            bar.begin(f"{number}/{len(jobs)} {name}" if plan.several else name)
            try:
                result = (resumption.follow if job.files else delivery.print_as_ready)(job, next(streams))
            except AudioError as error:
                console.error(str(error))
                continue
            if job.files and delivery.write_files(job, result):
                resumption.finish(job)
            durations.append(result.duration - resumption.options(job).get("start", 0))
            if verbose:
                console.say(f"{job.audio}: {_summary(result)}")
    if verbose:
        _report_times(model, sum(durations), time.perf_counter() - began)
    return len(durations) == len(jobs) and not delivery.failed


def _streams(
    model: "Model", jobs: list[Job], resumption: Resumption, report: Callable[[Progress], None]
) -> Generator["Stream", None, None]:
    """A stream for each job. They share batches, but for one that continues from a start of its own."""
    for options, group in groupby(jobs, resumption.options):
        audios = ([*map(as_audio, job.voices)] or as_audio(job.audio) for job in list(group))
        yield from model.stream_many(audios, progress=report, cancel=process.interrupted, **options)


def _summary(result: Result) -> str:
    odds = result.language_probability
    detected = "" if odds is None else f" (detected, probability {odds:.2f})"
    return f"{result.duration:.1f} s, language {result.language or 'unknown'}{detected}"


def _report_times(model: "Model", audio_s: float, elapsed_s: float) -> None:
    console.say("stages: " + ", ".join(f"{name} {s:.3f} s" for name, s in model.stage_seconds.items()))
    if audio_s > 0:
        console.say(
            f"{audio_s:.1f} s of audio in {elapsed_s:.2f} s: "
            f"real-time factor {elapsed_s / audio_s:.3g} ({audio_s / elapsed_s:.1f} times real time)"
        )
