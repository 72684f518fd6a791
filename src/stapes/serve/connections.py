"""The ends of connections, where uvicorn alone would wait for ever, or not long enough."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

_LINGER_S = 5.0


def watched_protocol(timeout_s: float) -> type[H11Protocol]:
    """HTTP that drops a client which does not finish its headers, or does not read its answer."""

    class Watched(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._looking = self.loop.call_later(timeout_s, self._look, self._stuck_at())

        def connection_lost(self, exc: Exception | None) -> None:
            self._looking.cancel()
            super().connection_lost(exc)

        def _look(self, before: object) -> None:
            """Drop the client if it is stuck just where it was at the look before."""
            if (now := self._stuck_at()) is not None and now == before:
                self.transport.abort()
            elif now is not None or not self.transport.is_closing():
                self._looking = self.loop.call_later(timeout_s, self._look, now)

        def _stuck_at(self) -> object:
            """What the client owes us, or None if the next move is ours."""
            if unread := self.transport.get_write_buffer_size():
                return self.cycle, unread
            if self.transport.get_protocol() is not self:  # a WebSocket now, which may well be silent
                return None
            return (self.cycle, "a request") if self.cycle is None or self.cycle.response_complete else None

    return Watched


class Linger:
    """Lets a refused upload finish before its connection is closed, or the client would see only a reset."""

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
