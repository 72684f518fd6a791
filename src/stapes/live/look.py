"""One pass of the model over the newest sound. It runs on the scheduler's thread."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from stapes.engines import Alignment
from stapes.pipeline.fallback import Fallback, Verdict
from stapes.pipeline.gaps import unheard_speech
from stapes.pipeline.language import LanguageFinder
from stapes.pipeline.phrases import Phrase
from stapes.pipeline.reading import Order
from stapes.pipeline.seat import Seat
from stapes.pipeline.transcriber import Steps, Transcriber
from stapes.pipeline.windows import Window
from stapes.pipeline.words import time_by_words
from stapes.results import Segment

_TRUSTED_REPEATS = 4
# An unknown language is not settled on less sound than this, unless the model is all but certain.
_LEAST_TO_DETECT_S, _CERTAIN = 2.5, 0.95


class Context(NamedTuple):
    """The committed words at the start of a window."""

    text: str = ""
    language: str | None = None
    positions: int = 0


class Look:
    """Gives the words after the context. `whole` says that the window ends in a pause."""

    sequential = False

    def __init__(self, order: Order, finder: LanguageFinder, context: Context, whole: bool) -> None:
        self.options = replace(order.options, word_timestamps=True, condition_on_previous_text=False)
        self._engine, self._finder, self._context, self._whole = (
            order.scheduler.engine,
            finder,
            context,
            whole,
        )
        self._tokenizer = self._engine.card.tokenizer
        self._afresh = Transcriber(self._engine, self.options, order.prompt, order.glossary, finder)
        untimed = replace(self.options, timestamps=False)
        self._fallback = Fallback(self._engine.card, untimed, order.prompt, order.glossary)

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps:
        context = self._context
        if self._whole and not context.text:
            return (yield from self._afresh.transcribe(window, slot, between_layers))
        seat = Seat(self._engine, slot, self.options, between_layers)
        heard = None if context.language else self._finder.choose(window, seat)
        language = heard.language if heard else context.language or ""
        begun = self._tokenizer.encode(context.text) if context.text else []
        verdict = yield from self._fallback.decode(window, language, seat, True, _TRUSTED_REPEATS, begun)
        segments: list[Segment] = []
        spans = [(0, context.positions)]
        if verdict.decoded.tokens and not verdict.repeats and (begun or not verdict.silent):
            alignment = self._align(seat, language, begun, verdict.decoded.tokens, window)
            spans.append((0, alignment.spans[-1][1]))
            doubtful = not begun and verdict.improbable
            if heard and heard.odds and not doubtful:
                doubtful = window.duration_s < _LEAST_TO_DETECT_S and heard.odds[language] < _CERTAIN
                if not doubtful:
                    self._finder.count(heard)
            segments = self._segments(verdict, alignment, window, language, doubtful)
        if self._whole:  # after a full stop, the model may take the text for finished
            for span in unheard_speech(window, spans):
                segments += yield from self._afresh.transcribe(window.part(*span), slot, between_layers)
        return segments

    def _align(
        self, seat: Seat, language: str, begun: Sequence[int], new: Sequence[int], window: Window
    ) -> Alignment:
        opening = [*self._fallback.task_tokens(language), self._tokenizer.no_timestamps]
        spans, probability = seat.align(opening, [*begun, *new], window.positions)
        return Alignment(spans[len(begun) :], lambda index: probability(len(begun) + index))

    def _segments(
        self, verdict: Verdict, alignment: Alignment, window: Window, language: str, doubtful: bool
    ) -> list[Segment]:
        tokens = verdict.decoded.tokens
        phrase = Phrase(0.0, window.duration_s, self._tokenizer.decode(tokens), tokens)
        if not any(map(str.isalnum, self._context.text + phrase.text)) or not phrase.text.strip():
            return []
        timed = time_by_words([phrase], window, alignment, self._tokenizer)
        return [replace(one, doubtful=doubtful) for one in self._afresh.segments(timed, verdict, language)]
