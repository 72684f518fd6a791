"""Dropping connections that do nothing. uvicorn would wait for ever for a header, or for a client to read."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol


def watched_protocol(timeout_s: float) -> type[H11Protocol]:
    """HTTP that drops a client which is as stuck at one look as it was at the one before."""

    class Watched(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._looking = self.loop.call_later(timeout_s, self._look, self._stuck_at())

        def connection_lost(self, exc: Exception | None) -> None:
            self._looking.cancel()
            super().connection_lost(exc)

        def _look(self, before: object) -> None:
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
