"""Which language a recording is in, or each of its utterances."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from stapes.model.tokenizer import Tokenizer
from stapes.options import Options
from stapes.pipeline.whisper.encoder_slot import EncoderSlot
from stapes.pipeline.windows import Piece, Window
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.masks import runs
from stapes.vad.voice import voice_positions

# Below this, what is not talk is cut out and the model is asked again.
_UNDISTRACTED = 0.95
# The language is fixed once it is this likely on more than a word or two, or after much has been heard.
_SURE, _LEAST_S, _ENOUGH_S = 0.7, 4.0, 45.0
# In positions of 20 ms.
_LEAST_TALK, _LEAST_DISTRACTION = 25, 100
_UTTERANCE_PAUSE, _SHORTEST_UTTERANCE = 12, 30
_SWITCH_COST = 1.5  # in log-probability, so that a name or an "OK" does not change the language


class LanguageSpan(NamedTuple):
    window: Window
    language: str
    odds: dict[str, float]
    """The probability of each language; empty if none was detected."""


class LanguageTracker:
    def __init__(self, options: Options, tokenizer: Tokenizer) -> None:
        self._choices = options.languages if tokenizer.multilingual else ("en",)
        self._finds_speech = options.vad != "off"
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._seconds = 0.0
        self._fixed = len(self._choices) == 1
        self.language = self._choices[0] if self._fixed else None
        """The one that has been heard most."""
        self.probability: float | None = None

    @property
    def fixed(self) -> bool:
        return self._fixed

    @property
    def undecided(self) -> bool:
        return not (self._fixed or self._choices)

    def divide(self, window: Window, seat: EncoderSlot) -> list[LanguageSpan]:
        """The parts of a window that are each in one language."""
        if len(self._choices) > 1:
            return self._divide_among_choices(window, seat)
        return [self.choose(window, seat)]

    def choose(self, window: Window, seat: EncoderSlot) -> LanguageSpan:
        """One language for all of a window."""
        if self._fixed and self.language:
            return LanguageSpan(window, self.language, {})
        odds = seat.languages(window)
        if self._choices:
            total = sum(odds[code] for code in self._choices) + 1e-30
            odds = {code: odds[code] / total for code in self._choices}
            return LanguageSpan(window, max(odds, key=odds.__getitem__), odds)
        if self._finds_speech and max(odds.values()) < _UNDISTRACTED and (talk := _only_talk(window)):
            odds = seat.languages(talk)
        language = max(odds, key=lambda code: self._totals[code] + odds[code] * window.duration_s)
        return LanguageSpan(window, language, odds)

    def count(self, utterance: LanguageSpan) -> None:
        """Take as evidence an utterance that gave words."""
        if not utterance.odds:
            return
        self._seconds += utterance.window.duration_s
        for code, probability in utterance.odds.items():
            self._totals[code] += probability * utterance.window.duration_s
        self.language = max(self._totals, key=self._totals.__getitem__)
        self.probability = self._totals[self.language] / self._seconds
        sure = self.probability >= _SURE and self._seconds >= _LEAST_S
        self._fixed = not self._choices and (sure or self._seconds >= _ENOUGH_S)

    def _divide_among_choices(self, window: Window, seat: EncoderSlot) -> list[LanguageSpan]:
        spans = _between_pauses(window)
        heard = [seat.languages(window.part(*span) if len(spans) > 1 else window) for span in spans]
        scores = [[math.log(odds[code] + 1e-30) for code in self._choices] for odds in heard]
        parts = []
        for choice, members in groupby(zip(_steadiest(scores), spans, strict=True), key=lambda pair: pair[0]):
            run = [span for _, span in members]
            part = window if len(run) == len(spans) else window.part(run[0][0], run[-1][1])
            mean = np.exp([scores[spans.index(span)] for span in run])
            mean = (mean / mean.sum(axis=1, keepdims=True)).mean(axis=0)
            parts.append(
                LanguageSpan(
                    part, self._choices[choice], dict(zip(self._choices, mean.tolist(), strict=True))
                )
            )
        return parts


def _only_talk(window: Window) -> Window | None:
    """The window without its ring tone or its music, if it has both those and talk."""
    talk = voice_positions(window.samples)
    if talk.sum() < _LEAST_TALK or (~talk).sum() < _LEAST_DISTRACTION:
        return None
    return Window(
        window.samples[np.repeat(talk, SAMPLES_PER_POSITION)[: len(window.samples)]], (Piece(0, 0),)
    )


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


def _steadiest(scores: Sequence[Sequence[float]]) -> list[int]:
    """The likeliest choice for each row, when every change of choice has a cost."""
    paths: list[tuple[float, list[int]]] = [(0.0, []) for _ in scores[0]]
    for row in scores:
        best_total, best_path = max(paths)
        staying_or_not = [max(path, (best_total - _SWITCH_COST, best_path)) for path in paths]
        paths = [
            (total + row[choice], [*path, choice]) for choice, (total, path) in enumerate(staying_or_not)
        ]
    return max(paths)[1]
