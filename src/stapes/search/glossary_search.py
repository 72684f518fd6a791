"""Beam search with a glossary: shallow fusion in which only a whole term earns its bonus.

Terms are tried in rows beside the beam. A trial branches from the beam's leader, spells a term, and goes on
for a few tokens. It then takes the beam's place if, with its bonus, it is likelier than the leader over the
same stretch of text. Until one does, the search is exactly that with no glossary.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

import numpy as np

from stapes.ops import Floats, Tensor
from stapes.options import Options
from stapes.search.glossary import TRIALS, Glossary, Prefix, letters_of, rows_with_glossary
from stapes.search.logit_filters import LogitFilters
from stapes.search.logits import Logits
from stapes.search.strategies import BeamSearch, Hypothesis, StepCandidates

# Bonuses and costs are in log-probability. benchmarks/glossary.py measures them.
_BONUS = 4.0
# A term is also forgiven its later tokens: if the leader has other letters there, a share of those after the
# two have parted; if it has nearly the same, all but the first, and with more bonus.
_LIKENESS, _FORGIVEN_SHARE, _LIKENESS_BONUS = (0.35, 0.7), (0.5, 1.0), (0.0, 2.5)
_MOST_BONUS_A_LETTER, _MOST_BONUS = 2.0, 30.0
_MOST_FIRST_COST = 10.0
# Where the model has no idea, the leader is as unlikely as anything. So a trial may cost only this much more
# than it earns.
_MOST_LOSS = 4.0
_COST_A_LETTER = 1.5  # so that a trial which is well on keeps its row
_LEAST_SKIPPED, _LEAST_SHARED = 2, 3  # letters
_CLOSE_SECOND = 1.5  # after a term, a second choice this near to the first is followed too
_TOKENS_AFTER = 2  # what follows a term shows whether it took the place of the right sounds


_Rows: TypeAlias = list[tuple[int, Hypothesis]]


class _Trial(NamedTuple):
    hypothesis: Hypothesis
    parent: int
    """Its row in the last step."""
    begin: int
    """The index of the term's first token."""
    prefix: Prefix
    """How much of a term it has."""
    tokens_after: int = 0
    """The end of the text counts as one."""

    @property
    def end(self) -> int:
        return len(self.hypothesis.tokens) + self.hypothesis.ended - self.tokens_after


class GlossarySearch(BeamSearch):
    """`live` is the beam, followed by the trials."""

    def __init__(self, filters: LogitFilters, options: Options, limit: int, glossary: Glossary) -> None:
        super().__init__(filters, options, limit)
        self.width = rows_with_glossary(options.beam_size)
        self._beam_size = self.width - TRIALS
        self._glossary = glossary
        self._trials: list[_Trial] = []
        self._columns: dict[int, int] = {}
        self._logprobs: dict[tuple[int, ...], float] = {(): 0.0}
        """Of every text that has been live."""
        self._credit = 0.0
        """What the terms in the beam's text cost beyond the words that they replaced."""

    def read(self, reader: Logits, logits: Tensor) -> Iterable[Floats]:
        """Return each row's logits of the terms' first tokens, and then of what the trials may go on with."""
        first = self._glossary.first_tokens
        following = list({token for trial in self._trials for token in trial.prefix.following})
        self._columns = {token: column for column, token in enumerate(following, len(first))}
        return reader.gather(logits, np.concatenate([first, np.array(following, np.intp)]))

    def stop(self) -> None:
        self.live, self._trials = self.live[: len(self.live) - len(self._trials)], []
        super().stop()

    def best(self) -> Hypothesis:
        # A rare spelling must not make the text doubtful, and a bonus must not make noise look like speech.
        best = super().best()
        return best._replace(logprob=best.logprob + self._credit)

    def _extend(self, candidates: Sequence[StepCandidates]) -> _Rows:
        rows = len(self.live) - len(self._trials)
        leader = self._leader(self.live[0] if rows else None)
        trials = [*self._begun(0, candidates[0])] if leader is self.live[0] else []
        for row, trial in enumerate(self._trials, rows):
            trials += self._continued(trial, row, candidates[row])
            # The next word may be a term too, as a surname follows a first name.
            if trial.prefix.is_term and self._logprob_beaten(trial, leader) is not None:
                trials += self._begun(row, candidates[row])
        beam = super()._extend(candidates[:rows])
        self._logprobs.update((one.tokens, one.logprob) for _, one in beam)

        unfinished = []
        for trial in sorted(trials, key=self._promise):
            if trial.hypothesis.ended or trial.tokens_after == _TOKENS_AFTER:
                beam = self._judged(trial, beam)
            else:
                unfinished.append(trial)
        self._trials = unfinished[:TRIALS]
        extended = beam + [(one.parent, one.hypothesis) for one in self._trials]
        self._logprobs.update((one.tokens, one.logprob) for _, one in extended)
        return extended

    def _judged(self, trial: _Trial, beam: _Rows) -> _Rows:
        """Return the beam as a finished trial leaves it."""
        hypothesis, leader = trial.hypothesis, self._leader(beam[0][1] if beam else None)
        self._logprobs.setdefault(hypothesis.tokens, hypothesis.logprob)
        if self._is_repeat(trial):
            return beam
        if self._has_term(leader, trial):
            # The beam knows of no bonus, and could yet prefer a misspelling.
            # A text that ended sooner stays, as it may be the way out of a loop.
            self._finished = [
                one
                for one in self._finished
                if len(one.tokens) <= trial.begin + 1 or self._has_term(one, trial)
            ]
            beam = [row for row in beam if self._has_term(row[1], trial)]
            is_new = not hypothesis.ended and all(one.tokens != hypothesis.tokens for _, one in beam)
            if beam and is_new and hypothesis.tokens[: trial.end] == leader.tokens[: trial.end]:
                beam.append((trial.parent, hypothesis))
            return sorted(beam, key=lambda row: -row[1].logprob)[: self._beam_size]
        if (beaten := self._logprob_beaten(trial, leader)) is None:
            return beam
        self._credit = max(0.0, self._credit + beaten - hypothesis.logprob)
        self._finished = [hypothesis] if hypothesis.ended else []
        return [] if hypothesis.ended else [(trial.parent, hypothesis)]

    def _is_repeat(self, trial: _Trial) -> bool:
        """Return whether a trial's term comes straight after itself, which is how loops begin."""
        before = self._glossary.terms_in(trial.hypothesis.tokens[: trial.begin])
        return any(
            one.term == trial.prefix.term and end + _TOKENS_AFTER >= trial.begin for _, end, one in before
        )

    def _has_term(self, hypothesis: Hypothesis, trial: _Trial) -> bool:
        """Return whether a text has a trial's term in the same place, or next to it."""
        places, its_places = self._lengths(trial.hypothesis.tokens), self._lengths(hypothesis.tokens)
        return any(
            term is trial.prefix
            and its_places[begin] <= places[-1]
            and its_places[end] >= places[trial.begin]
            for begin, end, term in self._glossary.terms_in(hypothesis.tokens)
        )

    def _score(self, hypothesis: Hypothesis) -> float:
        # Without the credit, a text could thin out its terms' cost by repeating itself.
        return super()._score(hypothesis._replace(logprob=hypothesis.logprob + self._credit))

    def _leader(self, first_live: Hypothesis | None) -> Hypothesis:
        return max([first_live, *self._finished] if first_live else self._finished, key=self._score)

    def _begun(self, row: int, step: StepCandidates) -> Iterator[_Trial]:
        """Yield the likeliest beginnings of a term after that row's text."""
        if step.ranges[0] != (0, self.filters.eot + 1):
            return
        assert step.logits is not None
        tokens = self._glossary.first_tokens
        costs = np.logaddexp.reduce(step.log_sums) - step.logits[: len(tokens)]
        near = np.flatnonzero(costs < _MOST_FIRST_COST)
        for column in near[costs[near].argsort(kind="stable")[:TRIALS]]:
            token, begin = int(tokens[column]), len(self.live[row].tokens)
            hypothesis = self._spent(row, token, float(costs[column]))
            yield _Trial(hypothesis, row, begin, self._glossary.root.following[token])

    def _continued(self, trial: _Trial, row: int, step: StepCandidates) -> Iterator[_Trial]:
        """Yield the trial with each next token of a term, and after a whole term with the model's own."""
        assert step.logits is not None
        if not trial.tokens_after:
            log_sum, so_far = float(np.logaddexp.reduce(step.log_sums)), self._cost(trial)
            for token, prefix in trial.prefix.following.items():
                cost = log_sum - float(step.logits[self._columns[token]])
                if so_far + cost < _most_bonus(prefix.most_letters) + _MOST_LOSS:
                    yield _Trial(self._spent(row, token, cost), row, trial.begin, prefix)
        if trial.prefix.is_term:
            ranges, log_sum = step.choices()
            choices = (zip(step.top_values[part], step.top_tokens[part], strict=True) for part in ranges)
            best = sorted(chain(*choices), reverse=True)[: min(2, self._beam_size)]
            for value, token in best:
                if value > best[0][0] - _CLOSE_SECOND:
                    hypothesis = self._spent(row, token, log_sum - value)
                    yield _Trial(hypothesis, row, trial.begin, trial.prefix, trial.tokens_after + 1)

    def _spent(self, row: int, token: int, cost: float) -> Hypothesis:
        return self._followed(row, token, self.live[row].logprob - cost)

    def _cost(self, trial: _Trial) -> float:
        """Return the log-probability that a trial has lost since its term began."""
        return self._logprobs[trial.hypothesis.tokens[: trial.begin]] - trial.hypothesis.logprob

    def _promise(self, trial: _Trial) -> tuple[bool, float]:
        """Return a key that sorts first the trials which most deserve a row."""
        return not trial.tokens_after, self._cost(trial) - _COST_A_LETTER * trial.prefix.letters

    def _logprob_beaten(self, trial: _Trial, leader: Hypothesis) -> float | None:
        """Return the leader's log-probability as far as a trial with a whole term goes, if that wins."""
        (tokens, logprob, _, ended), begin, end = trial.hypothesis, trial.begin, trial.end
        # A term and its misspelling differ in their tokens, but much less in their bytes.
        places, leader_places = self._lengths(tokens), self._lengths(leader.tokens)
        first, last = (bisect_left(leader_places, places[index]) for index in (begin, -1))
        is_whole = ended or last > len(leader.tokens)
        to_beat = leader.logprob if is_whole else self._logprobs[leader.tokens[:last]]
        replaced = leader.tokens[max(0, first - 1) : bisect_left(leader_places, places[end]) + 1]
        decode = self._glossary.tokenizer.decode
        if _comes_later(decode(tokens[begin:end]), decode(leader.tokens[first:])):
            return None
        fork = next((at for at in range(begin, end) if tokens[: at + 1] != leader.tokens[: at + 1]), begin)
        bonus = gain = self._bonus(tokens[:end], begin, trial.prefix, replaced, fork)
        for its_begin, its_end, term in self._glossary.terms_in(leader.tokens):
            if its_begin < last and (its_end > begin or leader.tokens[:its_end] != tokens[:its_end]):
                own = leader.tokens[its_begin:its_end]
                gain -= self._bonus(leader.tokens[:its_end], its_begin, term, own, its_begin)
        wins = gain > 0 and logprob + gain > to_beat and self._cost(trial) < bonus + _MOST_LOSS
        return to_beat if wins else None

    def _bonus(
        self, tokens: tuple[int, ...], begin: int, term: Prefix, replaced: Sequence[int], fork: int
    ) -> float:
        """Return what the term earns that is `tokens[begin:]`, and parts from the leader at `fork`."""
        decode = self._glossary.tokenizer.decode
        likeness = _likeness(decode(tokens[begin:]), decode(replaced))
        begun, parted, ended = (
            self._logprobs[tokens[:count]] for count in (begin + 1, fork + 1, len(tokens))
        )
        bonus = _BONUS + (begun - parted) * np.interp(likeness, _LIKENESS, (0.0, 1.0))
        bonus += (parted - ended) * np.interp(likeness, _LIKENESS, _FORGIVEN_SHARE)
        if len(tokens) > begin + 1:  # the model knows a word that is one token
            bonus += np.interp(likeness, _LIKENESS, _LIKENESS_BONUS)
        if any(earlier.term == term.term for *_, earlier in self._glossary.terms_in(tokens[:begin])):
            # The model is quick to copy its own text, so a term comes again only for its misspelling.
            bonus *= np.interp(likeness, _LIKENESS, (0.0, 1.0))
        return min(float(bonus), _most_bonus(term.letters))

    def _lengths(self, tokens: Sequence[int]) -> list[int]:
        """Return the length in bytes of each beginning of a text. A timestamp counts as one."""
        pieces = (self._glossary.tokenizer.decode_bytes([token]) for token in tokens)
        return [0, *accumulate(len(piece) or 1 for piece in pieces)]


def _most_bonus(letters: float) -> float:
    return min(_BONUS + _MOST_BONUS_A_LETTER * letters, _MOST_BONUS)


def _likeness(term: str, text: str) -> float:
    """Return the share of a term's characters that the text has too, in their order."""
    term, text = _squeezed(term), _squeezed(text)
    return sum(run.size for run in _common_runs(term, text)) / max(1, len(term))


def _comes_later(term: str, text: str) -> bool:
    """Return whether the text has the like of a term after other words, which a trial would skip."""
    term, text = _squeezed(term), _squeezed(text)
    if not (runs := _common_runs(term, text)):
        return False
    skipped = letters_of(text[: runs[0].b]) - letters_of(term[: runs[0].a])
    shared = sum(letters_of(term[run.a : run.a + run.size]) for run in runs)
    return skipped >= _LEAST_SKIPPED and shared >= _LEAST_SHARED


def _common_runs(term: str, text: str) -> list[Match]:
    # In an alphabet, any two words share some lone letters.
    least = 1 if letters_of(term) > len(term) else 2
    runs = SequenceMatcher(None, term, text, autojunk=False).get_matching_blocks()
    return [run for run in runs if run.size >= least]


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
