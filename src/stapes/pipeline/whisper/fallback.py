"""Temperature fallback, as in openai-whisper: decode a window, judge the text, and perhaps try again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from stapes.engines import DecodeRequest, DecodeResult
from stapes.pipeline.checks import Outcome, hallucination
from stapes.pipeline.checks.hallucination import CLEAR_VOICE, has_words, is_clear_voice
from stapes.pipeline.checks.loops import TRUSTED_REPEATS, longest_run
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.captions import caption_probability
from stapes.pipeline.whisper.confidence import SURE_LOGPROB, is_unsure
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.setup import WhisperSetup, prompt_room
from stapes.pipeline.windows import Window
from stapes.results import compression_ratio
from stapes.units import WINDOW_S
from stapes.util import log
from stapes.vad.voice_network import is_voiceless, voice_log_odds

# Above this temperature, openai-whisper too resets the previous text.
_RESET_TEMPERATURE = 0.5


class Judged(NamedTuple):
    """One decoding of a window."""

    result: DecodeResult
    temperature: float
    compression_ratio: float
    outcome: Outcome


class Fallback:
    def __init__(self, setup: WhisperSetup) -> None:
        self._setup, self._options, self._tokenizer = setup, setup.options, setup.spec.tokenizer
        self._variant = setup.spec.variant
        self._filters = (
            setup.checks.hallucination_filter
            and setup.options.no_speech_threshold is not None
            and 0 in setup.options.temperatures
        )
        self._previous_text: list[int] = []

    def skips(self, window: Window) -> bool:
        """Return whether a window is so clearly without a voice that it need not be encoded."""
        if skips := self._filters and self._variant.skips_voiceless and is_voiceless(window.samples):
            log.debug("window at %.1f s: no voice, so it is not encoded", window.clock(0))
        return skips

    def decode(
        self,
        window: Window,
        language: str,
        encoder: EncoderState,
        *,
        once: bool = False,
        most_repeats: int | None = None,
        prefix: Sequence[int] = (),
    ) -> Steps[Judged]:
        """Return the first decoding that is not doubtful, or else the best.

        A caller that deals with loops itself gives `most_repeats`. A longer run of one word then counts
        as a loop too, and a loop is returned at once. `prefix` is the known start of the text.
        """
        filters = self._filters and not prefix
        if filters and self._is_guided and not is_clear_voice(window.samples):
            # A prompt or a glossary makes the model sure of text for any sound, so it is asked without them.
            plain = replace(self._setup, prompt=(), glossary=None).with_options(temperature=0.0)
            judged = yield from Fallback(plain).decode(
                window, language, encoder, once=once, most_repeats=most_repeats
            )
            if judged.outcome.is_dropped or not has_words(self._tokenizer.decode(judged.result.tokens)):
                return judged
            if judged.outcome.is_loop and most_repeats is not None:
                return judged
            filters = False
        options, prompt = self._options, [*self._prompt(language), *prefix]
        returns_loops = most_repeats is not None
        yield from encoder.encode(window)
        # A doubtful text is tried with the whole padding before the temperature rises.
        temperatures = [options.temperatures[0]] if encoder.thinned else []
        temperatures += options.temperatures
        tried: list[Judged] = []
        for index, temperature in enumerate(temperatures):
            yield from encoder.encode(window, whole=index > 0)
            may_stop = not options.exact and (returns_loops or index + 1 < len(temperatures))
            result: DecodeResult = yield DecodeRequest(
                prompt=prompt,
                options=options,
                temperature=temperature,
                seed=(options.seed, window.pieces[0].first_sample, len(temperatures) - index),
                glossary=self._setup.glossary,
                should_stop=self._compresses_too_well if may_stop else None,
            )
            outcome = self._judge(result, most_repeats)
            # The filter is fitted on the model's likeliest text, so it does not judge a sampled one.
            if filters and temperature == 0 and not outcome.is_dropped:
                outcome = (yield from self._filter(result, outcome.is_loop, window)) or outcome
            log.debug(
                "window at %.1f s, temperature %g: %s", window.clock(0), temperature, outcome.name.lower()
            )
            tried.append(Judged(result, temperature, self._compression_ratio(result.tokens), outcome))
            if index and tried[0].outcome is Outcome.ACCEPTED:
                return tried[-1] if outcome is Outcome.ACCEPTED else tried[0]
            if not once and (yield from self._needs_whole_padding(tried[-1], window, language, encoder)):
                continue
            if once or not outcome.is_doubtful or (returns_loops and outcome.is_loop):
                return tried[-1]
        return max(tried, key=lambda one: (not one.outcome.is_loop, one.result.avg_logprob))

    def condition_on(self, tokens: Sequence[int], temperature: float) -> None:
        """Show these tokens to later windows, if the options ask for the previous text."""
        if self._options.condition_on_previous_text:
            text = [*self._previous_text, *tokens][-self._setup.spec.dims.n_text_ctx :]
            self._previous_text = [] if temperature > _RESET_TEMPERATURE else text

    @property
    def _is_guided(self) -> bool:
        return bool(self._setup.prompt or self._previous_text) or self._setup.glossary is not None

    def _prompt(self, language: str) -> list[int]:
        setup, tokenizer = self._setup, self._tokenizer
        room = prompt_room(setup.spec) - len(setup.prompt)
        context = [*setup.prompt, *(self._previous_text[-room:] if room > 0 else [])]
        tokens = ([tokenizer.sot_prev, *context] if context else []) + setup.task_tokens(language)
        return tokens if self._options.timestamps else [*tokens, tokenizer.no_timestamps]

    def _needs_whole_padding(
        self, judged: Judged, window: Window, language: str, encoder: EncoderState
    ) -> Steps[bool]:
        """Return whether an accepted text is unsure, and its window was mostly thinned padding."""
        if judged.outcome is not Outcome.ACCEPTED or not encoder.thinned or window.duration_s > WINDOW_S / 2:
            return False
        return (yield from is_unsure(judged.result, SURE_LOGPROB, window, language, encoder, self._setup))

    def _compression_ratio(self, tokens: Sequence[int]) -> float:
        return compression_ratio(self._tokenizer.decode_bytes(tokens))

    def _compresses_too_well(self, tokens: Sequence[int]) -> bool:
        limit = self._options.compression_ratio_threshold
        return limit is not None and self._compression_ratio(tokens) > limit

    def _filter(self, result: DecodeResult, loops: bool, window: Window) -> Steps[Outcome | None]:
        """Put a text to the hallucination filter. The cheapest evidence comes first, and may settle it."""
        text = self._tokenizer.decode(result.tokens)
        loops = loops or longest_run(text) > TRUSTED_REPEATS  # also in a window that is too short to divide
        if not loops and hallucination.is_believable(result, text):
            return None
        if (voice := voice_log_odds(window.samples, CLEAR_VOICE)) >= CLEAR_VOICE:
            return None
        if hallucination.is_faint_and_improbable(result, window):
            return Outcome.NO_SPEECH
        caption = yield from caption_probability(self._setup, window)
        evidence = hallucination.cues(result, text, loops, voice, caption)
        return hallucination.filter_hallucination(evidence, self._variant)

    def _judge(self, result: DecodeResult, most_repeats: int | None) -> Outcome:
        options, text = self._options, self._tokenizer.decode(result.tokens)
        least_logprob, most_no_speech = options.logprob_threshold, options.no_speech_threshold
        improbable = least_logprob is not None and result.avg_logprob < least_logprob
        loops = self._compresses_too_well(result.tokens)
        if most_repeats is not None and options.compression_ratio_threshold is not None:
            loops = loops or longest_run(text) > most_repeats
        is_silence = most_no_speech is not None and result.no_speech_prob > most_no_speech
        if is_silence and (improbable or least_logprob is None):
            return Outcome.NO_SPEECH
        return Outcome.LOOP if loops else Outcome.LOW_CONFIDENCE if improbable else Outcome.ACCEPTED
