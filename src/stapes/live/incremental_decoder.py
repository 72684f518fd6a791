"""One decode pass over a growing utterance, with its committed words as a forced prefix."""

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
    """The end of an earlier utterance, and the words that were committed for it."""

    samples: Floats
    text: str


class CommittedContext(NamedTuple):
    """What the model is told of a window, so that it decodes only the rest."""

    text: str = ""
    """The words that are committed for the window's first `positions`."""
    positions: int = 0
    language: str | None = None
    earlier: Sequence[CommittedAudio] = ()
    """The last utterances, without the silence between them."""


class IncrementalDecoder:
    """Decodes the words that follow the committed context. It runs on the scheduler's thread."""

    sequential = False

    def __init__(
        self,
        request: RequestContext,
        languages: LanguageTracker,
        context: CommittedContext,
        ends_in_pause: bool,
    ) -> None:
        self.options = replace(request.options, word_timestamps=True)
        self._engine, self._languages = request.scheduler.engine, languages
        self._context, self._ends_in_pause = context, ends_in_pause
        self._tokenizer = self._engine.card.tokenizer
        self._standalone = WhisperDecoder(
            self._engine, self.options, request.prompt, request.glossary, languages
        )
        self._prefix_limit = self._engine.card.dims.n_text_ctx * 3 // 4 - len(request.prompt)
        untimed = replace(self.options, timestamps=False)
        self._fallback = Fallback(self._engine.card, untimed, request.prompt, request.glossary)

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps:
        context, encoder = self._context, EncoderSlot(self._engine, slot, self.options, between_layers)
        alone: list[Segment] = []
        if not context.text:
            # After real speech the model believes any sound, so a new one is first judged by itself.
            alone = yield from (
                self._standalone.transcribe(window, slot, between_layers)
                if self._ends_in_pause
                else self._decode_start(window, encoder)
            )
            if not (alone and context.earlier):
                return alone
        segments, decoded_to = yield from self._decode_continuation(window, encoder)
        if not context.text and (not segments or (alone[0].doubtful and not self._ends_in_pause)):
            return alone
        if self._ends_in_pause:  # after a full stop, the model may take the text for finished
            for span in unheard_speech(window, [(0, max(decoded_to, context.positions))]):
                segments += yield from self._standalone.transcribe(window.part(*span), slot, between_layers)
        return segments

    def _decode_start(self, window: Window, encoder: EncoderSlot) -> Steps:
        detected = self._languages.choose(window, encoder)
        verdict = yield from self._fallback.decode(window, detected.language, encoder, True, _TRUSTED_REPEATS)
        text = self._tokenizer.decode(verdict.decoded.tokens)
        if verdict.silent or verdict.repeats or not any(map(str.isalnum, text)):
            return []
        unsure = (
            window.duration_s < _LEAST_TO_DETECT_S and detected.odds.get(detected.language, 1.0) < _CERTAIN
        )
        if not (doubtful := unsure or verdict.improbable):
            self._languages.count(detected)
        alignment = encoder.align(
            self._sot_sequence(detected.language), verdict.decoded.tokens, window.positions
        )
        segments = self._segments(verdict, alignment, window, detected.language)
        return [replace(one, doubtful=doubtful) for one in segments]

    def _decode_continuation(
        self, window: Window, encoder: EncoderSlot
    ) -> Generator[DecodeRequest, DecodeResult, tuple[list[Segment], int]]:
        """Return the segments that follow the committed text, and the position at which they end."""
        text, _, language, earlier = self._context
        language = language or self._languages.choose(window, encoder).language
        joined = Window(np.concatenate([*(one.samples for one in earlier), window.samples]), window.pieces)
        prefix = self._tokenizer.encode("".join(one.text for one in earlier) + text)[-self._prefix_limit :]
        verdict = yield from self._fallback.decode(joined, language, encoder, True, _TRUSTED_REPEATS, prefix)
        if verdict.repeats or not self._tokenizer.decode(new := verdict.decoded.tokens).strip():
            return [], 0
        spans, probability = encoder.align(self._sot_sequence(language), [*prefix, *new], joined.positions)
        lead = joined.positions - window.positions
        spans = [(max(0, begin - lead), max(1, end - lead)) for begin, end in spans[len(prefix) :]]
        alignment = Alignment(spans, lambda index: probability(len(prefix) + index))
        segments = self._segments(verdict, alignment, window, language)
        return [replace(one, doubtful=False) for one in segments], spans[-1][1]

    def _sot_sequence(self, language: str) -> list[int]:
        return [*self._fallback.task_tokens(language), self._tokenizer.no_timestamps]

    def _segments(
        self, verdict: Verdict, alignment: Alignment, window: Window, language: str
    ) -> list[Segment]:
        tokens = verdict.decoded.tokens
        phrase = Phrase(0.0, window.duration_s, self._tokenizer.decode(tokens), tokens)
        timed = time_by_words([phrase], window, alignment, self._tokenizer)
        return self._standalone.segments(timed, verdict, language)
