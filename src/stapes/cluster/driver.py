"""`--ray`: the workers transcribe, and this process writes and records as it does without them."""

import time

from stapes.batch import inputs
from stapes.batch.delivery import Delivery
from stapes.batch.plan import Job, Plan
from stapes.batch.resume import Resumption
from stapes.checkpoints import locate
from stapes.cli import console
from stapes.cli.progress import Bar
from stapes.cli.request import Request
from stapes.cluster.file_transfer import File, ModelParcel
from stapes.cluster.session import LOCAL, Shape, connected, node_resources
from stapes.cluster.work_queue import Backlog, Item
from stapes.cluster.worker import Failure
from stapes.errors import OptionError
from stapes.options import LoadOptions
from stapes.results import Progress


def spread(address: str, request: Request, jobs: list[Job], plan: Plan, resumption: Resumption) -> bool:
    """Whether every transcript was made and reached its place."""
    if pipes := [name for job in jobs for name in job.inputs if not inputs.is_file(name)]:
        raise OptionError(f"{pipes[0]}: --ray needs files, since a pipe cannot be read again for a retry")
    failed = _failures(address, request, jobs, plan, resumption)
    # Their messages may be hours apart.
    if causes := [*map(str, plan.refused), *sorted(failed)]:
        console.say(f"{len(causes)} of {len(plan.jobs) + len(plan.refused)} recordings failed:")
        for cause in causes:
            console.say(f"  {cause}")
    return not failed


def _failures(
    address: str, request: Request, jobs: list[Job], plan: Plan, resumption: Resumption
) -> list[str]:
    """Do the jobs, and give the names of those that failed."""
    options = LoadOptions(**request.load_options)
    delivery = Delivery(plan, request.verbose)  # before the session takes standard output
    with connected(address, options.threads):
        from stapes.cluster.pool import Pool, Setup

        shape = _shape(address, options)
        source = locate(request.model, options.adapter)  # downloaded once, and only here
        parcels = [ModelParcel.of(part) for part in (source.base, source) if part is not None]
        running = {"threads": shape.cpus, "device": options.device if shape.gpus else "cpu"}
        setup = Setup(shape, parcels, request.load_options | running, plan.options)
        items, failed = _items(jobs)
        backlog, began, done_s = Backlog(items), time.perf_counter(), 0.0
        pool = Pool(setup, backlog, console.say if request.verbose else lambda _: None)
        with delivery, Bar() as bar:
            bar.begin(f"{len(jobs)} recordings")
            bar.update(Progress(done_s=0.0, total_s=backlog.total_s))
            for item, outcome in pool.outcomes():
                job = jobs[item.number]
                if isinstance(outcome, Failure):
                    console.error(outcome.message)
                    failed.append(job.audio)
                elif delivery.write_files(job, outcome):
                    resumption.finish(job)
                else:
                    failed.append(job.audio)
                done_s += item.seconds
                bar.update(Progress(done_s=done_s, total_s=backlog.total_s))
        if request.verbose:
            console.say(f"{done_s:.1f} s of audio in {time.perf_counter() - began:.1f} s")
    return failed


def _shape(address: str, options: LoadOptions) -> Shape:
    nodes = node_resources()
    shape, has_gpus = Shape.of(options, nodes), any(node.get("GPU") for node in nodes)
    if shape.gpus and not has_gpus and address == LOCAL:  # another cluster may yet grow
        raise OptionError(f"--device {options.device}: Ray finds no GPU on this machine")
    if has_gpus and options.device == "auto":
        console.say("the workers use CPUs; add --device gpu for the cluster's GPUs")
    return shape


def _items(jobs: list[Job]) -> tuple[list[Item], list[str]]:
    """And the names of those that have gone since they were planned."""
    items, gone = [], []
    for number, job in enumerate(jobs):
        try:
            items.append(Item(number, tuple(File.at(name, number) for name in job.inputs)))
        except OSError as error:
            console.error(f"{job.audio}: {error.strerror}")
            gone.append(job.audio)
    return items, gone
