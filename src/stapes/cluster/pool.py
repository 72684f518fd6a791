"""Keeping actors supplied with recordings. Ray places them, notices their deaths and scales the cluster."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import ray
from ray.exceptions import OutOfMemoryError, RayError

import stapes
from stapes.cluster.file_transfer import InputFile, ModelBundle
from stapes.cluster.session import WorkerResources, node_resources
from stapes.cluster.work_queue import MAX_TRIES, WorkItem, WorkQueue
from stapes.cluster.worker import Worker, WorkerFailure
from stapes.errors import OptionError, StapesError
from stapes.results import Result
from stapes.util.notices import notify

_ActorCalls: TypeAlias = Generator["ray.ObjectRef[Any]", Any, None]
"""Yields each remote call, and is resumed with its result or its error."""

_RECOUNT_S = 2.0
_PATIENCE_S = 60.0


class WorkerConfig(NamedTuple):
    """What every worker is given."""

    resources: WorkerResources
    bundles: Sequence[ModelBundle]
    load_options: dict[str, Any]
    options: dict[str, Any]
    speaker_networks: Sequence[ModelBundle]


class WorkerPool:
    def __init__(self, config: WorkerConfig, queue: WorkQueue, on_start: Callable[[str], None]) -> None:
        """`on_start` is told where and how each worker runs."""
        self._config, self._queue, self._on_start = config, queue, on_start
        self._actors = ray.remote(num_cpus=config.resources.cpus, num_gpus=config.resources.gpus)(Worker)
        self._calls: dict[ray.ObjectRef[Any], _ActorCalls] = {}
        self._finished: list[tuple[WorkItem, Result | WorkerFailure]] = []
        self._capacity = self._placed = self._ready = self._failed_starts = 0
        self._counted_at = self._placed_at = time.monotonic()
        self._warn = cache(notify)
        # In Ray's store, the model crosses the network once for each machine and not for each worker.
        self._shared = cache(lambda file: [ray.put(chunk) for chunk in file.chunks()])

    def outcomes(self) -> Iterator[tuple[WorkItem, Result | WorkerFailure]]:
        """Yield exactly one outcome for each recording, as they end. The workers end with the session."""
        while self._queue or self._ready:
            self._start_workers()
            for call in ray.wait(list(self._calls), timeout=_RECOUNT_S)[0]:
                self._resume(self._calls.pop(call), call)
            finished, self._finished = self._finished, []
            yield from finished

    def _start_workers(self) -> None:
        now = time.monotonic()
        if not self._capacity or now - self._counted_at > _RECOUNT_S:
            self._capacity, self._counted_at = self._config.resources.capacity(node_resources()), now
        if self._placed:
            self._placed_at = now
        elif not self._capacity or now - self._placed_at > _PATIENCE_S:
            self._warn(f"waiting until the cluster has {self._config.resources} free on one machine")
        # One more than there is room for, since a cluster that can grow does so for an actor that waits.
        wanted = min(max(self._capacity, self._ready + 1), self._ready + len(self._queue))
        while len(self._calls) < wanted and (self._failed_starts < MAX_TRIES or not self._calls):
            calls = self._run_worker(self._actors.remote())
            self._calls[next(calls)] = calls

    def _resume(self, calls: _ActorCalls, call: "ray.ObjectRef[Any]") -> None:
        try:
            try:
                answer = ray.get(call)
            except RayError as error:
                following = calls.throw(error)
            else:
                following = calls.send(answer)
        except StopIteration:
            return
        self._calls[following] = calls

    def _run_worker(self, actor: Any) -> _ActorCalls:
        """Start a worker, give it batches until none is left or it dies, and end it."""
        host = None
        try:
            host, version = yield actor.host_and_version.remote()
            self._placed += 1
            if version != stapes.__version__:
                raise StapesError(f"it has stapes {version}, and this is {stapes.__version__}")
            yield from self._load(actor, host)
        except (RayError, StapesError) as error:
            self._handle_failed_start(host, error)
        else:
            self._ready, self._failed_starts = self._ready + 1, 0
            yield from self._work(actor, host)
            self._ready, self._failed_starts = self._ready - 1, 0  # its place may be filled again
        self._placed -= host is not None
        ray.kill(actor)

    def _load(self, actor: Any, host: str) -> _ActorCalls:
        _, bundles, load_options, options, speaker_networks = self._config
        for bundle in (*bundles, *speaker_networks):
            for file in (yield actor.missing_model_files.remote(bundle)):
                for chunk in self._shared(file):
                    yield actor.receive.remote(file, chunk)
        placement = yield actor.load.remote(bundles, load_options, options, speaker_networks)
        self._on_start(f"worker on {host}: {placement}")

    def _handle_failed_start(self, host: str | None, error: Exception) -> None:
        """Raise, unless other workers run or may yet, or the failure may have been chance."""
        self._failed_starts += 1
        cause = getattr(error, "cause", None) or error
        message = f"a worker{f' on {host}' if host else ''} cannot start: {_brief(error)}"
        if isinstance(cause, OptionError) and not self._ready:
            raise OptionError(message) from error
        if self._placed > (host is not None):
            self._warn(message)
        elif self._failed_starts >= MAX_TRIES:
            raise StapesError(message) from error

    def _work(self, actor: Any, host: str) -> _ActorCalls:
        while batch := self._queue.take(max(self._capacity, self._ready)):
            try:
                yield from self._send_missing_files(actor, batch)
                outcomes, notes = yield actor.transcribe.remote([item.files for item in batch])
            except RayError as error:
                cause = _brief(error)
                notify(f"lost a worker on {host}: {cause}")
                for item in reversed(batch):
                    message = f"{item.files[0].name}: {MAX_TRIES} workers were lost on it: {cause}"
                    self._finish_or_retry(item, WorkerFailure(message, is_transient=True))
                return
            for note in notes:
                self._warn(note)
            for item, outcome in zip(batch, outcomes, strict=True):
                self._finish_or_retry(item, outcome)

    def _send_missing_files(self, actor: Any, batch: list[WorkItem]) -> _ActorCalls:
        """Send the files that a worker does not see. One that cannot be read here leaves the batch."""
        missing: list[InputFile] = yield actor.missing_files.remote(
            [file for item in batch for file in item.files]
        )
        for item in list(batch):
            try:
                for file in filter(missing.__contains__, item.files):
                    for chunk in file.chunks():
                        yield actor.receive.remote(file, chunk)
            except RayError:  # which may be an OSError too
                raise
            except OSError as error:
                batch.remove(item)
                self._finish_or_retry(
                    item, WorkerFailure(f"{file.name}: cannot be read: {error.strerror}", is_transient=True)
                )

    def _finish_or_retry(self, item: WorkItem, outcome: Result | WorkerFailure) -> None:
        if not (isinstance(outcome, WorkerFailure) and outcome.is_transient and self._queue.retry(item)):
            self._finished.append((item, outcome))


def _brief(error: Exception) -> str:
    """Return in one line what Ray tells at length."""
    if isinstance(cause := getattr(error, "cause", None) or error, StapesError):
        return str(cause)
    if isinstance(cause, MemoryError | OutOfMemoryError):
        return "it ran out of memory"
    if not isinstance(cause, RayError):
        return " ".join(f"{type(cause).__name__}: {cause!s:.300}".split())
    # An actor that could not be made, as where stapes is not installed, brings its traceback as text.
    told = re.findall(r"^\w+Error: .{1,300}", str(cause), re.MULTILINE)
    return told[-1] if told else "its process or its machine has gone"
