"""Language identification: of a recording, of a change in it, or of each utterance among several choices."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from stapes.pipeline.checks.language import (
    LEAST_CHANGE,
    is_another_language,
    may_be_mixed,
    window_to_redetect,
)
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Window
from stapes.vad.masks import runs

# The language is fixed once it is this likely on more than a word or two, or after much speech.
_SURE, _LEAST_S, _ENOUGH_S = 0.7, 4.0, 45.0
_EXPECTED_ODDS = 3.0  # for a language that is named beside "auto"
_TUNED_ODDS = 30.0  # for the one that the model was tuned on; from benchmarks/tuning_traps.py
_UTTERANCE_PAUSE, _SHORTEST_UTTERANCE = 12, 30  # positions
_SWITCH_COST = 1.5  # in log-probability, so that a name or an "OK" does not change the language
_CHANGE_COST = 3.0  # the same, where nobody said that there are several languages
_LATEST_ODDS = 5.0  # for the latest of the languages that a recording has had


class LanguageDetector:
    """A window decoder whose result is each language's probability, the likeliest first."""

    sequential = False

    def __init__(self, setup: WhisperSetup) -> None:
        self.options, self._setup = setup.options, setup

    def decode(self, window: Window) -> Steps[dict[str, float]]:
        if not self._setup.spec.tokenizer.multilingual:
            return {"en": 1.0}
        probs = yield from EncoderState(self._setup).language_probs(window)
        return dict(sorted(probs.items(), key=lambda item: -item[1]))


class LanguageSpan(NamedTuple):
    """A window, or a part of one, that is in one language."""

    window: Window
    language: str
    probs: dict[str, float]
    """The probability of each language; empty if none was detected."""
    may_be_mixed: bool = False


class LanguageTracker:
    """Gathers the evidence of a recording's windows until its language is sure, and follows a change."""

    def __init__(self, setup: WhisperSetup) -> None:
        self._choices = setup.options.languages if setup.spec.tokenizer.multilingual else ("en",)
        tuned = setup.spec.settings.preferred_language
        self._odds = dict.fromkeys(setup.options.scripts, _EXPECTED_ODDS) or (
            {tuned: _TUNED_ODDS} if tuned else {}
        )
        self._redetects = setup.checks.language_redetection
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._seconds = 0.0
        self._follows = self._redetects and not self._choices
        self._heard: list[str] = []
        """The language that was fixed, and any that took over from it, with the latest last."""
        self._doubt = 0.0
        self._spoken_ms, self._likely_ms = Counter[str](), Counter[str]()
        self._fixed = len(self._choices) == 1
        self.language = self._choices[0] if self._fixed else None
        """The language that has been spoken most."""
        self.probability: float | None = None

    @property
    def fixed(self) -> bool:
        """Whether all the speech so far is known to be in one language."""
        return self._fixed and len(self._heard) < 2

    @property
    def undecided(self) -> bool:
        return not (self._fixed or self._choices)

    def divide(self, window: Window, encoder: EncoderState) -> Steps[list[LanguageSpan]]:
        """Return the parts of a window that are each in one language."""
        if len(self._choices) > 1:
            return (yield from self._divide_among(self._choices, window, encoder))
        return [(yield from self.choose(window, encoder))]

    def choose(self, window: Window, encoder: EncoderState) -> Steps[LanguageSpan]:
        """Choose one language for all of a window."""
        if self._fixed and self.language and not self._follows:
            return LanguageSpan(window, self.language, {})
        probs = yield from encoder.language_probs(window)
        if self._choices:
            total = sum(probs[code] for code in self._choices) + 1e-30
            probs = {code: probs[code] / total for code in self._choices}
            return LanguageSpan(window, max(probs, key=probs.__getitem__), probs)
        if self._fixed:
            language = max(self._heard, key=lambda code: probs[code] * self._inertia(code))
        else:
            if self._redetects and (voiced := window_to_redetect(window, probs)):
                probs = yield from encoder.language_probs(voiced)
            language = self._likeliest(
                {code: self._totals[code] + probs[code] * window.duration_s for code in probs}
            )
        span = LanguageSpan(window, language, probs)
        return self._follow(span) if self._follows else span

    def listen_for_change(self, window: Window, encoder: EncoderState) -> Steps[None]:
        """Learn from a window whose text is already chosen, for the sake of later ones."""
        if self._follows and self._fixed:
            self.count((yield from self.choose(window, encoder)))

    def parts_if_mixed(self, span: LanguageSpan, encoder: EncoderState) -> Steps[list[LanguageSpan]]:
        """Return the parts of a span whose first or last utterances are in another language, or else none.

        Ask once it is decoded: the engine then need not encode it again, unless it is mixed.
        """
        if not span.may_be_mixed:
            return []
        window, cuts = span.window, [begin for begin, _ in _between_pauses(span.window)[1:]]
        loud = window.loud
        heads = [(0, cut) for cut in cuts if loud[:cut].sum() >= LEAST_CHANGE]
        tails = [(cut, window.positions) for cut in cuts if loud[cut:].sum() >= LEAST_CHANGE]
        for edges in (*tails[-1:], *heads[:1]):
            probs = yield from encoder.language_probs(part := window.part(*edges))
            if is_another_language(part, probs, span.language, part=True):
                choices = span.language, max(probs, key=probs.__getitem__)
                parts = yield from self._divide_among(choices, window, encoder, _CHANGE_COST)
                return parts if [one.language for one in parts] != [span.language] else []
        return []

    def count(self, span: LanguageSpan) -> None:
        """Take as evidence a span that gave words."""
        if not span.probs:
            return
        if self._fixed:
            self._count_spoken(span.language, span.window.duration_s, span.probs[span.language])
            return
        self._seconds += span.window.duration_s
        for code, probability in span.probs.items():
            self._totals[code] += probability * span.window.duration_s
        self.language = self._likeliest(self._totals)
        self.probability = self._totals[self.language] / self._seconds
        sure = self.probability >= _SURE and self._seconds >= _LEAST_S
        if not self._choices and (sure or self._seconds >= _ENOUGH_S):
            self._fixed, self._heard = True, [*dict.fromkeys([self.language, span.language])]
            self._count_spoken(self.language, self._seconds, self.probability)

    def _count_spoken(self, language: str, seconds: float, probability: float) -> None:
        # In whole milliseconds, whose sums do not depend on the order in which windows end.
        self._spoken_ms[language] += round(1000 * seconds)
        self._likely_ms[language] += round(1000 * seconds * probability)
        if len(self._spoken_ms) > 1:
            self.language = max(sorted(self._spoken_ms), key=self._spoken_ms.__getitem__)
            self.probability = self._likely_ms[self.language] / self._spoken_ms.total()

    def _inertia(self, code: str) -> float:
        return _LATEST_ODDS if code == self._heard[-1] else 1.0

    def _follow(self, span: LanguageSpan) -> LanguageSpan:
        """Let a window be in another language than was expected, if the model is sure of that.

        Windows come here in their order, however they are batched, so only here is a change remembered.
        """
        window, language, probs, _ = span
        if is_another_language(window, probs, language):
            language = max(probs, key=probs.__getitem__)
        # Just after a change, some of the last language may be left.
        is_change = language != (self._heard[-1] if self._heard else self.language or language)
        doubt_before, self._doubt = self._doubt, 1 - probs[language]
        if self._fixed:
            self._heard = [*(code for code in self._heard if code != language), language]
        mixed = may_be_mixed(window, 1.0 if is_change else self._doubt, 0.0 if is_change else doubt_before)
        return LanguageSpan(window, language, probs, mixed)

    def _likeliest(self, weights: Mapping[str, float]) -> str:
        return max(weights, key=lambda code: weights[code] * self._odds.get(code, 1))

    def _divide_among(
        self, choices: Sequence[str], window: Window, encoder: EncoderState, cost: float = _SWITCH_COST
    ) -> Steps[list[LanguageSpan]]:
        spans, scores = _between_pauses(window), []
        for span in spans:
            probs = yield from encoder.language_probs(window.part(*span) if len(spans) > 1 else window)
            scores.append([math.log(probs[code] + 1e-30) for code in choices])
        parts = []
        for choice, members in groupby(
            zip(_viterbi(scores, cost), spans, strict=True), key=lambda pair: pair[0]
        ):
            run = [span for _, span in members]
            part = window if len(run) == len(spans) else window.part(run[0][0], run[-1][1])
            mean = np.exp([scores[spans.index(span)] for span in run])
            mean = (mean / mean.sum(axis=1, keepdims=True)).mean(axis=0)
            probs = dict(zip(choices, mean.tolist(), strict=True))
            parts.append(LanguageSpan(part, choices[choice], probs))
        return parts


def _between_pauses(window: Window) -> list[tuple[int, int]]:
    """Cut at the longest pauses first, for as long as there is enough sound on both sides."""
    loud, cuts = window.loud, [0, window.positions]
    for begin, end in sorted(runs(~loud).tolist(), key=lambda pause: pause[0] - pause[1]):
        cut = (begin + end) // 2
        before, after = max(one for one in cuts if one <= cut), min(one for one in cuts if one > cut)
        if (
            end - begin >= _UTTERANCE_PAUSE
            and min(loud[before:cut].sum(), loud[cut:after].sum()) >= _SHORTEST_UTTERANCE
        ):
            cuts.append(cut)
    return list(pairwise(sorted(cuts)))


def _viterbi(scores: Sequence[Sequence[float]], cost: float) -> list[int]:
    """Return the likeliest choice for each row, when every change of choice has a cost."""
    paths: list[tuple[float, list[int]]] = [(0.0, []) for _ in scores[0]]
    for row in scores:
        best_total, best_path = max(paths)
        staying_or_not = [max(path, (best_total - cost, best_path)) for path in paths]
        paths = [
            (total + row[choice], [*path, choice]) for choice, (total, path) in enumerate(staying_or_not)
        ]
    return max(paths)[1]
