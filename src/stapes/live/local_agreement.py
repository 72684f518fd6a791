"""The commit policy for one utterance: which audio is decoded next, and which words are committed.

It is LocalAgreement-2, as in whisper_streaming: the growing audio is decoded again and again, and the
prefix on which two successive hypotheses agree is committed. Here a word must also be followed by some
audio, more if it is improbable, and one that is old enough is committed without agreement.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from stapes.live.endpointer import Utterance
from stapes.live.transcript import LiveWord
from stapes.pipeline.recognizer import CommittedAudio, CommittedContext
from stapes.pipeline.windows import Window, quietest
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.util.sentences import ends_sentence

_STEP_S = 0.5  # of new sound between two passes
# A word is committed once two passes agree on it and this much sound follows it, or else after that much.
_HOLD_S, _LONGEST_HOLD_S = 0.6, 2.0
_DOUBT_S, _LAST_S = 1.2, 0.4  # more for an improbable word, and for the last
# Committed words stay in the window as context. Once there is too much, it is cut at its best pause.
# Less is kept of an utterance that is over, and least for a final pass, as somebody is waiting for that.
_CONTEXT_S, _EARLIER_CONTEXT_S, _LAST_CONTEXT_S = 6.0, 4.0, 3.0
_LEAST_KEPT, _MOST_KEPT = 0.33, 0.83
_SENTENCE_BONUS_S = 0.3
# With more sound than this after its last word, the model is stuck or the machine is slow. What is
# uncommitted is then decoded as a file.
_LONGEST_UNWRITTEN_S = 6.0
# A long number stays open as it grows. So does a translation, which does not follow the order of the speech.
_LONGEST_OPEN_S = 15.0
_CLEAR_OF_EDGE_S = 0.5


class DecodePass(NamedTuple):
    """One run of the model: the audio, and what is already committed for it."""

    window: Window
    context: CommittedContext
    ends_in_pause: bool
    is_final: bool = False
    """Whether all its words are committed, with no second pass to agree."""

    @property
    def end(self) -> int:
        offset, first_sample = self.window.pieces[-1]
        return first_sample + len(self.window.samples) - offset


class LocalAgreement:
    def __init__(self, utterance: Utterance, window_samples: int, translating: bool) -> None:
        self.utterance = utterance
        self.hypothesis: list[LiveWord] = []
        """The last pass's words that are not committed."""
        self.committed_to = self.decoded_to = utterance.first
        self._window_samples, self._translating = window_samples, translating
        self._context: list[LiveWord] = []
        self._hypothesis_is_complete = False

    @property
    def done(self) -> bool:
        """Whether it only remains to commit the hypothesis, which may date from the closing pause."""
        utterance = self.utterance
        decoded = self._hypothesis_is_complete and self.decoded_to == utterance.end
        return utterance.closed and (decoded or utterance.end - self.committed_to < SAMPLES_PER_POSITION)

    def next_pass(self, earlier: Sequence[CommittedAudio]) -> DecodePass | None:
        """Return the next decode pass, or None if none is due."""
        utterance, new = self.utterance, self.utterance.end - self.decoded_to
        ends_in_pause = utterance.closed or utterance.paused
        if not (new >= _samples(_STEP_S) or (ends_in_pause and (new or not self._hypothesis_is_complete))):
            return None
        context_s = _LAST_CONTEXT_S if utterance.closed else _CONTEXT_S
        self._trim(context_s)
        if self._is_overdue():
            return self._catch_up(ends_in_pause)
        context = CommittedContext(
            text=self._context_text,
            positions=(self.committed_to - utterance.first) // SAMPLES_PER_POSITION,
            language=self._context[-1].source.language if self._context else None,
            earlier=self._fitting(earlier, context_s),
        )
        return DecodePass(utterance.window(utterance.first, utterance.end), context, ends_in_pause)

    def conclude(self, earlier: Sequence[CommittedAudio]) -> list[CommittedAudio]:
        """Return the context for the next utterance. Call it once the hypothesis is committed."""
        self._context += self.hypothesis
        if not self._context or self._translating:
            return list(earlier)
        self.committed_to = self.utterance.end
        self._trim(_EARLIER_CONTEXT_S)
        samples = self.utterance.read(self.utterance.first, self.utterance.end)
        return [*self._fitting(earlier, _CONTEXT_S), CommittedAudio(samples, self._context_text)]

    def is_concluded_by(self, decode_pass: DecodePass) -> bool:
        """Whether all that the pass gives will be committed, now that the utterance is closed."""
        return decode_pass.is_final or (decode_pass.ends_in_pause and decode_pass.end == self.utterance.end)

    def update(self, decode_pass: DecodePass, words: list[LiveWord]) -> list[LiveWord]:
        """Compare a pass's words with the last hypothesis, and return those to commit."""
        if decode_pass.is_final:
            self.skip_to(decode_pass.end)
            return words
        count = 0 if self._translating else self._count_stable(words, decode_pass)
        self.hypothesis, self.decoded_to = words[count:], decode_pass.end
        self._hypothesis_is_complete = decode_pass.ends_in_pause
        if count:
            self._context += words[:count]
            self.committed_to = max(self.committed_to, _samples(words[count - 1].word.end))
        return words[:count]

    def count_within(self, words: list[LiveWord]) -> int:
        """Count the words, of a window shared with later utterances, that belong to this one."""
        return sum(one.word.start + one.word.end < 2 * self.utterance.end / SAMPLE_RATE for one in words)

    def adopt(self, words: list[LiveWord]) -> None:
        """Accept the words as the hypothesis for all the rest of the utterance."""
        self.hypothesis, self.decoded_to, self._hypothesis_is_complete = words, self.utterance.end, True

    def skip_to(self, sample: int) -> None:
        """Forget all before `sample`, as if the utterance began there."""
        self.utterance.discard_before(sample)
        self.committed_to = self.decoded_to = sample
        self.hypothesis, self._context, self._hypothesis_is_complete = [], [], True

    @property
    def _context_text(self) -> str:
        return "".join(one.word.word for one in self._context)

    def _fitting(self, earlier: Sequence[CommittedAudio], context_s: float) -> Sequence[CommittedAudio]:
        """Return the last of the earlier utterances that fit in the window as context."""
        utterance = self.utterance
        # A slow machine has no time for them, and they must lead right up to the window.
        if (utterance.closed and self.decoded_to == utterance.begin) or utterance.first > utterance.begin:
            return ()
        room = min(
            _samples(context_s) - (self.committed_to - utterance.first),
            self._window_samples - (utterance.end - utterance.first),
        )
        while earlier and sum(len(one.samples) for one in earlier) > room:
            earlier = earlier[1:]
        return earlier

    def _is_overdue(self) -> bool:
        """Whether to stop waiting for agreement. A word that still grows, as a number does, is given time."""
        utterance, followed_to = self.utterance, self.committed_to
        if self.hypothesis and not (last := self.hypothesis[-1]).source.doubtful:
            followed_to = max(followed_to, _samples(last.word.end))
        return (
            (not self._translating and utterance.end - followed_to > _samples(_LONGEST_UNWRITTEN_S))
            or utterance.end - self.committed_to > _samples(_LONGEST_OPEN_S)
            or utterance.end - utterance.first > self._window_samples
        )

    def _catch_up(self, ends_in_pause: bool) -> DecodePass:
        """Return a final pass over the uncommitted audio, up to a quiet place in it."""
        end = min(self.utterance.end, self.committed_to + self._window_samples)
        window = self.utterance.window(self.committed_to, end)
        if not ends_in_pause or end < self.utterance.end:
            length = len(window.samples)
            cut = quietest(window.samples, length // 2, length - _samples(_CLEAR_OF_EDGE_S))
            window = window.split(cut)[0]
        return DecodePass(window, CommittedContext(), ends_in_pause=True, is_final=True)

    def _count_stable(self, words: list[LiveWord], decode_pass: DecodePass) -> int:
        agreed = True
        for count, (current, previous) in enumerate(zip_longest(words, self.hypothesis[: len(words)])):
            age_s = decode_pass.end / SAMPLE_RATE - current.word.end
            agreed = agreed and previous is not None and previous.letters == current.letters
            # What follows a word decides its punctuation, so the last one waits longer.
            hold_s = _HOLD_S + _DOUBT_S * (1 - current.word.probability) + _LAST_S * (count + 1 == len(words))
            stable = age_s >= _LONGEST_HOLD_S or (agreed and age_s >= hold_s)
            if current.source.doubtful or not stable:
                return count
        return len(words)

    def _trim(self, most_s: float) -> None:
        """Cut the committed audio at its best pause, if there is more than `most_s` of it."""
        if self.committed_to - self.utterance.first <= _samples(most_s):
            return
        words, committed_s = [one.word for one in self._context], self.committed_to / SAMPLE_RATE

        def merit(index: int) -> tuple[bool, bool, float]:
            before, after = words[index - 1], words[index]
            pause_s = after.start - before.end + _SENTENCE_BONUS_S * ends_sentence(before.word, after.word)
            kept_s = committed_s - after.start
            return kept_s < _MOST_KEPT * most_s, kept_s >= _LEAST_KEPT * most_s, pause_s

        if len(words) > 1:
            index = max(range(1, len(words)), key=merit)
            cut_s = max(
                (words[index - 1].end + words[index].start) / 2, words[index].start - _CLEAR_OF_EDGE_S
            )
            self.utterance.discard_before(min(_samples(cut_s), self.committed_to))
            del self._context[:index]


def _samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
