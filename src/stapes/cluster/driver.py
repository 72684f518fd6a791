"""The executor for a Ray cluster: workers transcribe, and the results come back here to be written."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from stapes.batch import inputs
from stapes.batch.reporting import BatchReporter
from stapes.batch.run import BatchWork, Outcomes
from stapes.checkpoints import locate
from stapes.cluster.file_transfer import InputFile, ModelBundle
from stapes.cluster.session import LOCAL, WorkerResources, connected, node_resources
from stapes.cluster.work_queue import READERS, WorkItem, WorkQueue
from stapes.devices.families import check_placement, expected_abilities
from stapes.errors import AudioError, OptionError
from stapes.model.refusals import check_options
from stapes.options import LoadOptions, Options
from stapes.pipeline.recipe import chosen_options
from stapes.results import Progress, Result


def on_cluster(address: str, work: BatchWork) -> Outcomes:
    """Transcribe each pending job, from its beginning, on the cluster at `address`, which may be "local"."""
    request, reporter, jobs = work.plan.request, work.reporter, [one.job for one in work.pending]
    if pipes := [name for job in jobs for name in job.inputs if not inputs.is_file(name)]:
        raise OptionError(f"{pipes[0]}: `ray` needs files, since a pipe cannot be read again for a retry")
    options = LoadOptions(**request.load_options)
    asked, speaker_networks, sent = Options(**work.plan.options), list[ModelBundle](), work.plan.options
    abilities = expected_abilities(request.model)
    check_placement(str(request.model), abilities, options)
    check_options(str(request.model), abilities, asked)
    if asked.diarize:
        from stapes.cluster.speakers import for_workers

        speaker_networks, replaced = for_workers(asked)
        sent = sent | replaced
    with connected(address, options.threads):
        from stapes.cluster.pool import WorkerConfig, WorkerPool

        resources = _worker_resources(address, options, abilities.runs_on_gpus, reporter)
        source = locate(request.model, options.adapter)  # downloaded once, and only here
        bundles = [ModelBundle.of(part) for part in (source.base, source) if part is not None]
        running = {"threads": resources.cpus, "device": options.device if resources.gpus else "cpu"}
        running["cache_dir"] = None  # a folder of this machine
        config = WorkerConfig(resources, bundles, request.load_options | running, sent, speaker_networks)
        with ThreadPoolExecutor(READERS) as readers:  # now, as a recording may grow while a worker has it
            list(readers.map(work.state.fingerprint, jobs))
        items = []
        for number, job in enumerate(jobs):
            try:
                items.append(WorkItem(number, tuple(InputFile.at(name, number) for name in job.inputs)))
            except OSError as error:  # it has gone since it was planned
                yield job, AudioError(f"{job.audio}: {error.strerror}")
        queue, began, done_s = WorkQueue(items), time.perf_counter(), 0.0
        pool = WorkerPool(config, queue, lambda message: reporter.note(message, is_detail=True))
        reporter.started_all()
        reporter.progress(Progress(done_s=0.0, total_s=queue.total_s))
        for item, outcome in pool.outcomes():
            if isinstance(outcome, Result):  # a worker knows the model only by its path
                made_with = {
                    **(outcome.made_with or {}),
                    **source.public_facts,
                    "options": chosen_options(asked),
                }
                yield jobs[item.number], replace(outcome, made_with=made_with)
            else:
                yield jobs[item.number], outcome.kind(outcome.message)
            done_s += item.seconds
            reporter.progress(Progress(done_s=done_s, total_s=queue.total_s))
        reporter.note(f"{done_s:.1f} s of audio in {time.perf_counter() - began:.1f} s", is_detail=True)


def _worker_resources(
    address: str, options: LoadOptions, runs_on_gpus: bool, reporter: BatchReporter
) -> WorkerResources:
    nodes = node_resources()
    resources, has_gpus = WorkerResources.of(options, nodes), any(node.get("GPU") for node in nodes)
    if resources.gpus and not has_gpus and address == LOCAL:  # another cluster may yet grow
        raise OptionError(f"`device` {options.device}: Ray finds no GPU on this machine")
    if has_gpus and runs_on_gpus and options.device == "auto":
        reporter.note("the workers use CPUs; add `device` gpu for the cluster's GPUs")
    return resources
