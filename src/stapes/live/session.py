"""From sound to events: utterances are gated, looked at by the model one look at a time, and committed."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from stapes.live.endpointer import Endpointer, Utterance
from stapes.live.events import Event, Kind
from stapes.live.incremental_decoder import IncrementalDecoder
from stapes.live.local_agreement import DecodePass, LocalAgreement
from stapes.live.transcript import LiveWord, Transcript
from stapes.live.utterance_queue import UtteranceQueue
from stapes.ops import Floats
from stapes.pipeline.scheduler import Task
from stapes.pipeline.sources import RequestContext
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.results import Result, Word
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION


class LiveSession:
    """It never waits, and its owner does the locking."""

    def __init__(self, order: RequestContext, on_look_end: Callable[[Task], None]) -> None:
        """`on_look_end` is called on the scheduler's thread, and must pass the task on to `take_look`."""
        dims, tokenizer, _ = order.scheduler.engine.card
        order.scheduler.engine.check(replace(order.options, word_timestamps=True))
        self.events: deque[Event] = deque()
        self.buffer_s = 120.0
        self.gate = Endpointer(order.options, self._open, self._close)
        self._order, self._on_look_end = order, on_look_end
        self._backlog = UtteranceQueue(
            dims.n_audio_ctx * SAMPLES_PER_POSITION, order.options.task == "translate"
        )
        self._finder = LanguageTracker(order.options, tokenizer)
        self._transcript = Transcript(tokenizer.encode)
        tokenizer.encode(" ")  # builds its tables now, and not in the middle of the first sentence
        self._task: Task | None = None
        self._plan: DecodePass | None = None

    @property
    def behind_s(self) -> float:
        return self._backlog.unheard / SAMPLE_RATE

    @property
    def is_looking(self) -> bool:
        return self._task is not None

    @property
    def has_more(self) -> bool:
        """Whether the sound so far will give more events."""
        return bool(self._backlog.queue)

    def hear(self, block: Floats) -> None:
        self.gate.feed(block)
        self._make_room()

    def flush(self, rest: Floats, *, announce: bool) -> None:
        """End the utterance after these last samples."""
        self.gate.feed(rest)
        self.gate.flush()
        if self._plan is not None and not self._backlog.followers[0].is_concluded_by(self._plan):
            self._abandon_look()  # the last look need not wait for a guess
        if announce:
            now_s = self.gate.now / SAMPLE_RATE
            self._backlog.queue.append(
                Event(kind="flushed", utterance=self.gate.count, start=now_s, end=now_s)
            )

    def advance(self) -> None:
        """Tell of all that is complete, and start the next look if one is due."""
        while self._backlog.queue and self._task is None:
            first = self._backlog.queue[0]
            if isinstance(first, Event):
                self.events.append(first)
            elif first.done:
                self._commit(first, first.guess)
                utterance, words = first.utterance, self._transcript.end_utterance()
                self._tell("ended", utterance, utterance.begin, utterance.end, words)
            else:
                self._look(self._backlog.plan(self._finder.fixed))
                break
            self._backlog.conclude_first()

    def take_look(self, task: Task) -> None:
        """Raises what the look raised, unless it was abandoned."""
        if task is not self._task or (plan := self._plan) is None:
            return
        self._task = self._plan = None
        if isinstance(task.outcome, BaseException):
            raise task.outcome
        follower = self._backlog.followers[0]
        before = [one.word.word for one in follower.guess]
        committed = self._backlog.take(plan, task.outcome or [])
        self._commit(follower, committed)
        guess = tuple(one.word for one in follower.guess)
        if [word.word for word in guess] != ([] if committed else before) and not follower.done:
            self._tell("provisional", follower.utterance, follower.settled, plan.end, guess)
        self.advance()

    def give_up(self) -> None:
        """Keep only the words that are committed."""
        self._abandon_look()
        self._backlog.queue.clear()
        self._transcript.end_utterance()

    def so_far(self) -> Result:
        return Result(
            segments=tuple(self._transcript.segments),
            language=self._finder.language,
            language_probability=self._finder.probability,
            duration=self.gate.now / SAMPLE_RATE,
        )

    def _open(self, utterance: Utterance) -> None:
        self._backlog.add(utterance)
        self._tell("started", utterance, utterance.begin, utterance.begin)

    def _close(self, utterance: Utterance) -> None:
        self._tell("stopped", utterance, utterance.begin, utterance.end)

    def _make_room(self) -> None:
        if self.behind_s > self.buffer_s:
            self._abandon_look()
            # Down to a half, so that there is one long gap, and not many short ones.
            for dropped in self._backlog.drop(round((self.behind_s - self.buffer_s / 2) * SAMPLE_RATE)):
                self._tell("dropped", *dropped)

    def _abandon_look(self) -> None:
        if self._task is not None:
            self._task.cancelled = True
        self._task = self._plan = None

    def _look(self, plan: DecodePass | None) -> None:
        if plan is not None:
            look = IncrementalDecoder(self._order, self._finder, plan.context, plan.whole)
            task = Task(look, plan.window, plan.end / SAMPLE_RATE, urgent=True, on_end=self._on_look_end)
            self._task, self._plan = task, plan
            self._order.scheduler.submit(task)

    def _commit(self, follower: LocalAgreement, heard: Sequence[LiveWord]) -> None:
        if words := self._transcript.add(heard):
            begin, end = (round(time_s * SAMPLE_RATE) for time_s in (words[0].start, words[-1].end))
            self._tell("committed", follower.utterance, begin, end, words)

    def _tell(
        self, kind: Kind, utterance: Utterance, begin: int, end: int, words: tuple[Word, ...] = ()
    ) -> None:
        if kind in ("provisional", "committed") and self.events and self.events[-1].kind == "provisional":
            self.events.pop()  # nobody has read it, and it is out of date
        start_s, end_s = round(begin / SAMPLE_RATE, 3), round(end / SAMPLE_RATE, 3)
        self.events.append(
            Event(kind=kind, utterance=utterance.number, start=start_s, end=end_s, words=words)
        )
