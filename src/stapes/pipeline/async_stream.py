"""A recording's segments, for asyncio."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

from stapes.errors import CancelledError
from stapes.pipeline.stream import Stream
from stapes.results import Progress, Result, Segment
from stapes.util.threads import in_thread

_Value = TypeVar("_Value")
_Report: TypeAlias = Callable[[Progress], None]

_PATIENCE_S = 1.0  # for a thread to see that it is cancelled; one that waits on a silent pipe never does


class _Stop(threading.Event):
    """An event that also counts as set while the caller's is."""

    def __init__(self, callers: threading.Event | None) -> None:
        super().__init__()
        self._callers = callers

    def is_set(self) -> bool:
        return super().is_set() or (self._callers is not None and self._callers.is_set())


class AsyncStream:
    """An asynchronous iterator of segments. Cancelling its reader, closing it or dropping it ends the work.

    It waits on threads of its own: a few long recordings would use up the event loop's executor.
    """

    def __init__(
        self,
        open_stream: Callable[[_Report | None, threading.Event], Stream],
        progress: _Report | None,
        cancel: threading.Event | None,
    ) -> None:
        self._open_stream, self._progress, self._stop = open_stream, progress, _Stop(cancel)
        self._stream: Stream | None = None
        self._step: Future[Any] | None = None
        self._closed = False

    @property
    def language(self) -> str | None:
        """The spoken language, from the first segment on."""
        return self._stream.language if self._stream else None

    async def result(self) -> Result:
        """Finish the work, and return the whole transcript, with the segments that were already read."""
        if self._closed and self._stream is None:
            raise CancelledError("the stream was closed before its start")
        return await self._on_thread(Stream.result)

    async def aclose(self) -> None:
        """Stop the work, and return once the recording is no longer being read."""
        self._closed = True
        self._stop.set()
        if self._step is not None and not self._step.done():
            await asyncio.wait([_awaitable(self._step)], timeout=_PATIENCE_S)
        if self._stream is not None and (self._step is None or self._step.done()):
            self._stream.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Segment:
        if self._closed or (segment := await self._on_thread(lambda stream: next(stream, None))) is None:
            raise StopAsyncIteration
        return segment

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _on_thread(self, work: Callable[[Stream], _Value]) -> _Value:
        if self._step is not None and not self._step.done():
            raise RuntimeError("another task is reading this stream")
        report = self._progress and partial(_report_on, asyncio.get_running_loop(), self._progress)

        def run() -> _Value:
            self._stream = self._stream or self._open_stream(report, self._stop)
            return work(self._stream)

        step: Future[_Value] = in_thread("async", partial(contextvars.copy_context().run, run), daemon=True)
        self._step = step
        try:
            await asyncio.wait([_awaitable(step)])  # unlike awaiting it, this does not cancel the future
        except asyncio.CancelledError:
            await self.aclose()
            raise
        value: _Value = step.result()
        return value


def _awaitable(step: Future[_Value]) -> asyncio.Future[_Value]:
    future = asyncio.wrap_future(step)
    future.add_done_callback(asyncio.Future.exception)  # or asyncio would log an error that nobody took
    return future


def _report_on(loop: asyncio.AbstractEventLoop, report: _Report, progress: Progress) -> None:
    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(report, progress)
