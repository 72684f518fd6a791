"""From a live stream's utterances to the protocol's items: one for each turn, whoever ends it."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from stapes.live import Event
from stapes.serve.realtime.config import PROVISIONAL
from stapes.serve.responses import usage

_TRANSCRIPTION = "conversation.item.input_audio_transcription"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(11)}"


@dataclass(eq=False)
class _Turn:
    start_s: float
    id: str = field(default_factory=lambda: new_id("item"))
    previous_id: str | None = None
    end_s: float = 0.0
    deltas: list[str] = field(default_factory=list)
    cleared: bool = False


class TurnTracker:
    """Groups utterances into turns, and calls `emit` with the type and fields of each protocol event.

    Times are seconds of the session's audio.
    """

    def __init__(self, emit: Callable[..., None]) -> None:
        self.beta = self.provisional = False
        self.origin_s = 0.0
        """Where the present stream's clock begins."""
        self.buffer_start_s = 0.0
        """Where the last turn ended."""
        self._emit = emit
        self._open: _Turn | None = None
        self._ended: deque[_Turn] = deque()
        self._utterances: dict[int, _Turn] = {}
        """The turn of each utterance whose words are still to come."""
        self._last_id: str | None = None

    @property
    def busy(self) -> bool:
        return bool(self._utterances)

    @property
    def has_speech(self) -> bool:
        """Whether there has been speech since the last turn ended."""
        return self._open is not None

    def update(self, events: Iterable[Event], *, at_pauses: bool) -> None:
        """Follow a live stream's events. With `at_pauses`, each utterance is a turn."""
        for event in events:
            start_s, end_s = self.origin_s + event.start, self.origin_s + event.end
            if event.kind == "started":
                item = self._open = self._open or _Turn(start_s)
                self._utterances[event.utterance] = item
                if at_pauses:
                    self._emit(
                        "input_audio_buffer.speech_started", item_id=item.id, audio_start_ms=_ms(start_s)
                    )
            elif event.kind == "stopped" and at_pauses:
                item = self._utterances[event.utterance]
                self._emit("input_audio_buffer.speech_stopped", item_id=item.id, audio_end_ms=_ms(end_s))
                self.commit(end_s)
            elif event.kind in ("committed", "provisional"):
                self._add_words(self._utterances[event.utterance], event)
            elif event.kind == "ended":
                del self._utterances[event.utterance]
                self._complete()

    def commit(self, at_s: float) -> None:
        item, self._open = self._open or _Turn(self.buffer_start_s), None
        item.previous_id, self._last_id = self._last_id, item.id
        item.end_s = self.buffer_start_s = at_s
        self._ended.append(item)
        self._emit("input_audio_buffer.committed", item_id=item.id, previous_item_id=item.previous_id)
        self._emit_item("created" if self.beta else "added", item, None)
        self._complete()

    def clear(self, at_s: float) -> None:
        if self._open is not None:
            self._open.cleared = True
        self._open, self.buffer_start_s = None, at_s

    def _add_words(self, item: _Turn, event: Event) -> None:
        text = event.text if item.deltas else event.text.lstrip()
        if item.cleared:
            return
        if event.kind == "committed":
            item.deltas.append(text)
            self._emit(f"{_TRANSCRIPTION}.delta", item_id=item.id, content_index=0, delta=text)
        elif self.provisional:
            self._emit(PROVISIONAL, item_id=item.id, text=text)

    def _complete(self) -> None:
        while self._ended and self._ended[0] not in self._utterances.values():
            item = self._ended.popleft()
            text, used = "".join(item.deltas), usage(item.end_s - item.start_s)
            self._emit(
                f"{_TRANSCRIPTION}.completed", item_id=item.id, content_index=0, transcript=text, usage=used
            )
            if not self.beta:
                self._emit_item("done", item, text)

    def _emit_item(self, what: str, item: _Turn, transcript: str | None) -> None:
        message: dict[str, Any] = {
            "id": item.id,
            "object": "realtime.item",
            "type": "message",
            "status": "completed",
            "role": "user",
            "content": [{"type": "input_audio", "transcript": transcript}],
        }
        self._emit(f"conversation.item.{what}", previous_item_id=item.previous_id, item=message)


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
