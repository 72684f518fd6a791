"""Turning the windows of one recording into segments, with nothing invented, looped or left out."""

import string
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

from stapes.engines import DecodeRequest, DecodeResult, Engine
from stapes.options import Options
from stapes.pipeline.checks.skipped_speech import may_have_skipped, unheard_speech
from stapes.pipeline.whisper.encoder_slot import EncoderSlot
from stapes.pipeline.whisper.fallback import Fallback, Verdict
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.phrases import Phrase, split_phrases
from stapes.pipeline.whisper.words import TimedPhrase, time_by_tokens, time_by_words
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.search.glossary import Glossary
from stapes.units import SAMPLE_RATE

Steps = Generator[DecodeRequest, DecodeResult, list[Segment]]
"""Yields each attempt to be decoded, and returns segments that are not yet numbered."""

# A part of a window that gave no text is worth another try only if it leaves this much of the rest out.
_LEAST_CHANGE = 100  # positions: 2 s
_LEAST_WORD = 8
# The model has passed over this sound once, so it must now believe in the text.
_RECOVERED_LOGPROB = -0.7
_MOST_RETURNS = 2
_MARKS = string.punctuation.encode()  # the alignment gives these whatever sound comes next
_TRUSTED_REPEATS = 4  # of one word in a row; one fewer where the model has already lost count


class _Pass(NamedTuple):
    seat: EncoderSlot
    language: str
    returns: int = 0
    """The times that the model has passed over this sound."""
    divided: bool = False

    def again(self) -> "_Pass":
        return self._replace(returns=self.returns + 1)


class WhisperDecoder:
    """What the windows of one recording share. Its methods run on the scheduler's thread."""

    def __init__(
        self,
        engine: Engine,
        options: Options,
        prompt: Sequence[int],
        glossary: Glossary | None = None,
        finder: LanguageTracker | None = None,
    ) -> None:
        self._engine, self.options = engine, options
        self._tokenizer = engine.card.tokenizer
        self._fallback = Fallback(engine.card, options, prompt, glossary)
        self._finder = finder or LanguageTracker(options, self._tokenizer)
        self._finds_speech = options.vad != "off"

    @property
    def language(self) -> str | None:
        return self._finder.language

    @property
    def language_probability(self) -> float | None:
        return self._finder.probability

    @property
    def sequential(self) -> bool:
        """Whether a window must wait for the one before it."""
        return self._finder.undecided or self.options.condition_on_previous_text

    def transcribe(self, window: Window, slot: int, between_layers: Callable[[], None]) -> Steps:
        seat, segments = EncoderSlot(self._engine, slot, self.options, between_layers), []
        for utterance in self._finder.divide(window, seat):
            if heard := (yield from self._hear(utterance.window, _Pass(seat, utterance.language))):
                self._finder.count(utterance)
                segments += heard
        return segments

    def _hear(self, window: Window, how: _Pass) -> Steps:
        halves = window.halves() if self._finds_speech else None
        most_repeats = None if halves is None else _TRUSTED_REPEATS - how.divided
        verdict = yield from self._fallback.decode(
            window, how.language, how.seat, how.returns > 0, most_repeats
        )
        if halves and verdict.repeats:
            # Whisper cannot count. In a shorter window a loop goes away, and what was really repeated stays.
            apart = how._replace(returns=max(how.returns, verdict.silent), divided=True)
            if (segments := (yield from self._hear_each(halves, apart))) or apart.returns:
                return segments
            verdict = yield from self._fallback.decode(window, how.language, how.seat, False, None)
        if not self._is_speech(verdict, how.returns):
            return (yield from self._hear_each([] if how.returns else self._talk_in(window), how.again()))
        phrases, rest_s = split_phrases(verdict.decoded, self._tokenizer, window.duration_s)
        heard, *rest = (window,) if rest_s is None else window.split(round(rest_s * SAMPLE_RATE))
        if rest and self._finds_speech and window.loud[heard.positions :].sum() < _LEAST_WORD:
            rest = []
        if not how.returns:
            self._fallback.remember([token for one in phrases for token in one.tokens], verdict.temperature)
        segments = yield from self._place(phrases, verdict, heard, how)
        return segments + (yield from self._hear_each(rest, how))

    def _hear_each(self, windows: Sequence[Window], how: _Pass) -> Steps:
        segments = []
        for window in windows:
            segments += yield from self._hear(window, how)
        return segments

    def _is_speech(self, verdict: Verdict, returns: int) -> bool:
        if verdict.silent or (
            returns and (verdict.doubtful or verdict.decoded.avg_logprob < _RECOVERED_LOGPROB)
        ):
            return False
        return not self._finds_speech or any(map(str.isalnum, self._tokenizer.decode(verdict.decoded.tokens)))

    def _talk_in(self, window: Window) -> Sequence[Window]:
        """The parts to try again of a window that gave no text."""
        spans = unheard_speech(window, []) if self._finds_speech else []
        if len(spans) == 1 and spans[0][1] - spans[0][0] > window.positions - _LEAST_CHANGE:
            return (window.positions > 4 * _LEAST_CHANGE and window.halves()) or ()
        return [window.part(*span) for span in spans]

    def _place(self, phrases: Sequence[Phrase], verdict: Verdict, window: Window, how: _Pass) -> Steps:
        """Time the phrases, and put among them any speech that they skipped."""
        tokenizer, options, language = self._tokenizer, self.options, how.language
        if not phrases:
            return []
        suspect = self._finds_speech and may_have_skipped(phrases, window)
        if not (suspect or options.word_timestamps) and (timed := time_by_tokens(phrases, window)):
            return self.segments(timed, verdict, language)
        text = [token for phrase in phrases for token in phrase.tokens if token < tokenizer.eot]
        alignment = how.seat.align(
            [*self._fallback.task_tokens(language), tokenizer.no_timestamps], text, window.positions
        )
        recovered, breaks = [], []
        # A translation need not follow the order of the speech, so gaps in its alignment prove nothing.
        if suspect and how.returns < _MOST_RETURNS and options.task == "transcribe":
            pieces = (tokenizer.decode_bytes([token]).strip() for token in text)
            said = [span for span, piece in zip(alignment.spans, pieces, strict=True) if piece.strip(_MARKS)]
            for begin, end in unheard_speech(window, said):
                if found := (yield from self._hear(window.part(begin, end), how.again())):
                    recovered += found
                    breaks.append(begin)
        timed = time_by_words(phrases, window, alignment, tokenizer, breaks, options.word_timestamps)
        return sorted(self.segments(timed, verdict, language) + recovered, key=lambda segment: segment.start)

    def segments(self, phrases: Sequence[TimedPhrase], verdict: Verdict, language: str) -> list[Segment]:
        return [
            Segment(
                id=0,
                start=phrase.start,
                end=phrase.end,
                text=phrase.text,
                tokens=phrase.tokens,
                avg_logprob=verdict.decoded.avg_logprob,
                no_speech_prob=verdict.decoded.no_speech_prob,
                compression_ratio=verdict.compression_ratio,
                temperature=verdict.temperature,
                doubtful=verdict.doubtful,
                language=language,
                words=phrase.words if self.options.word_timestamps else None,
            )
            for phrase in phrases
            if phrase.text.strip()
        ]
