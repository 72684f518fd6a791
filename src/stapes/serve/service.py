"""What every protocol shares: the models that the operator named, and the limits on concurrency."""

import asyncio
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import stapes
from stapes.errors import OptionError
from stapes.serve.errors import ApiError, log
from stapes.serve.metrics import Metrics
from stapes.serve.settings import ServerLimits

# Programs that were written for OpenAI ask for whisper-1, gpt-4o-transcribe and the like.
_OPENAI_NAMES = re.compile(r"whisper-1|gpt-[\w.-]*(transcribe|realtime)[\w.-]*")
_LOADING_POLL_S = 0.1
_WARM_UP_RATE = 8000  # not the model's, so that the resampler is loaded too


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
        self.in_use += 1
        try:
            yield
        finally:
            self.in_use -= 1


class Service:
    """The server's shared state. But for `load`, it is used only on the event loop's thread."""

    def __init__(self, sources: Sequence[str], defaults: Mapping[str, Any], limits: ServerLimits) -> None:
        self.defaults, self.limits = defaults, limits
        self.sources = _by_name(sources)
        """What the operator typed, by the name that clients see. The first is the default."""
        self.created = int(time.time())
        self.stopping = asyncio.Event()
        self.requests = ConcurrencyLimit(limits.max_queue, "requests", self.stopping)
        self.live = ConcurrencyLimit(limits.max_live, "live connections", self.stopping)
        # Threads read audio and wait; the models' own schedulers do the computing.
        self.threads = ThreadPoolExecutor(limits.max_queue, "stapes request")
        self._models: dict[str, stapes.Model] = {}
        self.metrics = Metrics()
        self.metrics.under_way.set_function(lambda: self.requests.in_use)
        self.metrics.live.set_function(lambda: self.live.in_use)
        self.metrics.ready.set_function(lambda: self.status == "ok")

    @property
    def status(self) -> str:
        return "stopping" if self.stopping.is_set() else "ok" if self._models else "loading"

    def load(self, load_options: Mapping[str, Any]) -> dict[str, stapes.Model]:
        """Load every model and run it once, so that the first request is as quick as the rest."""
        import stapes.audio.ffmpeg

        models = {name: stapes.load(source, **load_options) for name, source in self.sources.items()}
        for model in models.values():
            model.check_options(**self.defaults)
            silence = np.zeros(_WARM_UP_RATE, np.float32)
            model.transcribe(silence, sample_rate=_WARM_UP_RATE, vad="off", temperature=0, prompt="Hello.")
        self._models = models
        return models

    def name_of(self, asked: object) -> str:
        """Return the served model that a client means. Its word is only ever looked up, never loaded."""
        if asked in (None, "") or (isinstance(asked, str) and _is_openai_name(asked, self.sources)):
            return next(iter(self.sources))
        for name, source in self.sources.items():
            if asked in (name, source):
                return name
        message = f"the model {asked!r:.100} is not served here; ask for whisper-1, {', '.join(self.sources)}"
        raise ApiError(404, "model_not_found", message, "model")

    async def model(self, name: str) -> stapes.Model:
        """Return the named model, once the models are loaded."""
        while not self._models:
            if self.stopping.is_set():
                raise ApiError.shutting_down()
            await asyncio.sleep(_LOADING_POLL_S)
        return self._models[name]

    def record(self, route: str, status: int, began: float) -> None:
        elapsed_s = time.monotonic() - began
        self.metrics.count(route, status, elapsed_s)
        log.info("%s %d in %.2f s", route, status, elapsed_s)


def _is_openai_name(asked: str, served: Mapping[str, str]) -> bool:
    return asked not in served and len(asked) < 100 and bool(_OPENAI_NAMES.fullmatch(asked))


def _by_name(sources: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for source in sources:
        # Clients need not learn where the operator keeps things.
        name = Path(os.path.abspath(source)).name if Path(source).exists() else source  # noqa: PTH100
        if named.setdefault(name, source) != source:
            raise OptionError(f"{named[name]} and {source} would both be served as {name}; rename one")
    return named
