"""One pass of the model over the newest sound. It runs on the scheduler's thread."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stapes.engines import Alignment, DecodeRequest, DecodeResult
from stapes.ops import Floats
from stapes.pipeline.checks.skipped_speech import unheard_speech
from stapes.pipeline.sources import RequestContext
from stapes.pipeline.whisper.decoder import Steps, WhisperDecoder
from stapes.pipeline.whisper.encoder_slot import EncoderSlot
from stapes.pipeline.whisper.fallback import Fallback, Verdict
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.whisper.words import time_by_words
from stapes.pipeline.windows import Window
from stapes.results import Segment

_TRUSTED_REPEATS = 4
# An unknown language is not settled on less sound than this, unless the model is all but certain.
_LEAST_TO_DETECT_S, _CERTAIN = 2.5, 0.95


class CommittedAudio(NamedTuple):
    """Sound, and the words that were committed for it."""

    samples: Floats
    text: str


class CommittedContext(NamedTuple):
    """What the model is told of a window, so that it decodes only the rest."""

    text: str = ""
    """Committed for the window's first `positions`."""
    positions: int = 0
    language: str | None = None
    before: Sequence[CommittedAudio] = ()
    """The last utterances, without the silence between them."""


class IncrementalDecoder:
    """Gives the words after the context. `whole` says that the window ends in a pause."""

    sequential = False

    def __init__(
        self, order: RequestContext, finder: LanguageTracker, context: CommittedContext, whole: bool
    ) -> None:
        self.options = replace(order.options, word_timestamps=True)
        self._engine, self._finder = order.scheduler.engine, finder
        self._context, self._whole = context, whole
        self._tokenizer = self._engine.card.tokenizer
        self._afresh = WhisperDecoder(self._engine, self.options, order.prompt, order.glossary, finder)
        self._room = self._engine.card.dims.n_text_ctx * 3 // 4 - len(order.prompt)  # for committed tokens
        untimed = replace(self.options, timestamps=False)
        self._fallback = Fallback(self._engine.card, untimed, order.prompt, order.glossary)

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps:
        context, seat = self._context, EncoderSlot(self._engine, slot, self.options, between_layers)
        alone: list[Segment] = []
        if not context.text:
            # After real speech the model believes any sound, so a new one is first judged by itself.
            alone = yield from (
                self._afresh.transcribe(window, slot, between_layers)
                if self._whole
                else self._begin(window, seat)
            )
            if not (alone and context.before):
                return alone
        segments, heard_to = yield from self._go_on(window, seat)
        if not context.text and (not segments or (alone[0].doubtful and not self._whole)):
            return alone
        if self._whole:  # after a full stop, the model may take the text for finished
            for span in unheard_speech(window, [(0, max(heard_to, context.positions))]):
                segments += yield from self._afresh.transcribe(window.part(*span), slot, between_layers)
        return segments

    def _begin(self, window: Window, seat: EncoderSlot) -> Steps:
        heard = self._finder.choose(window, seat)
        verdict = yield from self._fallback.decode(window, heard.language, seat, True, _TRUSTED_REPEATS)
        text = self._tokenizer.decode(verdict.decoded.tokens)
        if verdict.silent or verdict.repeats or not any(map(str.isalnum, text)):
            return []
        unsure = window.duration_s < _LEAST_TO_DETECT_S and heard.odds.get(heard.language, 1.0) < _CERTAIN
        if not (doubtful := unsure or verdict.improbable):
            self._finder.count(heard)
        alignment = seat.align(self._opening(heard.language), verdict.decoded.tokens, window.positions)
        segments = self._segments(verdict, alignment, window, heard.language)
        return [replace(one, doubtful=doubtful) for one in segments]

    def _go_on(
        self, window: Window, seat: EncoderSlot
    ) -> Generator[DecodeRequest, DecodeResult, tuple[list[Segment], int]]:
        """Also gives the position at which the words end."""
        text, _, language, before = self._context
        language = language or self._finder.choose(window, seat).language
        joined = Window(np.concatenate([*(one.samples for one in before), window.samples]), window.pieces)
        begun = self._tokenizer.encode("".join(one.text for one in before) + text)[-self._room :]
        verdict = yield from self._fallback.decode(joined, language, seat, True, _TRUSTED_REPEATS, begun)
        if verdict.repeats or not self._tokenizer.decode(new := verdict.decoded.tokens).strip():
            return [], 0
        spans, probability = seat.align(self._opening(language), [*begun, *new], joined.positions)
        lead = joined.positions - window.positions
        spans = [(max(0, begin - lead), max(1, end - lead)) for begin, end in spans[len(begun) :]]
        alignment = Alignment(spans, lambda index: probability(len(begun) + index))
        segments = self._segments(verdict, alignment, window, language)
        return [replace(one, doubtful=False) for one in segments], spans[-1][1]

    def _opening(self, language: str) -> list[int]:
        return [*self._fallback.task_tokens(language), self._tokenizer.no_timestamps]

    def _segments(
        self, verdict: Verdict, alignment: Alignment, window: Window, language: str
    ) -> list[Segment]:
        tokens = verdict.decoded.tokens
        phrase = Phrase(0.0, window.duration_s, self._tokenizer.decode(tokens), tokens)
        timed = time_by_words([phrase], window, alignment, self._tokenizer)
        return self._afresh.segments(timed, verdict, language)
