"""Where the words of `stapes listen` go: to standard output at once, and to a file every few seconds."""

import sys
import time
from contextlib import ExitStack, suppress
from typing import Self

from stapes.batch.outputs import STDOUT, write_output
from stapes.batch.plan import BatchPlan
from stapes.cli import console
from stapes.cli.delivery import Delivery
from stapes.cli.live.captions import Captions
from stapes.errors import OutputError
from stapes.live.multi_speaker import Conversation
from stapes.util.notices import muted
from stapes.writers import new_writer, render_bytes

_SAVE_EVERY_S = 5.0
_LATE_S = 90.0  # more than a pipe is read ahead
_SAVING_SHARE = 0.02  # of the time, at most, however long the transcript grows


class LiveOutput:
    def __init__(self, plan: BatchPlan, conversation: Conversation) -> None:
        self.failed = self._late = False
        self._plan, self._conversation = plan, conversation
        (self._job,), (format,) = plan.jobs, plan.formats
        self._to_file = plan.stream != STDOUT
        format = "txt" if self._to_file else format
        self._writer = new_writer(format, **({} if self._to_file else plan.limits))
        # Words can be shown one by one, but several speakers' would be mixed, and a cue needs its end.
        self._by_word = format == "txt" and len(conversation.speakers) == 1
        self._captions = Captions(self._print)
        self._stack = ExitStack()
        # No audio is kept, so the only file that may be lost is this call's own last version.
        self._saved_digest: str | None = None
        self._save_at_s, self._unsaved, self._printing = 0.0, False, sys.stdout is not None

    def __enter__(self) -> Self:
        self._delivery = self._stack.enter_context(Delivery(self._plan, verbose=False))
        self._stack.callback(self._deliver)
        self._stack.enter_context(self._captions)
        self._captions.add_lines(self._writer.begin())
        return self

    def __exit__(self, *exception: object) -> None:
        """Keep the words so far, however the listening ended."""
        with self._stack:
            for speaker in self._conversation.speakers:
                speaker.live.close()
            self._add_sentences()
            self._captions.add_lines(self._writer.end(self._conversation.result()))

    def update(self) -> bool:
        """Show and save the new events, and return whether the streams have ended."""
        speakers = self._conversation.speakers
        over, events = all(speaker.live.done for speaker in speakers), []
        for speaker in speakers:
            events += speaker.poll()
        if not self._late and any(speaker.live.behind_s > _LATE_S for speaker in speakers):
            self._late = True
            console.warning("the model cannot keep up, so words come late; try a smaller --model")
        for event in events:
            if event.kind == "dropped":
                self.failed = True
                times = f"{console.clock(event.start)} to {console.clock(event.end)}"
                console.warning(f"skipped {times} to keep up; try a smaller --model")
            elif self._by_word and event.kind == "committed":
                self._captions.add_words([word.word for word in event.words])
            elif self._by_word and event.kind == "ended":
                self._captions.end_line()
        if events:
            self._add_sentences()
            provisional = "".join(word.word for word in speakers[0].provisional)
            self._captions.show_provisional(provisional if self._by_word else self._conversation.pending_text)
        if self._unsaved and time.monotonic() >= self._save_at_s:
            self._save()
        return over

    def _add_sentences(self) -> None:
        for segment in self._conversation.take_sentences():
            self._unsaved = True
            if not self._by_word:
                self._captions.add_lines(self._writer.add(segment))

    def _save(self) -> None:
        began = time.monotonic()
        for format, path in self._job.files.items():
            with muted():  # the last save gives the writer's warnings
                data = render_bytes(
                    self._conversation.result(), format, **self._plan.limits_for(self._job, format)
                )
            with suppress(OutputError):  # the last try says so, and prints the transcript
                self._saved_digest = write_output(path, data, None, self._saved_digest)
        self._unsaved = False
        self._save_at_s = began + max(_SAVE_EVERY_S, (time.monotonic() - began) / _SAVING_SHARE)

    def _deliver(self) -> None:
        if self._job.files or self._to_file:
            self._delivery.deliver(self._job, self._conversation.result(), previous=self._saved_digest)
        self.failed |= self._delivery.went_astray

    def _print(self, text: str) -> None:
        try:
            if self._printing:
                sys.stdout.write(text)
                sys.stdout.flush()
        except OSError:
            self._printing = False
            if not self._to_file:
                raise
