"""Decoding one window: its prompt, the judging of each attempt, and what to try next."""

import re
import zlib
from collections.abc import Generator, Sequence
from itertools import groupby
from typing import NamedTuple

from stapes.engines import DecodeRequest, DecodeResult, ModelSpec
from stapes.options import Options
from stapes.pipeline.checks.hallucination import speech_evidence
from stapes.pipeline.whisper.encoder_slot import EncoderSlot
from stapes.pipeline.windows import Window
from stapes.search.glossary import Glossary

# On a size that the guard was not measured on, the log-odds of speech must be this low to drop a text.
_CAUTIOUS_EVIDENCE = -2.0
# After text this random, the reference too forgets what came before.
_FORGETFUL_TEMPERATURE = 0.5


class Verdict(NamedTuple):
    decoded: DecodeResult
    temperature: float
    compression_ratio: float
    repetitive: bool
    improbable: bool
    silent: bool
    repeats: bool
    """It may be speech, but says something more often than the model can be trusted to count."""

    @property
    def doubtful(self) -> bool:
        return (self.repetitive or self.improbable) and not self.silent


class Fallback:
    def __init__(
        self, card: ModelSpec, options: Options, prompt: Sequence[int], glossary: Glossary | None
    ) -> None:
        self._dims, self._tokenizer, _ = card
        self._options, self._prompt, self._glossary = options, list(prompt), glossary
        self._previous_text: list[int] = []
        self._least_evidence = 0.0 if self._dims.is_measured else _CAUTIOUS_EVIDENCE

    def decode(
        self,
        window: Window,
        language: str,
        seat: EncoderSlot,
        once: bool,
        most_repeats: int | None,
        begun: Sequence[int] = (),
    ) -> Generator[DecodeRequest, DecodeResult, Verdict]:
        """The first attempt that is not doubtful, or else the best.

        `most_repeats` says that the caller can divide the window: a loop, or a longer run of one word, is
        then given back as it is. `begun` is the known start of the text, and only the rest is decoded.
        """
        options, prompt = self._options, [*self._opening_tokens(language), *begun]
        may_divide = most_repeats is not None
        seat.hear(window)
        # A doubtful result is tried on the whole window before the temperature rises.
        temperatures = options.temperatures[: seat.thinned] + options.temperatures
        verdicts: list[Verdict] = []
        for index, temperature in enumerate(temperatures):
            seat.hear(window, whole=index > 0)
            may_give_up = not options.exact and (may_divide or index + 1 < len(temperatures))
            decoded = yield DecodeRequest(
                prompt=prompt,
                options=options,
                temperature=temperature,
                seed=(options.seed, window.pieces[0].first_sample, len(temperatures) - index),
                glossary=self._glossary,
                hopeless=self._is_repetitive if may_give_up else None,
            )
            verdicts.append(self._judge(decoded, temperature, window, most_repeats))
            if once or not verdicts[-1].doubtful or (may_divide and verdicts[-1].repeats):
                return verdicts[-1]
        return max(verdicts, key=lambda verdict: (not verdict.repetitive, verdict.decoded.avg_logprob))

    def remember(self, tokens: Sequence[int], temperature: float) -> None:
        if self._options.condition_on_previous_text:
            self._previous_text += tokens
            del self._previous_text[
                : None if temperature > _FORGETFUL_TEMPERATURE else -self._dims.n_text_ctx
            ]

    def task_tokens(self, language: str) -> list[int]:
        tokenizer = self._tokenizer
        if not tokenizer.multilingual:
            return [tokenizer.sot]
        task = tokenizer.translate if self._options.task == "translate" else tokenizer.transcribe
        return [tokenizer.sot, tokenizer.language_token(language), task]

    def _opening_tokens(self, language: str) -> list[int]:
        tokenizer, options = self._tokenizer, self._options
        room = prompt_room(self._dims.n_text_ctx) - len(self._prompt)
        context = self._prompt + (self._previous_text[-room:] if room > 0 else [])
        tokens = [tokenizer.sot_prev, *context] if context else []
        return tokens + self.task_tokens(language) + ([] if options.timestamps else [tokenizer.no_timestamps])

    def _compression_ratio(self, tokens: Sequence[int]) -> float:
        text = self._tokenizer.decode_bytes(tokens).strip()
        return len(text) / len(zlib.compress(text))

    def _is_repetitive(self, tokens: Sequence[int]) -> bool:
        limit = self._options.compression_ratio_threshold
        return limit is not None and self._compression_ratio(tokens) > limit

    def _judge(
        self, decoded: DecodeResult, temperature: float, window: Window, most_repeats: int | None
    ) -> Verdict:
        options, repetitive = self._options, self._is_repetitive(decoded.tokens)
        least_logprob, most_no_speech = options.logprob_threshold, options.no_speech_threshold
        improbable = least_logprob is not None and decoded.avg_logprob < least_logprob
        text = self._tokenizer.decode(decoded.tokens)
        counted = most_repeats is not None and options.compression_ratio_threshold is not None
        repeats = repetitive or (counted and _longest_run(text) > (most_repeats or 0))
        if most_no_speech is None:
            silent = False
        elif decoded.no_speech_prob > most_no_speech and (improbable or least_logprob is None):
            silent, repeats = True, False
        else:
            # Heat lowers the log-probability of true text too, so only cold text is held to the guard.
            guarded = options.vad != "off" and temperature == 0
            silent = (
                guarded and speech_evidence(decoded, text, repeats, window.samples) < self._least_evidence
            )
            # The guard holds repetition against a text, and may have had nothing else to go on.
            if silent and repeats:
                repeats = speech_evidence(decoded._replace(ended=False), text, False, window.samples) > 0
        ratio = self._compression_ratio(decoded.tokens)
        return Verdict(decoded, temperature, ratio, repetitive, improbable, silent, repeats)


def _longest_run(text: str) -> int:
    return max((len(list(run)) for _, run in groupby(re.findall(r"\w+", text.lower()))), default=0)


def prompt_room(n_text_ctx: int) -> int:
    """The most tokens that may come before the start of the transcript."""
    return n_text_ctx // 2 - 1
