"""Following one utterance: what the model hears next, and which of its words can be committed."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from stapes.live.endpointer import Utterance
from stapes.live.incremental_decoder import CommittedAudio, CommittedContext
from stapes.live.transcript import LiveWord
from stapes.pipeline.whisper.words import SENTENCE_ENDS
from stapes.pipeline.windows import Window, quietest
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION

_STEP_S = 0.5  # of new sound between two looks
# A word is committed once two looks agree on it and this much sound follows it, or else after that much.
_HOLD_S, _LONGEST_HOLD_S = 0.6, 2.0
_DOUBT_S, _LAST_S = 1.2, 0.4  # more for an improbable word, and for the last
# Committed words stay in the window as context. Once there is too much, it is cut at its best pause.
# Less is kept of an utterance that is over, and least for a last look, as somebody is waiting for that.
_CONTEXT_S, _EARLIER_CONTEXT_S, _LAST_CONTEXT_S = 6.0, 4.0, 3.0
_LEAST_KEPT, _MOST_KEPT = 0.33, 0.83
_SENTENCE_BONUS_S = 0.3
# With more than this uncommitted, the model is stuck or the machine is slow. It is then heard as a file is.
_LONGEST_OPEN_S = 6.0
# A translation does not follow the order of the speech, so it is committed only in whole pieces.
_LONGEST_UNTRANSLATED_S = 15.0
_CLEAR_OF_EDGE_S = 0.5


class DecodePass(NamedTuple):
    window: Window
    context: CommittedContext
    whole: bool
    """The window ends in a pause."""
    last_word: bool = False
    """Whatever it gives is committed."""

    @property
    def end(self) -> int:
        offset, first_sample = self.window.pieces[-1]
        return first_sample + len(self.window.samples) - offset


class LocalAgreement:
    def __init__(self, utterance: Utterance, window_samples: int, translating: bool) -> None:
        self.utterance = utterance
        self.guess: list[LiveWord] = []
        self.settled = self.looked_to = utterance.first
        """The samples up to which the words are committed, and up to which the model has heard."""
        self._window_samples, self._translating = window_samples, translating
        self._context: list[LiveWord] = []
        self._guess_is_whole = False

    @property
    def done(self) -> bool:
        """Nothing remains but to commit the guess, which may have been made during the pause."""
        utterance = self.utterance
        guessed = self._guess_is_whole and self.looked_to == utterance.end
        return utterance.closed and (guessed or utterance.end - self.settled < SAMPLES_PER_POSITION)

    def plan(self, before: Sequence[CommittedAudio]) -> DecodePass | None:
        """The next look, if one is due."""
        utterance, new = self.utterance, self.utterance.end - self.looked_to
        whole = utterance.closed or utterance.paused
        if not (new >= _samples(_STEP_S) or (whole and (new or not self._guess_is_whole))):
            return None
        context_s = _LAST_CONTEXT_S if utterance.closed else _CONTEXT_S
        self._trim(context_s)
        longest = _samples(_LONGEST_UNTRANSLATED_S if self._translating else _LONGEST_OPEN_S)
        if utterance.end - self.settled > longest or utterance.end - utterance.first > self._window_samples:
            return self._catch_up(whole)
        context = CommittedContext(
            text=self._context_text,
            positions=(self.settled - utterance.first) // SAMPLES_PER_POSITION,
            language=self._context[-1].source.language if self._context else None,
            before=self._fitting(before, context_s),
        )
        return DecodePass(utterance.window(utterance.first, utterance.end), context, whole)

    def conclude(self, before: Sequence[CommittedAudio]) -> list[CommittedAudio]:
        """Once the guess is committed: what the next utterance may follow."""
        self._context += self.guess
        if not self._context or self._translating:
            return list(before)
        self.settled = self.utterance.end
        self._trim(_EARLIER_CONTEXT_S)
        samples = self.utterance.read(self.utterance.first, self.utterance.end)
        return [*self._fitting(before, _CONTEXT_S), CommittedAudio(samples, self._context_text)]

    def is_concluded_by(self, plan: DecodePass) -> bool:
        """Whether all that the look gives will be committed, now that the utterance is closed."""
        return plan.last_word or (plan.whole and plan.end == self.utterance.end)

    def take(self, plan: DecodePass, words: list[LiveWord]) -> list[LiveWord]:
        """Given what a look gave: the words to commit."""
        if plan.last_word:
            self.skip_to(plan.end)
            return words
        count = 0 if self._translating else self._count_firm(words, plan)
        self.guess, self.looked_to, self._guess_is_whole = words[count:], plan.end, plan.whole
        if count:
            self._context += words[:count]
            self.settled = max(self.settled, _samples(words[count - 1].word.end))
        return words[:count]

    def count_within(self, words: list[LiveWord]) -> int:
        """How many of the words, which may go on into later utterances, are this one's."""
        return sum(one.word.start + one.word.end < 2 * self.utterance.end / SAMPLE_RATE for one in words)

    def adopt(self, words: list[LiveWord]) -> None:
        """Take these for all the rest of the utterance."""
        self.guess, self.looked_to, self._guess_is_whole = words, self.utterance.end, True

    def skip_to(self, sample: int) -> None:
        """Go on from there, as if the utterance began there."""
        self.utterance.forget(sample)
        self.settled = self.looked_to = sample
        self.guess, self._context, self._guess_is_whole = [], [], True

    @property
    def _context_text(self) -> str:
        return "".join(one.word.word for one in self._context)

    def _fitting(self, before: Sequence[CommittedAudio], context_s: float) -> Sequence[CommittedAudio]:
        utterance = self.utterance
        # A slow machine has no time for them, and they must lead right up to the window.
        if (utterance.closed and self.looked_to == utterance.begin) or utterance.first > utterance.begin:
            return ()
        room = min(
            _samples(context_s) - (self.settled - utterance.first),
            self._window_samples - (utterance.end - utterance.first),
        )
        while before and sum(len(one.samples) for one in before) > room:
            before = before[1:]
        return before

    def _catch_up(self, whole: bool) -> DecodePass:
        end = min(self.utterance.end, self.settled + self._window_samples)
        window = self.utterance.window(self.settled, end)
        if not whole or end < self.utterance.end:
            length = len(window.samples)
            cut = quietest(window.samples, length // 2, length - _samples(_CLEAR_OF_EDGE_S))
            window = window.split(cut)[0]
        return DecodePass(window, CommittedContext(), whole=True, last_word=True)

    def _count_firm(self, words: list[LiveWord], plan: DecodePass) -> int:
        agreed = True
        for count, (heard, before) in enumerate(zip_longest(words, self.guess[: len(words)])):
            age_s = plan.end / SAMPLE_RATE - heard.word.end
            agreed = agreed and before is not None and before.letters == heard.letters
            # What follows a word decides its punctuation, so the last one waits longer.
            hold_s = _HOLD_S + _DOUBT_S * (1 - heard.word.probability) + _LAST_S * (count + 1 == len(words))
            firm = age_s >= _LONGEST_HOLD_S or (agreed and age_s >= hold_s)
            if heard.source.doubtful or not firm:
                return count
        return len(words)

    def _trim(self, most_s: float) -> None:
        if self.settled - self.utterance.first <= _samples(most_s):
            return
        words, settled_s = [one.word for one in self._context], self.settled / SAMPLE_RATE

        def merit(index: int) -> tuple[bool, bool, float]:
            before, after = words[index - 1], words[index]
            pause_s = after.start - before.end + _SENTENCE_BONUS_S * before.word.endswith(SENTENCE_ENDS)
            kept_s = settled_s - after.start
            return kept_s < _MOST_KEPT * most_s, kept_s >= _LEAST_KEPT * most_s, pause_s

        if len(words) > 1:
            index = max(range(1, len(words)), key=merit)
            cut_s = max(
                (words[index - 1].end + words[index].start) / 2, words[index].start - _CLEAR_OF_EDGE_S
            )
            self.utterance.forget(min(_samples(cut_s), self.settled))
            del self._context[:index]


def _samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
