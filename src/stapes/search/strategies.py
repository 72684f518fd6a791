"""Beam search and sampling. Greedy decoding is a beam of one."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from stapes.errors import ModelError
from stapes.ops import Floats, Tensor
from stapes.options import Options
from stapes.search.logit_filters import LogitFilters, TokenRange
from stapes.search.logits import Logits


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    """Without the prompt and the end of text."""
    logprob: float
    last_time: int
    ended: bool = False
    """Whether the model ended it, and not a limit."""


class StepCandidates(NamedTuple):
    """One hypothesis's next logits, and the top k of its range of text and its range of timestamps."""

    logits: Floats | None
    """Those that the search's `read` gave."""
    ranges: tuple[TokenRange, TokenRange]
    log_sums: list[float]
    top_values: list[list[float]]
    top_tokens: list[list[int]]

    def choices(self) -> tuple[range, float]:
        """Return which ranges to choose from, and the log-sum of their logits.

        If the timestamps together are likelier than any one piece of text, the next token is a timestamp.
        """
        text, times = self.log_sums
        if not math.isfinite(max(text, times)) or math.isnan(times):
            raise ModelError(
                "the model gave no usable token: its weights are damaged, or too much is suppressed"
            )
        if times > self.top_values[0][0]:
            return range(1, 2), times
        return range(2), text + math.log1p(math.exp(times - text))


class Search:
    """The hypotheses for one window."""

    def __init__(self, filters: LogitFilters, options: Options, limit: int, width: int) -> None:
        self.filters = filters
        self.width = width
        """The most hypotheses that are ever live."""
        self.live = [Hypothesis((), 0.0, 0)]
        self._beam_size = width
        self._finished: list[Hypothesis] = []
        self._options = options
        self._limit = limit

    @property
    def candidates(self) -> int:
        """How many of each range's best tokens a step must list."""
        return 1

    def read(self, reader: Logits, logits: Tensor) -> Iterable[Floats | None]:
        """Return what is needed of each live hypothesis's logits, beside their top k."""
        return repeat(None)

    def advance(self, candidates: Sequence[StepCandidates]) -> list[int]:
        """Extend the live hypotheses, and return the index that each one's parent had."""
        extended = self._extend(candidates)
        self.live = [hypothesis for _, hypothesis in extended]
        if self.live and len(self.live[0].tokens) >= self._limit:
            self.stop()
            return []
        return [parent for parent, _ in extended]

    def stop(self) -> None:
        self._finished += self.live[: max(0, self._beam_size - len(self._finished))]
        self.live = []

    def best(self) -> Hypothesis:
        return max(self._finished, key=self._score)

    def _score(self, hypothesis: Hypothesis) -> float:
        penalty, length = self._options.length_penalty, max(1, len(hypothesis.tokens))
        return hypothesis.logprob / (length if penalty is None else math.pow((5 + length) / 6, penalty))

    def _extend(self, candidates: Sequence[StepCandidates]) -> list[tuple[int, Hypothesis]]:
        raise NotImplementedError

    def _add(self, extended: list[tuple[int, Hypothesis]], parent: int, token: int, logprob: float) -> None:
        hypothesis = self._followed(parent, token, logprob)
        if hypothesis.ended:
            self._finished.append(hypothesis)
        else:
            extended.append((parent, hypothesis))

    def _followed(self, parent: int, token: int, logprob: float) -> Hypothesis:
        tokens, _, last_time, _ = self.live[parent]
        if token == self.filters.eot:
            return Hypothesis(tokens, logprob, last_time, ended=True)
        last_time = token if token >= self.filters.timestamp_begin else last_time
        return Hypothesis((*tokens, token), logprob, last_time)


class BeamSearch(Search):
    def __init__(self, filters: LogitFilters, options: Options, limit: int) -> None:
        super().__init__(filters, options, limit, options.beam_size)
        self._enough = max(1, round(options.beam_size * options.patience))

    @property
    def candidates(self) -> int:
        return self._beam_size + 1  # one may end the text

    def _extend(self, candidates: Sequence[StepCandidates]) -> list[tuple[int, Hypothesis]]:
        ranked = []
        for parent, step in enumerate(candidates):
            ranges, log_sum = step.choices()
            cost = log_sum - self.live[parent].logprob
            for part in ranges:
                pairs = zip(step.top_values[part], step.top_tokens[part], strict=True)
                ranked += [(cost - value, parent, token) for value, token in pairs if token >= 0]
        ranked.sort()

        extended: list[tuple[int, Hypothesis]] = []
        for cost, parent, token in ranked:
            self._add(extended, parent, token, -cost)
            if len(self._finished) >= self._enough and not self._leads(extended):
                return []
            if len(extended) == self._beam_size:
                break
        return extended

    def _leads(self, extended: list[tuple[int, Hypothesis]]) -> bool:
        """Return whether a live hypothesis is likelier than all that have ended.

        The reference stops regardless. But one poor text, ended at several times, can make up the number
        while the best is a token from its end.
        """
        if self._options.exact or not extended:
            return False
        return extended[0][1].logprob > max(one.logprob for one in self._finished)


class Sampling(Search):
    def __init__(
        self, filters: LogitFilters, options: Options, limit: int, temperature: float, seed: Sequence[int]
    ) -> None:
        super().__init__(filters, options, limit, options.best_of)
        self._temperature = temperature
        self._random = np.random.default_rng(seed)

    def read(self, reader: Logits, logits: Tensor) -> Iterable[Floats]:
        return reader.fetch(logits)

    def _extend(self, candidates: Sequence[StepCandidates]) -> list[tuple[int, Hypothesis]]:
        extended: list[tuple[int, Hypothesis]] = []
        for parent, step in enumerate(candidates):
            assert step.logits is not None
            ranges, log_sum = step.choices()
            peak = max(step.top_values[part][0] for part in ranges)
            # Tokens this far down are too unlikely to draw, even all together.
            floor = np.float32(peak - 24 * self._temperature)
            likely = np.flatnonzero(step.logits >= floor)
            allowed = [step.ranges[part] for part in ranges]
            tokens = np.concatenate([likely[(begin <= likely) & (likely < end)] for begin, end in allowed])
            totals = np.exp((step.logits[tokens].astype(np.float64) - peak) / self._temperature).cumsum()
            hypothesis = self.live[parent]
            draws = self._random.random(1 if hypothesis.tokens else self.width)
            for token in tokens[totals.searchsorted(draws * totals[-1])].tolist():
                self._add(extended, parent, token, hypothesis.logprob + float(step.logits[token]) - log_sum)
        return extended
