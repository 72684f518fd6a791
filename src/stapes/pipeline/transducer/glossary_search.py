"""Greedy search with a glossary: contextual biasing in which only a whole term earns its bonus.

Where the greedy path begins a word, a best-first search spells terms from the same state. A term takes the
place of the path's words if the two sound alike, and what it cost in log-probability is less than its bonus.
Until one does, the search is exactly that with no glossary.
"""

import heapq
import math
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import chain, count, takewhile
from typing import Any

import numpy as np

from stapes.engines.transducer import MAX_TOKENS_PER_STEP, Emission, Joint
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.ops import Floats
from stapes.search.glossary import Glossary, Prefix
from stapes.util.spelling import bare_letters

# Bonuses and costs are in log-probability. benchmarks/glossary.py measures them.
_LIKENESS, _BONUS_A_LETTER, _MOST_LETTERS = (0.5, 0.9), (0.4, 1.3), 10
_MOST_FIRST_COST = 10.0
_MOST_TRIED = 24  # states, from the start of one word
_MOST_STEPS_A_LETTER, _SPARE_STEPS = 2, 6


class _Path:
    """A decoding as far as one step. What follows it is worked out once, when it is asked for."""

    def __init__(self, joint: Joint, blank: int, before: "_Path | None", token: int, step: int) -> None:
        self._joint, self._blank, self._before, self._token = joint, blank, before, token
        self.step = step
        self._at_this_step: int = before._at_this_step + 1 if before and before.step == step else 0
        self.emission: Emission | None = None
        """That which led here, unless a blank did."""

    @property
    def ended(self) -> bool:
        return self.step >= self._joint.steps

    @cached_property
    def _state(self) -> Any:
        state = self._before and self._before._state
        is_new = self._before is None or self._token != self._blank
        self._before = None  # so that what lies behind is freed
        return self._joint.predict(state, self._token) if is_new else state

    @cached_property
    def _choices(self) -> tuple[Floats, int, float, int]:
        """Return what each token costs beyond the best, the best, its log-probability, and the duration."""
        logits = self._joint.logits(self._state, self.step)
        tokens, durations = logits[: self._blank + 1], logits[self._blank + 1 :]
        best = int(tokens.argmax())
        costs = tokens[best] - tokens
        return costs, best, -float(np.log(np.exp(-costs).sum())), int(durations.argmax())

    @property
    def costs(self) -> Floats:
        return self._choices[0]

    @cached_property
    def greedy(self) -> "_Path":
        return self._extended(self._choices[1])

    def after(self, token: int) -> "_Path":
        return self.greedy if token == self._choices[1] else self._extended(token)

    def emissions(self) -> Iterator[Emission]:
        """Yield those of the greedy path from here on."""
        path = self
        while not path.ended:
            if (path := path.greedy).emission:
                yield path.emission

    def _extended(self, token: int) -> "_Path":
        costs, _, best_logprob, duration = self._choices
        must_move = token == self._blank or self._at_this_step + 1 >= MAX_TOKENS_PER_STEP
        path = _Path(self._joint, self._blank, self, token, self.step + max(duration, must_move))
        if token != self._blank:
            path.emission = Emission(token, self.step, duration, best_logprob - float(costs[token]))
        return path


def search_with_glossary(tokenizer: PieceTokenizer, glossary: Glossary, joint: Joint) -> list[Emission]:
    blank = len(tokenizer.pieces)
    path, emissions = _Path(joint, blank, None, blank, 0), []
    while not path.ended:
        taken = [path.greedy]
        if (first := taken[0].emission) and tokenizer.text_of(first.token).startswith(" "):
            terms = _spelled_terms(path, glossary, blank)
            gains = [(_bonus(path, trial[-1], term, tokenizer) - cost, trial) for cost, trial, term in terms]
            taken = max([(0.0, taken), *gains], key=lambda pair: pair[0])[1]
        emissions += [one.emission for one in taken if one.emission]
        path = taken[-1]
    return emissions


def _spelled_terms(
    start: _Path, glossary: Glossary, blank: int
) -> Iterator[tuple[float, list[_Path], Prefix]]:
    """Yield the cheapest path that was found for each term, after what it costs."""
    order, found = count(), set[Prefix]()
    queue: list[tuple[float, int, float, list[_Path], int, Prefix]] = []

    def offer(cost: float, trial: list[_Path], token: int, prefix: Prefix) -> None:
        if cost <= _BONUS_A_LETTER[1] * min(prefix.most_letters, _MOST_LETTERS):
            heapq.heappush(queue, (cost - prefix.letters, next(order), cost, trial, token, prefix))

    firsts = glossary.first_tokens
    for token in firsts[start.costs[firsts] <= _MOST_FIRST_COST].tolist():
        offer(float(start.costs[token]), [start], token, glossary.root.following[token])
    for _ in range(_MOST_TRIED):
        if not queue:
            return
        _, _, cost, trial, token, prefix = heapq.heappop(queue)
        trial = [*trial, path := trial[-1].after(token)]
        if prefix.is_term and prefix not in found:
            found.add(prefix)
            yield cost, trial[1:], prefix
        has_time = path.step - start.step <= _MOST_STEPS_A_LETTER * prefix.letters + _SPARE_STEPS
        if prefix.following and has_time and not path.ended:
            for token, longer in (*prefix.following.items(), (blank, prefix)):
                offer(cost + float(path.costs[token]), trial, token, longer)


def _bonus(start: _Path, end: _Path, term: Prefix, tokenizer: PieceTokenizer) -> float:
    """Return what a term earns, by how like it is to the words of the greedy path that it would replace."""
    following = ((tokenizer.text_of(one.token), one.start) for one in end.emissions())
    if (first := next(following, ("", 0)))[0][:1].isalnum():
        return 0.0  # the word goes on, so it is not the term
    # The two paths may begin the next word a step apart.
    next_step = next((step - 1 for text, step in chain([first], following) if bare_letters(text)), math.inf)
    replaced = takewhile(lambda one: one.start < next_step, start.emissions())
    letters = bare_letters(tokenizer.decode(one.token for one in replaced))
    if (wanted := bare_letters(term.term)) in letters[1:]:
        return 0.0  # it would swallow the word before itself
    likeness = SequenceMatcher(None, wanted, letters).ratio()
    return min(term.letters, _MOST_LETTERS) * float(np.interp(likeness, _LIKENESS, _BONUS_A_LETTER, left=0.0))
