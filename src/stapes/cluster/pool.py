"""Keeping actors supplied with recordings. Ray places them, notices their deaths and scales the cluster."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import ray
from ray.exceptions import OutOfMemoryError, RayError

import stapes
from stapes.cluster.file_transfer import File, ModelParcel
from stapes.cluster.session import Shape, node_resources
from stapes.cluster.work_queue import MAX_TRIES, Backlog, Item
from stapes.cluster.worker import Failure, Worker
from stapes.errors import OptionError, StapesError
from stapes.results import Result
from stapes.util.notices import notify

_Errand: TypeAlias = Generator["ray.ObjectRef[Any]", Any, None]
"""Yields each remote call, and is resumed with its result or its error."""

_RECOUNT_S = 2.0
_PATIENCE_S = 60.0


class Setup(NamedTuple):
    """What every worker is given."""

    shape: Shape
    parcels: Sequence[ModelParcel]
    load_options: dict[str, Any]
    options: dict[str, Any]


class Pool:
    def __init__(self, setup: Setup, backlog: Backlog, on_start: Callable[[str], None]) -> None:
        """`on_start` is told where and how each worker runs."""
        self._setup, self._backlog, self._on_start = setup, backlog, on_start
        self._actors = ray.remote(num_cpus=setup.shape.cpus, num_gpus=setup.shape.gpus)(Worker)
        self._errands: dict[ray.ObjectRef[Any], _Errand] = {}
        self._finished: list[tuple[Item, Result | Failure]] = []
        self._room = self._placed = self._ready = self._failed_starts = 0
        self._counted_at = self._placed_at = time.monotonic()
        self._warn = cache(lambda message: notify(message))
        # In Ray's store, the model crosses the network once for each machine and not for each worker.
        self._shared = cache(lambda file: [ray.put(chunk) for chunk in file.chunks()])

    def outcomes(self) -> Iterator[tuple[Item, Result | Failure]]:
        """Exactly one for each recording, as they end. The workers end with the session."""
        while self._backlog or self._ready:
            self._hire()
            for call in ray.wait(list(self._errands), timeout=_RECOUNT_S)[0]:
                self._resume(self._errands.pop(call), call)
            finished, self._finished = self._finished, []
            yield from finished

    def _hire(self) -> None:
        now = time.monotonic()
        if not self._room or now - self._counted_at > _RECOUNT_S:
            self._room, self._counted_at = self._setup.shape.room_in(node_resources()), now
        if self._placed:
            self._placed_at = now
        elif not self._room or now - self._placed_at > _PATIENCE_S:
            self._warn(f"waiting until the cluster has {self._setup.shape} free on one machine")
        # One more than there is room for, since a cluster that can grow does so for an actor that waits.
        wanted = min(max(self._room, self._ready + 1), self._ready + len(self._backlog))
        while len(self._errands) < wanted and (self._failed_starts < MAX_TRIES or not self._errands):
            errand = self._employ(self._actors.remote())
            self._errands[next(errand)] = errand

    def _resume(self, errand: _Errand, call: "ray.ObjectRef[Any]") -> None:
        try:
            try:
                answer = ray.get(call)
            except RayError as error:
                following = errand.throw(error)
            else:
                following = errand.send(answer)
        except StopIteration:
            return
        self._errands[following] = errand

    def _employ(self, actor: Any) -> _Errand:
        """A worker's whole life."""
        host = None
        try:
            host, version = yield actor.introduce.remote()
            self._placed += 1
            if version != stapes.__version__:
                raise StapesError(f"it has stapes {version}, and this is {stapes.__version__}")
            yield from self._load(actor, host)
        except (RayError, StapesError) as error:
            self._give_up_on(host, error)
        else:
            self._ready, self._failed_starts = self._ready + 1, 0
            yield from self._work(actor, host)
            self._ready, self._failed_starts = self._ready - 1, 0  # its place may be filled again
        self._placed -= host is not None
        ray.kill(actor)

    def _load(self, actor: Any, host: str) -> _Errand:
        _, parcels, load_options, options = self._setup
        for parcel in parcels:
            for file in (yield actor.lacking_of_model.remote(parcel)):
                for chunk in self._shared(file):
                    yield actor.receive.remote(file, chunk)
        placement = yield actor.load.remote(parcels, load_options, options)
        self._on_start(f"worker on {host}: {placement}")

    def _give_up_on(self, host: str | None, error: Exception) -> None:
        """Fatal unless other workers run or may yet, or it may have been chance."""
        self._failed_starts += 1
        cause = getattr(error, "cause", None) or error
        message = f"a worker{f' on {host}' if host else ''} cannot start: {_brief(error)}"
        if isinstance(cause, OptionError) and not self._ready:
            raise OptionError(message) from error
        if self._placed > (host is not None):
            self._warn(message)
        elif self._failed_starts >= MAX_TRIES:
            raise StapesError(message) from error

    def _work(self, actor: Any, host: str) -> _Errand:
        while batch := self._backlog.take(max(self._room, self._ready)):
            try:
                yield from self._send_what_it_lacks(actor, batch)
                outcomes, notes = yield actor.transcribe.remote([item.files for item in batch])
            except RayError as error:
                cause = _brief(error)
                notify(f"lost a worker on {host}: {cause}")
                for item in reversed(batch):
                    message = f"{item.files[0].name}: {MAX_TRIES} workers were lost on it: {cause}"
                    self._settle(item, Failure(message, passing=True))
                return
            for note in notes:
                self._warn(note)
            for item, outcome in zip(batch, outcomes, strict=True):
                self._settle(item, outcome)

    def _send_what_it_lacks(self, actor: Any, batch: list[Item]) -> _Errand:
        """A recording that cannot be read here either leaves the batch."""
        lacking: list[File] = yield actor.lacking.remote([file for item in batch for file in item.files])
        for item in list(batch):
            try:
                for file in filter(lacking.__contains__, item.files):
                    for chunk in file.chunks():
                        yield actor.receive.remote(file, chunk)
            except RayError:  # which may be an OSError too
                raise
            except OSError as error:
                batch.remove(item)
                self._settle(item, Failure(f"{file.name}: cannot be read: {error.strerror}", passing=True))

    def _settle(self, item: Item, outcome: Result | Failure) -> None:
        if not (isinstance(outcome, Failure) and outcome.passing and self._backlog.retry(item)):
            self._finished.append((item, outcome))


def _brief(error: Exception) -> str:
    """One line of what Ray tells at length."""
    if isinstance(cause := getattr(error, "cause", None) or error, StapesError):
        return str(cause)
    if isinstance(cause, MemoryError | OutOfMemoryError):
        return "it ran out of memory"
    if not isinstance(cause, RayError):
        return " ".join(f"{type(cause).__name__}: {cause!s:.300}".split())
    # An actor that could not be made, as where stapes is not installed, brings its traceback as text.
    told = re.findall(r"^\w+Error: .{1,300}", str(cause), re.MULTILINE)
    return told[-1] if told else "its process or its machine has gone"
