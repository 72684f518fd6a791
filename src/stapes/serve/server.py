"""The server's life: listening, loading the models, and finishing its work when it is told to stop."""

import asyncio
import logging
import os
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any

import uvicorn

from stapes.errors import OptionError
from stapes.serve.app import make_app
from stapes.serve.connections import watched_protocol
from stapes.serve.home_assistant import Wyoming
from stapes.serve.keys import read_keys
from stapes.serve.listeners import listen, permitted_address, url_of
from stapes.serve.notes import routed_warnings
from stapes.serve.service import Service
from stapes.serve.settings import Access

_MAX_MESSAGE_BYTES = 21 << 20  # OpenAI allows 15 MiB of audio in one event, in base64
_KEEP_ALIVE_S = 30  # longer than clients keep an idle connection, or a request could cross its closing
_POLL_S = 0.05


def serve(
    service: Service, access: Access, load_options: Mapping[str, Any], say: Callable[[str], None]
) -> None:
    """Return when a signal has stopped the server. Raises whatever keeps it from starting."""
    keys = read_keys(access.api_key_file)
    address = permitted_address(access, keys)
    tls = _tls_context(access)
    for name in ("uvicorn", "python_multipart"):  # they quote what clients send
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        make_app(service, access, keys, address.public),
        http=watched_protocol(service.limits.client_timeout),
        ws="websockets-sansio",
        ws_max_size=_MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a pong waits behind the audio of a client that sends faster than we hear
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
    with ExitStack() as stack:
        listener = stack.enter_context(listen(address, access.port, "--port"))
        places = [url_of("https" if tls else "http", listener)]
        wyoming = None
        if access.wyoming is not None:
            second = stack.enter_context(listen(address, access.wyoming, "--wyoming"))
            wyoming = Wyoming(service, second, access.wyoming_networks)
            places.append(f"Wyoming at {url_of('tcp', second)}")
        stack.enter_context(routed_warnings())
        stack.enter_context(service.threads)
        say(f"listening on {', and '.join(places)}")
        server = _Server(config, service, wyoming, lambda: service.load(load_options), say)
        server.run([listener])
    if server.failure is not None:
        raise server.failure


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        service: Service,
        wyoming: Wyoming | None,
        load: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        super().__init__(config)
        self.failure: Exception | None = None
        self._service, self._wyoming, self._load, self._say = service, wyoming, load, say

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._wyoming:
            await self._wyoming.start()
        # A daemon, so that a signal need not wait for a download.
        threading.Thread(target=self._warm_up, args=[asyncio.get_running_loop()], daemon=True).start()

    def _warm_up(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self._load()
        except Exception as error:
            if not self.should_exit:
                self.failure, self.should_exit = error, True
        else:
            self._say(f"ready with {', '.join(self._service.sources)}")
            with suppress(RuntimeError):  # the loop has ended meanwhile
                loop.call_soon_threadsafe(self._service.loaded.set)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        service = self._service
        service.stopping.set()
        service.loaded.set()
        if busy := service.requests.taken + service.live.taken:
            self._say(f"stopping when the work under way ({busy}) is done; another signal stops at once")
        # Meanwhile /health still answers. uvicorn would cut the live sessions off before their last words.
        while service.requests.taken or service.live.taken:
            await asyncio.sleep(_POLL_S)
        if self._wyoming:
            await self._wyoming.stop()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            os._exit(128 + sig)  # nothing is left behind: uploads are in files without names
        self.should_exit = True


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
