"""Prefetching the recordings of one call, far enough to keep the batch full and no further."""

from collections import deque
from collections.abc import Iterator

from stapes.pipeline.sources import WindowSource


class ReadAhead:
    def __init__(self, sources: Iterator[WindowSource], capacity: int) -> None:
        """`capacity` is the number of windows in the engine's batch."""
        self._sources: Iterator[WindowSource] | None = sources
        self._upcoming: deque[WindowSource] = deque()
        self._failure: Exception | None = None
        self._begun = False
        self._limit = 2 * capacity

    def next_source(self) -> WindowSource | None:
        if self._upcoming or self._add_source():
            self._upcoming[0].urgent, self._begun = not self._begun, True
            return self._upcoming.popleft()
        if self._failure is not None:
            raise self._failure
        return None

    def read_more(self, current: WindowSource) -> bool:
        """Read a block of `current`, or else of a later recording. Return False if none is needed."""
        if not current.finished and not current.queue:
            current.read_block()
            return True
        sources = [current, *self._upcoming]
        if sum(not queued.task.done for source in sources for queued in source.queue) >= self._limit:
            return False
        unread = next((source for source in sources if not source.finished), None)
        if unread is not None:
            unread.read_block()
            return True
        # Recordings that give no windows, or whose results nobody reads, must not pile up either.
        return len(self._upcoming) < 8 * self._limit and self._add_source()

    def cancel(self) -> None:
        self._sources = None
        for source in self._upcoming:
            source.cancel()
        self._upcoming.clear()

    def _add_source(self) -> bool:
        try:
            if self._sources is not None:
                self._upcoming.append(next(self._sources))
        except StopIteration:
            self._sources = None
        except Exception as error:  # the caller's iterable failed, which is no fault of the recordings before
            self._sources, self._failure = None, error
        return self._sources is not None
