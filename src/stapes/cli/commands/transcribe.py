"""`stapes transcribe`: check everything, then run the batch on one model or on a cluster."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from stapes.batch.naming import is_saved
from stapes.cli import console, process
from stapes.cli.loading import load_model
from stapes.cli.request import CommandLine, make_parser, read_request

if TYPE_CHECKING:
    from stapes.batch.run import BatchWork, Executor, Outcomes
    from stapes.cli.batch_display import BatchDisplay

__all__ = ["main", "make_parser"]


def main(argv: list[str]) -> int:
    request = read_request(argv)  # --help ends here, and needs none of these
    with process.importing():
        from stapes.batch.plan import make_plan
        from stapes.batch.run import run_batch
        from stapes.cli.batch_display import BatchDisplay

    plan = make_plan(request)
    for note in plan.notes:
        console.say(note)
    for error in plan.refused.values():
        console.error(str(error))
    if request.save is not None:
        _save(request, request.save)
    with BatchDisplay(plan, request.verbose) as display:
        if request.ray is None:
            executor: Executor = partial(_on_one_model, request, display)
        else:
            from stapes.cluster.driver import on_cluster

            executor = partial(on_cluster, request.ray)
        if any(is_saved(job.audio) for job in plan.jobs):
            from stapes.batch.saved import with_saved

            executor = partial(with_saved, executor)
        # A cluster's run is over an archive, which grows and is too costly to do twice.
        report = run_batch(plan, executor, display, keep_state=request.ray is not None)
    display.show_summary(report)
    return int(bool(report.failed) or display.went_astray)


def _save(request: CommandLine, path: Path) -> None:
    from stapes.checkpoints import locate
    from stapes.conversion.convert import write_model

    write_model(locate(request.model, request.load_options.get("adapter")), path, "gguf", "lossless")
    console.say(f"saved the model as {path} ({console.size(path.stat().st_size)})")


def _on_one_model(request: CommandLine, display: "BatchDisplay", work: "BatchWork") -> "Outcomes":
    model = load_model(request)  # first, as it has a quicker way to import the engine
    from stapes.batch.local import LocalExecutor

    yield from LocalExecutor(model, work, process.interrupted).outcomes()
    if request.verbose:
        display.show_times(model.stage_seconds)
