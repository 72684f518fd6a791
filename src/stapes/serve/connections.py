"""Closing connections in time: uvicorn alone would wait for ever on some, and not long enough on others."""

import asyncio
from contextlib import suppress
from typing import Any, TypeAlias, cast
from weakref import WeakValueDictionary

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

_LINGER_S = 5.0
_Endpoints: TypeAlias = tuple[tuple[Any, ...], ...]


class StallTimeout:
    """Drops a client that does not finish its headers, or does not read its response.

    Only the transport shows the second, and only the application knows whether a request is running.
    So give uvicorn both: this object as its application, and `protocol` as its `http` setting.
    """

    def __init__(self, app: ASGIApp, timeout_s: float) -> None:
        self._app = app
        connections = self._connections = WeakValueDictionary[_Endpoints, _WatchedProtocol]()

        class HttpProtocol(_WatchedProtocol):
            def __init__(self, *arguments: Any, **keywords: Any) -> None:
                super().__init__(H11Protocol(*arguments, **keywords), timeout_s, connections)

        self.protocol = HttpProtocol

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (connection := self._connections.get(_endpoints(scope["client"], scope["server"]))) is None:
            return await self._app(scope, receive, send)  # the client has left already
        connection.begun += 1
        try:
            await self._app(scope, receive, send)
        finally:
            connection.ended += 1


class _WatchedProtocol(asyncio.Protocol):
    """Passes everything on to an HTTP protocol, and aborts a connection that is stalled at two checks."""

    def __init__(
        self,
        http: asyncio.Protocol,
        timeout_s: float,
        connections: "WeakValueDictionary[_Endpoints, _WatchedProtocol]",
    ) -> None:
        self.begun = self.ended = 0
        """The counts of requests. A WebSocket is one long request, and so it may be silent."""
        self._http, self._timeout_s, self._connections = http, timeout_s, connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, info = cast(asyncio.Transport, transport), transport.get_extra_info
        self._socket = info("socket")
        self._connections[_endpoints(info("peername"), info("sockname"))] = self
        self._schedule_check((0, 0))
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def _schedule_check(self, waiting_at: tuple[int, int] | None) -> None:
        """`waiting_at` is the requests begun and the bytes unsent, or None if the next move is ours."""
        self._timer = asyncio.get_running_loop().call_later(self._timeout_s, self._check, waiting_at)

    def _check(self, before: tuple[int, int] | None) -> None:
        if self._socket.fileno() < 0:  # after an upgrade, only the WebSocket's protocol is told of the end
            return
        unsent = self._transport.get_write_buffer_size()
        waiting_at = (self.begun, unsent) if unsent or self.begun == self.ended else None
        if waiting_at is not None and waiting_at == before:
            self._transport.abort()
        else:
            self._schedule_check(waiting_at)


def _endpoints(*addresses: tuple[Any, ...] | None) -> _Endpoints:
    """Return the hosts and ports, by which both a transport and an ASGI scope know a connection."""
    return tuple(tuple(address or ())[:2] for address in addresses)


class LingeringClose:
    """Lets a refused upload finish before the close, as nginx does, or the client would see only a reset."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        closes = (
            scope["http_version"] == "1.0" or "close" in Headers(scope=scope).get("connection", "").lower()
        )
        if scope["type"] != "http" or not closes:
            await self._app(scope, receive, send)
            return
        uploading = True

        async def receive_on() -> Message:
            nonlocal uploading
            uploading = (message := await receive()).get("more_body", False)
            return message

        async def send_on(message: Message) -> None:
            if uploading and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_S):
                        while uploading:
                            await receive_on()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_on, send_on)
