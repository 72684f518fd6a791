"""The server's life: listening, loading the models, and finishing its work when it is told to stop."""

import asyncio
import logging
import os
import signal
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from stapes.errors import OptionError
from stapes.serve.app import make_app
from stapes.serve.background.runner import JobRunner
from stapes.serve.background.store import JobStore
from stapes.serve.connections import StallTimeout
from stapes.serve.home_assistant import WyomingServer
from stapes.serve.keys import read_keys
from stapes.serve.repeats import RepeatableRequests
from stapes.serve.service import Service
from stapes.serve.settings import Access, Hosting
from stapes.serve.sockets import listen, permitted_address, url_of

_MAX_MESSAGE_BYTES = 21 << 20  # OpenAI allows 15 MiB of audio in one event, in base64
_KEEP_ALIVE_S = 30  # longer than clients keep an idle connection, or a request could cross its closing
_POLL_S = 0.1
_TICKS_PER_UPKEEP = 5  # uvicorn ticks ten times a second


def serve(
    service: Service,
    access: Access,
    hosting: Hosting,
    load_options: Mapping[str, Any],
    say: Callable[[str], None],
) -> None:
    """Run the server until a signal stops it. Raises whatever keeps it from starting."""
    keys = read_keys(access.api_key_file)
    address = permitted_address(access, keys)
    tls = _tls_context(access)
    for name in ("uvicorn", "python_multipart"):  # they quote what clients send
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(address, access.port, "port"))
        urls = [url_of("https" if tls else "http", listener)]
        wyoming = None
        if access.wyoming is not None:
            second = stack.enter_context(listen(address, access.wyoming, "wyoming"))
            wyoming = WyomingServer(service, second, access.wyoming_networks)
            urls.append(f"Wyoming at {url_of('tcp', second)}")
        store = stack.enter_context(closing(JobStore(Path(hosting.job_dir) if hosting.job_dir else None)))
        stack.enter_context(service.threads)
        requests, jobs = RepeatableRequests(service), JobRunner(service, store)
        app = make_app(service, requests, jobs, access, keys, address.public)
        config = _uvicorn_config(StallTimeout(app, service.limits.client_timeout), tls)
        say(f"listening on {', and '.join(urls)}")
        server = _GracefulServer(config, service, requests, jobs, hosting, wyoming, say)
        serving = stack.enter_context(ThreadPoolExecutor(1, "stapes server")).submit(server.run, [listener])
        stack.callback(server.stop)
        # Loading stays on this thread, where Ctrl-C can end a download and tidy up after it.
        placements = service.models.load(load_options, service.defaults_for, service.diarization.prepare)
        with _signals_to(server.on_signal):
            say("ready with " + "; ".join(f"{name} ({where})" for name, where in placements.items()))
            while not wait([serving], _POLL_S).done:  # on Windows a signal cannot interrupt a wait
                pass
        serving.result()


def _uvicorn_config(app: StallTimeout, tls: ssl.SSLContext | None) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=app.protocol,
        ws="websockets-sansio",
        ws_max_size=_MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a pong waits behind the audio of a client that outruns the model
        loop="asyncio",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        workers=1,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )


class _GracefulServer(uvicorn.Server):
    """Also runs Wyoming and the upkeep, and finishes the work under way before it stops."""

    def __init__(
        self,
        config: uvicorn.Config,
        service: Service,
        requests: RepeatableRequests,
        jobs: JobRunner,
        hosting: Hosting,
        wyoming: WyomingServer | None,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(config)
        self._service, self._wyoming, self._say = service, wyoming, say
        self._requests, self._jobs, self._hosting = requests, jobs, hosting

    def stop(self) -> None:
        self.should_exit = True

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.should_exit:
            os._exit(128 + number)  # uploads are in files without names, and the store bears a kill
        self.stop()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._wyoming:
            await self._wyoming.start()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_UPKEEP == 0:
            self._jobs.start_waiting()
            await self._jobs.delete_expired()
            if self._hosting.unload_after is not None:
                await self._service.models.unload_idle(self._hosting.unload_after)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        service = self._service
        service.stopping.set()
        if jobs := self._jobs.unfinished:
            fate = "go on at the next start" if self._hosting.job_dir else "are lost without --job-dir"
            self._say(f"the jobs that have not ended ({jobs}) {fate}")
        self._jobs.start_waiting()
        if busy := service.requests.in_use + service.live.in_use - jobs:
            self._say(f"stopping when the work under way ({busy}) is done; another signal stops at once")
        # Meanwhile /health still answers. uvicorn would cut the live sessions off before their last words.
        while service.requests.in_use or service.live.in_use:
            await asyncio.sleep(_POLL_S)
        await self._requests.stop()
        if self._wyoming:
            await self._wyoming.stop()
        await super().shutdown(sockets)


@contextmanager
def _signals_to(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _tls_context(access: Access) -> ssl.SSLContext | None:
    if access.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(access.tls_cert, access.tls_key)
    except OSError as error:
        files = " and ".join(str(path) for path in (access.tls_cert, access.tls_key) if path)
        reason = "not a PEM certificate with its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise OptionError(f"{files}: cannot serve HTTPS: {reason}") from None
    return context
