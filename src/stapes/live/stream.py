"""The live stream: samples in, events out."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from stapes.dims import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.errors import CancelledError, OptionError
from stapes.live.backlog import Backlog
from stapes.live.events import Event, Kind
from stapes.live.follower import Follower, Plan
from stapes.live.gate import LONGEST_BLOCK, LONGEST_PAUSE_S, Gate, Utterance
from stapes.live.intake import Intake
from stapes.live.look import Look
from stapes.live.transcript import Heard, Transcript
from stapes.ops import Floats
from stapes.pipeline.language import LanguageFinder
from stapes.pipeline.reading import Order
from stapes.pipeline.scheduler import Task
from stapes.results import Result, Word

_FOR_RECORDINGS = ("dialogue", "track", "start", "end", "condition_on_previous_text", "progress", "cancel")
_SHORTEST_PAUSE_S, _LEAST_BUFFER_S = 0.1, 20.0
_WAKE_EVERY_S = 0.25  # on Windows, Ctrl-C cannot interrupt a wait


class Live:
    """From `Model.listen`. One thread may feed it while another reads its events.

    It has no thread of its own: the end of one look by the model, or a new block, starts the next look.
    """

    def __init__(self, order: Order) -> None:
        for name in _FOR_RECORDINGS:
            if getattr(order.options, name, None):
                raise OptionError(f"{name} is for recordings, and has no effect on a live stream")
        dims, tokenizer, _ = order.scheduler.engine.card
        order.scheduler.engine.check(replace(order.options, word_timestamps=True))
        self._order = order
        self._backlog = Backlog(dims.n_audio_ctx * SAMPLES_PER_POSITION, order.options.task == "translate")
        self._intake = Intake(order.sample_rate)
        self._gate = Gate(order.options, self._open, self._stop)
        self._finder = LanguageFinder(order.options, tokenizer)
        self._transcript = Transcript(tokenizer.encode)
        tokenizer.encode(" ")  # builds its tables now, and not in the middle of the first sentence
        self._feeding, self._changed = threading.Lock(), threading.Condition()
        self._events: deque[Event] = deque()
        self._task: Task | None = None
        self._plan: Plan | None = None
        self._failure: BaseException | None = None
        self._finished = self._closed = False
        self._buffer_s = 120.0

    @property
    def pause_s(self) -> float:
        """The quiet that ends an utterance."""
        return self._gate.pause_s

    @pause_s.setter
    def pause_s(self, seconds: float) -> None:
        self._gate.pause_s = _within("pause_s", seconds, _SHORTEST_PAUSE_S, LONGEST_PAUSE_S)

    @property
    def buffer_s(self) -> float:
        """The most sound that may wait for the model. Beyond this the oldest is dropped."""
        return self._buffer_s

    @buffer_s.setter
    def buffer_s(self, seconds: float) -> None:
        self._buffer_s = _within("buffer_s", seconds, _LEAST_BUFFER_S, math.inf)

    @property
    def behind_s(self) -> float:
        """The sound that waits for the model."""
        with self._changed:
            return self._backlog.unheard / SAMPLE_RATE

    @property
    def done(self) -> bool:
        """Whether the last event has been made."""
        with self._changed:
            return self._closed or (self._finished and not self._backlog.queue)

    def feed(self, samples: ArrayLike | bytes) -> None:
        """Add an array, or bytes of 16-bit little-endian mono PCM. This never waits for the model."""
        with self._feeding:
            self._check_open()
            for block in self._intake.take(samples):
                self._hear(block)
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
            self._abandon_look()
            self._backlog.queue.clear()
            self._transcript.end_utterance()
            self._changed.notify_all()

    def catch_up(self, within_s: float = 0.0) -> None:
        """Wait until the model is no further behind than this. For a source that is faster than speech."""
        with self._changed:
            while self._task is not None and (not within_s or self.behind_s > within_s):
                self._changed.wait(_WAKE_EVERY_S)

    def poll(self) -> list[Event]:
        """The events that are ready, without waiting."""
        with self._changed:
            if not self._events and self._failure is not None:
                raise self._failure
            events, self._events = list(self._events), deque()
            return events

    def __iter__(self) -> Iterator[Event]:
        """Wait for each event, until the stream is finished or closed."""
        while (event := self._next_event()) is not None:
            yield event

    def so_far(self) -> Result:
        """The sentences that are complete, without waiting. After `close`, all the committed words."""
        with self._changed:
            return Result(
                segments=tuple(self._transcript.segments),
                language=self._finder.language,
                language_probability=self._finder.probability,
                duration=self._gate.now / SAMPLE_RATE,
            )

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
            while not self._events:
                if self._failure is not None:
                    raise self._failure
                if self.done:
                    return None
                self._changed.wait(_WAKE_EVERY_S)
            return self._events.popleft()

    def _hear(self, samples: Floats) -> None:
        for begin in range(0, len(samples), LONGEST_BLOCK):
            with self._changed:
                if not self._closed:
                    self._gate.feed(samples[begin : begin + LONGEST_BLOCK])
                    self._make_room()

    def _flush(self, finish: bool) -> None:
        rest = self._intake.drain()
        with self._changed:
            if self._closed:
                return
            self._gate.feed(rest)
            self._gate.flush()
            if self._plan is not None and not self._backlog.followers[0].is_concluded_by(self._plan):
                self._abandon_look()  # the last look need not wait for a guess
            if not finish:
                now_s = self._gate.now / SAMPLE_RATE
                self._backlog.queue.append(
                    Event(kind="flushed", utterance=self._gate.count, start=now_s, end=now_s)
                )
            self._finished = finish
            self._advance()

    def _open(self, utterance: Utterance) -> None:
        self._backlog.add(utterance)
        self._tell("started", utterance, utterance.begin, utterance.begin)

    def _stop(self, utterance: Utterance) -> None:
        self._tell("stopped", utterance, utterance.begin, utterance.end)

    def _make_room(self) -> None:
        if self.behind_s > self._buffer_s:
            self._abandon_look()
            # Down to a half, so that there is one long gap, and not many short ones.
            for dropped in self._backlog.drop(round((self.behind_s - self._buffer_s / 2) * SAMPLE_RATE)):
                self._tell("dropped", *dropped)

    def _abandon_look(self) -> None:
        if self._task is not None:
            self._task.cancelled = True
        self._task = self._plan = None

    def _advance(self) -> None:
        while self._backlog.queue and self._task is None and self._failure is None:
            first = self._backlog.queue[0]
            if isinstance(first, Event):
                self._events.append(first)
            elif first.done:
                self._commit(first, first.guess)
                utterance, words = first.utterance, self._transcript.end_utterance()
                self._tell("ended", utterance, utterance.begin, utterance.end, words)
            else:
                self._look(self._backlog.plan(self._finder.fixed))
                break
            self._backlog.conclude_first()
        if self._events or self._task is None:
            self._changed.notify_all()

    def _look(self, plan: Plan | None) -> None:
        if plan is not None:
            look = Look(self._order, self._finder, plan.context, plan.whole)
            task = Task(look, plan.window, plan.end / SAMPLE_RATE, urgent=True, on_end=self._looked)
            self._task, self._plan = task, plan
            self._order.scheduler.submit(task)

    def _looked(self, task: Task) -> None:
        with self._changed:
            if task is not self._task or (plan := self._plan) is None:
                return
            self._task = self._plan = None
            try:
                if isinstance(task.outcome, BaseException):
                    raise task.outcome
                follower = self._backlog.followers[0]
                before = [one.word.word for one in follower.guess]
                committed = self._backlog.take(plan, task.outcome or [])
                self._commit(follower, committed)
                guess = tuple(one.word for one in follower.guess)
                if [word.word for word in guess] != ([] if committed else before) and not follower.done:
                    self._tell("provisional", follower.utterance, follower.settled, plan.end, guess)
                self._advance()
            except BaseException as error:  # for this stream's reader, and not for the scheduler
                self._failure = error
            self._changed.notify_all()

    def _commit(self, follower: Follower, heard: Sequence[Heard]) -> None:
        if words := self._transcript.add(heard):
            begin, end = (round(time_s * SAMPLE_RATE) for time_s in (words[0].start, words[-1].end))
            self._tell("committed", follower.utterance, begin, end, words)

    def _tell(
        self, kind: Kind, utterance: Utterance, begin: int, end: int, words: tuple[Word, ...] = ()
    ) -> None:
        if kind in ("provisional", "committed") and self._events and self._events[-1].kind == "provisional":
            self._events.pop()  # nobody has read it, and it is out of date
        start_s, end_s = round(begin / SAMPLE_RATE, 3), round(end / SAMPLE_RATE, 3)
        self._events.append(
            Event(kind=kind, utterance=utterance.number, start=start_s, end=end_s, words=words)
        )


def _within(name: str, seconds: float, least: float, most: float) -> float:
    if not (isinstance(seconds, int | float) and least <= seconds <= most):
        limits = f"from {least:g} to {most:g}" if most < math.inf else f"of {least:g} or more"
        raise OptionError(f"{name} must be a number of seconds {limits}, not {seconds!r}")
    return seconds
