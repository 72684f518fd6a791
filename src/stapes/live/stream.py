"""The live stream: samples in, events out, from any threads."""

import math
import os
import threading
from collections.abc import Iterator
from typing import Self
from weakref import WeakSet

from numpy.typing import ArrayLike

from stapes.errors import CancelledError, OptionError
from stapes.live.endpointer import LONGEST_BLOCK, LONGEST_PAUSE_S
from stapes.live.events import Event
from stapes.live.intake import Intake
from stapes.live.session import LiveSession
from stapes.ops import Floats
from stapes.pipeline.context import RequestContext
from stapes.pipeline.scheduler import FORKED, Task
from stapes.results import Result, Segment

_FOR_RECORDINGS = (
    "dialogue",
    "diarize",
    "track",
    "channel",
    "start",
    "end",
    "condition_on_previous_text",
    "progress",
    "cancel",
)
_SHORTEST_PAUSE_S, _LEAST_BUFFER_S = 0.1, 20.0
_WAKE_EVERY_S = 0.25  # on Windows, Ctrl-C cannot interrupt a wait
_streams: WeakSet["Live"] = WeakSet()


class Live:
    """A live stream, from `Model.listen`. One thread may feed it while another reads its events.

    It has no thread of its own: the end of one decode pass, or a new block, starts the next pass.
    """

    def __init__(self, request: RequestContext) -> None:
        for name in _FOR_RECORDINGS:
            if getattr(request.options, name, None):
                raise OptionError(f"{name} is for recordings, and has no effect on a live stream")
        self._session = LiveSession(request, self._on_pass_end)
        self._intake = Intake(request.sample_rate)
        self._feeding, self._changed = threading.Lock(), threading.Condition()
        self._failure: BaseException | None = None
        self._finished = self._closed = False
        _streams.add(self)

    @property
    def pause_s(self) -> float:
        """The seconds of quiet that end an utterance."""
        return self._session.endpointer.pause_s

    @pause_s.setter
    def pause_s(self, seconds: float) -> None:
        self._session.endpointer.pause_s = _within("pause_s", seconds, _SHORTEST_PAUSE_S, LONGEST_PAUSE_S)

    @property
    def buffer_s(self) -> float:
        """The most sound that may wait for the model. Beyond this the oldest is dropped."""
        return self._session.buffer_s

    @buffer_s.setter
    def buffer_s(self, seconds: float) -> None:
        self._session.buffer_s = _within("buffer_s", seconds, _LEAST_BUFFER_S, math.inf)

    @property
    def behind_s(self) -> float:
        """The seconds of sound that wait for the model."""
        with self._changed:
            return self._session.behind_s

    @property
    def done(self) -> bool:
        """Whether the last event has been made."""
        with self._changed:
            return self._closed or (self._finished and not self._session.has_more)

    def feed(self, samples: ArrayLike | bytes) -> None:
        """Add an array, or bytes of 16-bit little-endian mono PCM. This never waits for the model."""
        with self._feeding:
            self._check_open()
            for block in self._intake.convert(samples):
                self._feed_blocks(block)
            with self._changed:
                self._advance()

    def flush(self) -> None:
        """End the utterance here, as a pause would. A `flushed` event follows its last words."""
        with self._feeding:
            self._check_open()
            self._flush(finish=False)

    def finish(self) -> None:
        """Say that no more audio will come. The events end after the last words."""
        with self._feeding:
            if not (self._finished or self._closed):
                self._flush(finish=True)

    def close(self) -> None:
        """Stop at once, and give up the words that are not committed."""
        with self._changed:
            self._closed = True
            self._session.abort()
            self._changed.notify_all()

    def catch_up(self, within_s: float = 0.0) -> None:
        """Wait until the model is no further behind than this. For a source that is faster than speech."""
        with self._changed:
            while self._session.is_decoding and (not within_s or self.behind_s > within_s):
                if self._failure is not None:
                    raise self._failure
                self._changed.wait(_WAKE_EVERY_S)

    def poll(self) -> list[Event]:
        """Return the events that are ready, without waiting."""
        with self._changed:
            if not (events := list(self._session.events)) and self._failure is not None:
                raise self._failure
            self._session.events.clear()
            return events

    def __iter__(self) -> Iterator[Event]:
        """Wait for each event, until the stream is finished or closed."""
        while (event := self._next_event()) is not None:
            yield event

    def so_far(self) -> Result:
        """Return the complete sentences, without waiting; after `close`, all the committed words."""
        with self._changed:
            return self._session.so_far()

    def result(self) -> Result:
        """Finish, wait for the last words, and give the whole transcript."""
        self.finish()
        self.catch_up()
        if self._failure is not None:
            raise self._failure
        return self.so_far()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._failure is not None:
            raise self._failure
        if self._finished or self._closed:
            raise CancelledError(f"the live stream is {'closed' if self._closed else 'finished'}")

    def _next_event(self) -> Event | None:
        with self._changed:
            while not self._session.events:
                if self._failure is not None:
                    raise self._failure
                if self.done:
                    return None
                self._changed.wait(_WAKE_EVERY_S)
            return self._session.events.popleft()

    def _feed_blocks(self, samples: Floats) -> None:
        for begin in range(0, len(samples), LONGEST_BLOCK):
            with self._changed:
                if not self._closed:
                    self._session.feed(samples[begin : begin + LONGEST_BLOCK])

    def _flush(self, finish: bool) -> None:
        rest = self._intake.drain()
        with self._changed:
            if not self._closed:
                self._session.flush(rest, announce=not finish)
                self._finished = finish
                self._advance()

    def _advance(self) -> None:
        if self._failure is None:
            self._session.advance()
        if self._session.events or not self._session.is_decoding:
            self._changed.notify_all()

    def _on_pass_end(self, task: Task[list[Segment]]) -> None:
        with self._changed:
            try:
                self._session.finish_pass(task)
            except BaseException as error:  # for this stream's reader, and not for the scheduler
                self._failure = error
            self._changed.notify_all()

    def _disown(self) -> None:
        """Fail in a forked child, where no pass will end, and no thread will release a lock."""
        self._feeding, self._changed = threading.Lock(), threading.Condition()
        if not self.done and self._failure is None:
            self._failure = CancelledError(f"the live stream cannot go on: {FORKED}")


def _after_fork() -> None:
    for stream in _streams:
        stream._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _within(name: str, seconds: float, least: float, most: float) -> float:
    if not (isinstance(seconds, int | float) and least <= seconds <= most):
        limits = f"from {least:g} to {most:g}" if most < math.inf else f"of {least:g} or more"
        raise OptionError(f"{name} must be a number of seconds {limits}, not {seconds!r}")
    return seconds
