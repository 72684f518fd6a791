"""One decode pass over a growing utterance, with its committed words as a forced prefix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stapes.engines import Alignment
from stapes.pipeline.checks import Outcome
from stapes.pipeline.checks.hallucination import has_words
from stapes.pipeline.checks.loops import TRUSTED_REPEATS
from stapes.pipeline.checks.skipped_speech import skipped_spans
from stapes.pipeline.recognizer import CommittedContext
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.fallback import Fallback, Judged
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.whisper.words import time_by_words
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.util.sentences import LATE_MARKS

# An unknown language is not settled on less sound than this, unless the model is all but certain.
_LEAST_TO_DETECT_S, _CERTAIN = 2.5, 0.95


class IncrementalPasses:
    """The passes over one live stream, which share what is known of its language."""

    def __init__(self, setup: WhisperSetup) -> None:
        self._setup, self._languages = setup, LanguageTracker(setup)

    @property
    def language(self) -> str | None:
        return self._languages.language

    @property
    def language_probability(self) -> float | None:
        return self._languages.probability

    @property
    def uses_earlier(self) -> bool:
        return self._languages.fixed

    def decoder(self, context: CommittedContext, ends_in_pause: bool) -> "IncrementalDecoder":
        return IncrementalDecoder(self._setup, self._languages, context, ends_in_pause)


class IncrementalDecoder:
    """Decodes the words that follow the committed context. It runs on the scheduler's thread."""

    sequential = False

    def __init__(
        self, setup: WhisperSetup, languages: LanguageTracker, context: CommittedContext, ends_in_pause: bool
    ) -> None:
        self._setup = setup.with_options(word_timestamps=True)
        self.options, self._tokenizer = self._setup.options, setup.spec.tokenizer
        self._checks = setup.checks
        self._languages, self._context, self._ends_in_pause = languages, context, ends_in_pause
        self._standalone = WhisperDecoder(self._setup, languages)
        self._prefix_limit = setup.spec.dims.n_text_ctx * 3 // 4 - len(setup.prompt)
        self._fallback = Fallback(self._setup.with_options(timestamps=False))

    def decode(self, window: Window) -> Steps[list[Segment]]:
        context, encoder = self._context, EncoderState(self._setup)
        alone: list[Segment] = []
        if not context.text:
            # After real speech the model believes any sound, so a new one is first judged by itself.
            alone = yield from (
                self._standalone.decode(window)
                if self._ends_in_pause
                else self._decode_start(window, encoder)
            )
            if not (alone and context.earlier):
                return alone
        language = alone[-1].language if alone else context.language
        segments, decoded_to = yield from self._decode_continuation(window, language, encoder)
        if not context.text and (not segments or (alone[0].doubtful and not self._ends_in_pause)):
            return alone
        # After a full stop, the model may take the text for finished.
        if self._ends_in_pause and self._checks.skipped_speech_recovery:
            for span in skipped_spans(window, [(0, max(decoded_to, context.positions))]):
                segments += yield from self._standalone.decode(window.part(*span))
        return segments

    def _decode_start(self, window: Window, encoder: EncoderState) -> Steps[list[Segment]]:
        if self._fallback.skips(window):
            return []
        detected = yield from self._languages.choose(window, encoder)
        language = detected.language
        judged = yield from self._decode_once(window, language, encoder)
        outcome, tokens = judged.outcome, judged.result.tokens
        text = self._tokenizer.decode(tokens)
        is_empty = not (has_words(text) if self._checks.hallucination_filter else text.strip())
        if outcome.is_dropped or outcome.is_loop or is_empty:
            return []
        unsure = window.duration_s < _LEAST_TO_DETECT_S and detected.probs.get(language, 1.0) < _CERTAIN
        if not (doubtful := unsure or outcome is Outcome.LOW_CONFIDENCE):
            self._languages.count(detected)
        alignment = yield from encoder.align(language, tokens, window.positions)
        return [
            replace(one, doubtful=doubtful) for one in self._segments(judged, alignment, window, language)
        ]

    def _decode_continuation(
        self, window: Window, language: str | None, encoder: EncoderState
    ) -> Steps[tuple[list[Segment], int]]:
        """Return the segments that follow the committed text, and the position at which they end."""
        text, _, _, earlier = self._context
        language = language or (yield from self._languages.choose(window, encoder)).language
        joined = Window(np.concatenate([*(one.samples for one in earlier), window.samples]), window.pieces)
        prefix = self._tokenizer.encode("".join(one.text for one in earlier) + text)[-self._prefix_limit :]
        judged = yield from self._decode_once(joined, language, encoder, prefix)
        if self._ends_in_pause:
            yield from self._languages.listen_for_change(joined, encoder)
        if judged.outcome.is_loop or not self._tokenizer.decode(new := judged.result.tokens).strip():
            return [], 0
        spans, probability = yield from encoder.align(language, [*prefix, *new], joined.positions)
        lead = joined.positions - window.positions
        spans = [(max(0, begin - lead), max(1, end - lead)) for begin, end in spans[len(prefix) :]]
        if len(new) > 1 and LATE_MARKS.fullmatch(self._tokenizer.decode(new[:1])):
            spans[0] = spans[1]  # the last word's full stop would give the next word its own early start
        alignment = Alignment(spans, lambda index: probability(len(prefix) + index))
        segments = self._segments(judged, alignment, window, language)
        return [replace(one, doubtful=False) for one in segments], spans[-1][1]

    def _decode_once(
        self, window: Window, language: str, encoder: EncoderState, prefix: Sequence[int] = ()
    ) -> Steps[Judged]:
        """Decode with no fallback: the next pass, with more sound, is the better second try."""
        most = TRUSTED_REPEATS if self._checks.loop_recovery else None
        return self._fallback.decode(window, language, encoder, once=True, most_repeats=most, prefix=prefix)

    def _segments(self, judged: Judged, alignment: Alignment, window: Window, language: str) -> list[Segment]:
        tokens = judged.result.tokens
        phrase = Phrase(0.0, window.duration_s, self._tokenizer.decode(tokens), tokens)
        timed = time_by_words([phrase], window, alignment, self._tokenizer)
        return self._standalone.segments(timed, judged, language)
