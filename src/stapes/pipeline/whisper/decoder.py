"""Whisper's window decoder: from a window to timed segments, through each check that is switched on."""

from collections.abc import Sequence
from typing import NamedTuple

from stapes.engines import Alignment
from stapes.pipeline.checks import Outcome, hallucination, invented_ending, loops, skipped_speech
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.confidence import RECOVERED_LOGPROB, is_spoken, is_unsure
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.fallback import Fallback, Judged
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.phrases import Phrase, first_tokens, split_phrases
from stapes.pipeline.whisper.script import in_one_script
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.whisper.words import (
    TimedPhrase,
    pieces_under,
    time_by_tokens,
    time_by_words,
    within_their_pieces,
)
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.units import SAMPLE_RATE

_PHRASE_SLACK = 10  # positions by which a phrase may outlast its closing timestamp
_SEPARATING_SILENCE_S = 2.0  # where this much was taken out, no sentence goes on


class _Pass(NamedTuple):
    """How a window, or a part of one, came to be decoded."""

    encoder: EncoderState
    language: str
    retries: int = 0
    """The times that the model has given no text for this sound."""
    most_repeats: int = loops.TRUSTED_REPEATS
    is_gap: bool = False
    """Whether the model has written what is around this sound."""

    def retry(self) -> "_Pass":
        return self._replace(retries=self.retries + 1)


class WhisperDecoder:
    """Holds what the windows of one recording share. Its segments are not yet numbered."""

    unwritten = ()

    def __init__(self, setup: WhisperSetup, languages: LanguageTracker | None = None) -> None:
        self.options = setup.options
        self._setup, self._checks, self._tokenizer = setup, setup.checks, setup.spec.tokenizer
        self._fallback = Fallback(setup)
        self._languages = languages or LanguageTracker(setup)

    @property
    def language(self) -> str | None:
        return self._languages.language

    @property
    def language_probability(self) -> float | None:
        return self._languages.probability

    @property
    def sequential(self) -> bool:
        return self._languages.undecided or self.options.condition_on_previous_text

    def decode(self, window: Window) -> Steps[list[Segment]]:
        if self._fallback.skips(window):
            return []
        encoder, segments = EncoderState(self._setup), []
        for span in (yield from self._languages.divide(window, encoder)):
            found = yield from self._transcribe(span.window, _Pass(encoder, span.language))
            parts = (yield from self._languages.parts_if_mixed(span, encoder)) if found else []
            for part in parts or [span]:
                if parts:
                    found = yield from self._transcribe(part.window, _Pass(encoder, part.language))
                if found:
                    self._languages.count(part)
                    segments += found
        return segments

    def segments(self, phrases: Sequence[TimedPhrase], judged: Judged, language: str) -> list[Segment]:
        segments = [
            Segment(
                id=0,
                start=phrase.start,
                end=phrase.end,
                text=phrase.text,
                tokens=phrase.tokens,
                avg_logprob=judged.result.avg_logprob,
                no_speech_prob=judged.result.no_speech_prob,
                compression_ratio=judged.compression_ratio,
                temperature=judged.temperature,
                doubtful=judged.outcome.is_doubtful,
                language=language,
                words=phrase.words,
            )
            for phrase in phrases
            if phrase.text.strip()
        ]
        return in_one_script(segments, language, self._setup)

    def _transcribe(self, window: Window, how: _Pass) -> Steps[list[Segment]]:
        halves = loops.halves(window) if self._checks.loop_recovery else ()
        most_repeats = how.most_repeats if halves else None
        judged = yield from self._fallback.decode(
            window, how.language, how.encoder, once=how.retries > 0, most_repeats=most_repeats
        )
        if halves and judged.outcome.is_loop:
            if (recounted := (yield from self._recount(judged, window, how))) is None:
                return (yield from self._recover_from_loop(window, halves, judged, how))
            judged = recounted
        return (yield from self._conclude(window, judged, how))

    def _transcribe_each(self, windows: Sequence[Window], how: _Pass) -> Steps[list[Segment]]:
        segments = []
        for window in windows:
            segments += yield from self._transcribe(window, how)
        return segments

    def _recount(self, judged: Judged, window: Window, how: _Pass) -> Steps[Judged | None]:
        """Mend a decoding whose only fault is long runs of a word, if the sounds can be counted."""
        result, limit = judged.result, self.options.compression_ratio_threshold
        is_sure = result.ended and result.avg_logprob >= skipped_speech.RETRY_LOGPROB
        if judged.outcome.is_dropped or not is_sure or (limit and judged.compression_ratio > limit):
            return None
        text, alignment = yield from self._align(result.tokens, window.positions, how)
        if (surplus := loops.surplus_repeats(text, alignment.spans, window, how.most_repeats)) is None:
            return None
        tokens = list(result.tokens)
        places = [at for at, token in enumerate(tokens) if token < self._tokenizer.eot]
        for begin, end in reversed(surplus):
            del tokens[places[begin] : places[end]]
        return judged._replace(result=result._replace(tokens=tuple(tokens)), outcome=Outcome.ACCEPTED)

    def _recover_from_loop(
        self, window: Window, halves: Sequence[Window], looped: Judged, how: _Pass
    ) -> Steps[list[Segment]]:
        """Decode the halves apart. If they give no text, fall back to higher temperatures on the whole."""
        apart = how.retry() if looped.outcome.is_dropped and not how.retries else how
        apart = apart._replace(most_repeats=loops.TRUSTED_REPEATS - 1)  # the model has lost count once
        if (segments := (yield from self._transcribe_each(halves, apart))) or apart.retries:
            return segments
        judged = yield from self._fallback.decode(window, how.language, how.encoder)
        return (yield from self._conclude(window, judged, how))

    def _conclude(self, window: Window, judged: Judged, how: _Pass) -> Steps[list[Segment]]:
        """Turn the chosen decoding into segments, and go on with any audio that it did not reach."""
        if not self._is_speech(judged, how):
            if how.retries or not self._checks.skipped_speech_recovery:
                return []
            return (yield from self._transcribe_each(skipped_speech.parts_to_retry(window), how.retry()))
        if how.is_gap and (
            yield from is_unsure(
                judged.result, RECOVERED_LOGPROB, window, how.language, how.encoder, self._setup
            )
        ):
            return []
        phrases, rest_s = split_phrases(judged.result, self._tokenizer, window.duration_s)
        reached, *rest = (window,) if rest_s is None else window.split(round(rest_s * SAMPLE_RATE))
        if (
            self._checks.hallucination_filter
            and rest
            and hallucination.is_silent_after(window, reached.positions)
        ):
            rest = []
        if not how.retries:
            self._fallback.condition_on(
                [token for one in phrases for token in one.tokens], judged.temperature
            )
        segments = (yield from self._time(phrases, judged, reached, how)) if phrases else []
        return segments + (yield from self._transcribe_each(rest, how))

    def _is_speech(self, judged: Judged, how: _Pass) -> bool:
        result, outcome = judged.result, judged.outcome
        is_weak = outcome.is_doubtful or result.avg_logprob < skipped_speech.RETRY_LOGPROB
        if outcome.is_dropped or (how.retries and is_weak):
            return False
        return not self._checks.hallucination_filter or hallucination.has_words(
            self._tokenizer.decode(result.tokens)
        )

    def _time(
        self, phrases: Sequence[Phrase], judged: Judged, window: Window, how: _Pass
    ) -> Steps[list[Segment]]:
        """Time the phrases, drop words that were invented at their end, and add speech that they skipped."""
        tokenizer, options, checks = self._tokenizer, self.options, self._checks
        recovers, translates = checks.skipped_speech_recovery, options.task != "transcribe"
        if recovers and translates and (parts := _parts_run_together(phrases, window)):
            return (yield from self._transcribe_each(parts, how))
        placed = [(one.positions, one.text) for one in phrases]
        skips = recovers and skipped_speech.may_have_skipped(placed, window)
        invents = checks.hallucination_filter and invented_ending.may_be_invented(*phrases[-1][:2], window)
        invents = invents and options.timestamps and not translates
        needs_words = skips or invents or options.word_timestamps
        if not needs_words and (timed := time_by_tokens(phrases, window, trim=options.vad != "off")):
            if window.lead:
                timed = yield from self._with_first_words(timed, phrases, window, how)
            return self.segments(timed, judged, how.language)
        text, alignment = yield from self._align(_tokens(phrases), window.positions, how)
        if translates:
            alignment = within_their_pieces(phrases, window, alignment, tokenizer)
        if invents:
            text = text[: invented_ending.count_spoken(text, alignment.spans, window)]
            phrases = first_tokens(phrases, len(text), tokenizer)
        recovered = (yield from self._recover_skipped(text, alignment, window, how)) if skips else {}
        timed = time_by_words(phrases, window, alignment, tokenizer, list(recovered), options.word_timestamps)
        segments = self.segments(timed, judged, how.language)
        segments += [segment for found in recovered.values() for segment in found]
        return sorted(segments, key=lambda segment: segment.start)

    def _align(
        self, tokens: Sequence[int], positions: int, how: _Pass
    ) -> Steps[tuple[list[bytes], Alignment]]:
        """Return the bytes of each token that is text, and their alignment."""
        text = [token for token in tokens if token < self._tokenizer.eot]
        alignment = yield from how.encoder.align(how.language, text, positions)
        return [self._tokenizer.decode_bytes([token]) for token in text], alignment

    def _with_first_words(
        self, timed: Sequence[TimedPhrase], phrases: Sequence[Phrase], window: Window, how: _Pass
    ) -> Steps[list[TimedPhrase]]:
        """Time the words that seam repair needs, at a fraction of the cost of them all."""
        count = max(1, sum(one.positions[0] < window.lead_positions for one in phrases))
        end = max(phrases[count - 1].positions[1], window.lead_positions) + _PHRASE_SLACK
        _, alignment = yield from self._align(_tokens(phrases[:count]), min(end, window.positions), how)
        head = time_by_words(phrases[:count], window, alignment, self._tokenizer, scored=False)
        end_s = head[-1].end
        return head + [
            one._replace(start=max(one.start, end_s), end=max(one.end, end_s)) for one in timed[count:]
        ]

    def _recover_skipped(
        self, text: Sequence[bytes], alignment: Alignment, window: Window, how: _Pass
    ) -> Steps[dict[int, list[Segment]]]:
        """Decode the speech that no token lies on, and return its segments by the position of each gap."""
        if how.retries >= skipped_speech.MOST_RETRIES:
            return {}
        written = list(zip(text, alignment.spans, strict=False))
        spoken = [span for token, span in written if is_spoken(token)]  # punctuation takes any next sound
        if self.options.task != "transcribe":  # its words need not follow the order of the speech
            spoken = skipped_speech.utterances_under(window, spoken)
        recovered = {}
        for gap in skipped_speech.skipped_spans(window, spoken):
            found = yield from self._transcribe(window.part(*gap), how.retry()._replace(is_gap=True))
            if found and not skipped_speech.is_echo("".join(one.text for one in found), gap, written, window):
                recovered[gap[0]] = found
        return recovered


def _tokens(phrases: Sequence[Phrase]) -> list[int]:
    return [token for phrase in phrases for token in phrase.tokens]


def _parts_run_together(phrases: Sequence[Phrase], window: Window) -> tuple[Window, ...]:
    """Divide a window at a long silence that a phrase runs across: its text may be that of either side."""
    for phrase in phrases:
        first, last = pieces_under(phrase, window)
        for piece in range(first + 1, last + 1):
            if window.silence_before(piece) >= _SEPARATING_SILENCE_S:
                return window.split(window.pieces[piece].offset)
    return ()
