"""From sound to events: utterances are endpointed, decoded one pass at a time, and committed."""

from collections import deque
from collections.abc import Callable, Sequence

from stapes.live.endpointer import Endpointer, Utterance
from stapes.live.events import Event, Kind
from stapes.live.local_agreement import DecodePass, LocalAgreement
from stapes.live.transcript import LiveWord, Transcript
from stapes.live.utterance_queue import UtteranceQueue
from stapes.ops import Floats
from stapes.options import is_replacement
from stapes.pipeline.context import RequestContext
from stapes.pipeline.scheduler import Task
from stapes.results import Result, Segment, Word
from stapes.units import SAMPLE_RATE


class LiveSession:
    """The state of a live stream. No method blocks, and the owner does the locking."""

    def __init__(self, request: RequestContext, on_pass_end: Callable[[Task[list[Segment]]], None]) -> None:
        """`on_pass_end` is called on the scheduler's thread, and must hand the task to `finish_pass`."""
        recognizer, vocabulary = request.recognizer, request.recognizer.vocabulary
        self.events: deque[Event] = deque()
        self.buffer_s = 120.0
        self.endpointer = Endpointer(request.options, self._open, self._close)
        self._request, self._on_pass_end, self._made_with = request, on_pass_end, request.made_with
        self._utterances = UtteranceQueue(recognizer.window_samples, request.options.task == "translate")
        self._passes = recognizer.new_live_passes()
        self._transcript = Transcript(vocabulary.encode)
        self._replacer = None
        if any(map(is_replacement, request.options.glossary)):
            from stapes.live.replacing import LiveReplacer

            self._replacer = LiveReplacer(request.options.glossary)
        vocabulary.encode(" ")  # builds its tables now, and not in the middle of the first sentence
        self._task: Task[list[Segment]] | None = None
        self._pass: DecodePass | None = None

    @property
    def behind_s(self) -> float:
        return self._utterances.undecoded / SAMPLE_RATE

    @property
    def is_decoding(self) -> bool:
        return self._task is not None

    @property
    def has_more(self) -> bool:
        """Whether the sound so far will give more events."""
        return bool(self._utterances.entries)

    def feed(self, block: Floats) -> None:
        self.endpointer.feed(block)
        self._make_room()

    def flush(self, rest: Floats, *, announce: bool) -> None:
        """End the utterance after these last samples."""
        self.endpointer.feed(rest)
        self.endpointer.flush()
        if self._pass is not None and not self._utterances.agreements[0].is_concluded_by(self._pass):
            self._abandon_pass()  # the final pass need not wait for a provisional one
        if announce:
            now_s = self.endpointer.now / SAMPLE_RATE
            self._utterances.entries.append(
                Event(kind="flushed", utterance=self.endpointer.count, start=now_s, end=now_s)
            )

    def advance(self) -> None:
        """Emit the events of all that is complete, and start the next pass if one is due."""
        while self._utterances.entries and self._task is None:
            first = self._utterances.entries[0]
            if isinstance(first, Event):
                self.events.append(first)
            elif first.done:
                self._commit(first, first.hypothesis, is_last=True)
                utterance, words = first.utterance, self._transcript.end_utterance()
                self._emit("ended", utterance, utterance.begin, utterance.end, words)
            else:
                self._start_pass(self._utterances.next_pass(self._passes.uses_earlier))
                break
            self._utterances.conclude_first()

    def finish_pass(self, task: Task[list[Segment]]) -> None:
        """Apply the outcome of a pass, or raise its error. An abandoned pass is ignored."""
        if task is not self._task or (decode_pass := self._pass) is None:
            return
        self._task = self._pass = None
        segments = task.result()
        agreement = self._utterances.agreements[0]
        previous = [one.word.word for one in agreement.hypothesis]
        committed = self._utterances.update(decode_pass, segments)
        self._commit(agreement, committed)
        hypothesis = tuple(one.word for one in agreement.hypothesis)
        if [word.word for word in hypothesis] != ([] if committed else previous) and not agreement.done:
            self._emit(
                "provisional", agreement.utterance, agreement.committed_to, decode_pass.end, hypothesis
            )
        self.advance()

    def abort(self) -> None:
        """Stop decoding, and keep only the words that are committed."""
        self._abandon_pass()
        self._utterances.entries.clear()
        if self._replacer is not None:
            self._transcript.add(self._replacer.add([], is_last=True))
        self._transcript.end_utterance()

    def so_far(self) -> Result:
        return Result(
            segments=tuple(self._transcript.segments),
            language=self._passes.language,
            language_probability=self._passes.language_probability,
            duration=self.endpointer.now / SAMPLE_RATE,
            task=self._request.options.task,
            made_with=self._made_with,
        )

    def _open(self, utterance: Utterance) -> None:
        self._utterances.add(utterance)
        self._emit("started", utterance, utterance.begin, utterance.begin)

    def _close(self, utterance: Utterance) -> None:
        self._emit("stopped", utterance, utterance.begin, utterance.end)

    def _make_room(self) -> None:
        if self.behind_s > self.buffer_s:
            self._abandon_pass()
            # Down to a half, so that there is one long gap, and not many short ones.
            for dropped in self._utterances.drop(round((self.behind_s - self.buffer_s / 2) * SAMPLE_RATE)):
                self._emit("dropped", *dropped)

    def _abandon_pass(self) -> None:
        if self._task is not None:
            self._task.cancelled = True
        self._task = self._pass = None

    def _start_pass(self, decode_pass: DecodePass | None) -> None:
        if decode_pass is not None:
            decoder = self._passes.decoder(decode_pass.context, decode_pass.ends_in_pause)
            task = Task(decoder, decode_pass.window, urgent=True, on_end=self._on_pass_end)
            self._task, self._pass = task, decode_pass
            self._request.scheduler.submit(task)

    def _commit(self, agreement: LocalAgreement, new: Sequence[LiveWord], *, is_last: bool = False) -> None:
        if self._replacer is not None:
            new = self._replacer.add(new, is_last=is_last)
        if words := self._transcript.add(new):
            begin, end = (round(time_s * SAMPLE_RATE) for time_s in (words[0].start, words[-1].end))
            self._emit("committed", agreement.utterance, begin, end, words)

    def _emit(
        self, kind: Kind, utterance: Utterance, begin: int, end: int, words: tuple[Word, ...] = ()
    ) -> None:
        if kind in ("provisional", "committed") and self.events and self.events[-1].kind == "provisional":
            self.events.pop()  # nobody has read it, and it is out of date
        start_s, end_s = round(begin / SAMPLE_RATE, 3), round(end / SAMPLE_RATE, 3)
        self.events.append(
            Event(kind=kind, utterance=utterance.number, start=start_s, end=end_s, words=words)
        )
