"""What every protocol shares: the models that the operator named, and the limits on concurrency."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from stapes.model.refusals import share_of
from stapes.serve.errors import ApiError, log
from stapes.serve.metrics import Metrics
from stapes.serve.model_names import ModelNames
from stapes.serve.models import ModelPool
from stapes.serve.settings import ServerLimits, Speakers
from stapes.serve.speakers import Diarization


class ConcurrencyLimit:
    """A semaphore that refuses at once, with status 429, where another would wait."""

    def __init__(self, size: int, what: str, stopping: asyncio.Event) -> None:
        self.in_use = 0
        self._size, self._what, self._stopping = size, what, stopping

    @contextmanager
    def acquire(self) -> Iterator[None]:
        if self._stopping.is_set():
            raise ApiError.shutting_down()
        if self.in_use >= self._size:
            message = f"the server is busy with {self._size} {self._what}; try again shortly"
            raise ApiError(429, "rate_limit_exceeded", message)
        with self.occupy():
            yield

    @contextmanager
    def occupy(self) -> Iterator[None]:
        """Take a place even beyond the limit, for work that has been admitted already."""
        self.in_use += 1
        try:
            yield
        finally:
            self.in_use -= 1


@dataclass
class RequestRecord:
    """What the log says of a request, beside its route and status. None of it comes from the client."""

    id: str = field(default_factory=lambda: f"req_{secrets.token_hex(12)}")
    began: float = field(default_factory=time.monotonic)
    audio_s: float = 0.0


class Service:
    """The server's shared state. It is used only on the event loop's thread."""

    def __init__(
        self, names: ModelNames, defaults: Mapping[str, Any], limits: ServerLimits, speakers: Speakers
    ) -> None:
        self.names, self.defaults, self.limits = names, defaults, limits
        self.diarization = Diarization(speakers)
        self.created = int(time.time())
        self.stopping = asyncio.Event()
        self.models = ModelPool(names.sources, self.stopping)
        self.requests = ConcurrencyLimit(limits.max_queue, "requests and jobs", self.stopping)
        self.downloads = ConcurrencyLimit(limits.max_queue, "downloads", self.stopping)
        """Apart from `requests`, so that results can be fetched while jobs fill the queue."""
        self.live = ConcurrencyLimit(limits.max_live, "live connections", self.stopping)
        # Threads read audio and wait; the models' own schedulers do the computing. There is one for each
        # request, each download, and each request that runs on for a moment after it was dropped.
        self.threads = ThreadPoolExecutor(3 * limits.max_queue, "stapes request")
        self.metrics = Metrics()
        self.metrics.under_way.set_function(lambda: self.requests.in_use)
        self.metrics.live.set_function(lambda: self.live.in_use)
        self.metrics.ready.set_function(lambda: self.status == "ok")
        self.metrics.models.set_function(lambda: self.models.loaded)

    @property
    def status(self) -> str:
        return "stopping" if self.stopping.is_set() else "ok" if self.models.ready else "loading"

    def defaults_for(self, model: str) -> dict[str, Any]:
        """Return the operator's defaults, less those that are meant for another of the served models."""
        abilities = self.models.abilities
        return share_of(self.defaults, abilities[model], abilities.values())

    def record(self, route: str, status: int, request: RequestRecord) -> None:
        elapsed_s = time.monotonic() - request.began
        self.metrics.count(route, status, elapsed_s)
        level = logging.WARNING if status == 500 else logging.INFO
        line = "%s %d in %.2f s, with %.1f s of audio (%s)"
        log.log(level, line, route, status, elapsed_s, request.audio_s, request.id)
