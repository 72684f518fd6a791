"""The utterances that have not ended, in order, and how they keep up with a slow model."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate, takewhile

import numpy as np

from stapes.live.endpointer import Utterance
from stapes.live.events import Event
from stapes.live.incremental_decoder import CommittedAudio, CommittedContext
from stapes.live.local_agreement import DecodePass, LocalAgreement
from stapes.live.transcript import LiveWord, words_of
from stapes.pipeline.windows import Piece, Window
from stapes.results import Segment


class UtteranceQueue:
    def __init__(self, window_samples: int, translating: bool) -> None:
        self.queue: deque[LocalAgreement | Event] = deque()
        """With the events that must wait for their turn."""
        self._window_samples, self._translating = window_samples, translating
        self._before: list[CommittedAudio] = []

    @property
    def followers(self) -> list[LocalAgreement]:
        return [one for one in self.queue if isinstance(one, LocalAgreement)]

    @property
    def unheard(self) -> int:
        """The samples that wait for the model."""
        return sum(one.utterance.end - one.looked_to for one in self.followers)

    def add(self, utterance: Utterance) -> None:
        self.queue.append(LocalAgreement(utterance, self._window_samples, self._translating))

    def plan(self, one_language: bool) -> DecodePass | None:
        """The next look. Utterances that have piled up share a window, as those of a file do."""
        closed = list(takewhile(lambda one: one.utterance.closed and not one.done, self.followers))
        ends = accumulate(one.utterance.end - one.settled for one in closed)
        offsets = [0, *takewhile(lambda end: end <= self._window_samples, ends)]
        # The words of a translation cannot be told apart by their times.
        if len(together := closed[: len(offsets) - 1]) < 2 or self._translating:
            return self.followers[0].plan(self._before if one_language else ())
        window = Window(
            np.concatenate([one.utterance.read(one.settled, one.utterance.end) for one in together]),
            tuple(Piece(offset, one.settled) for offset, one in zip(offsets, together, strict=False)),
        )
        return DecodePass(window, CommittedContext(), whole=True, last_word=True)

    def take(self, plan: DecodePass, segments: list[Segment]) -> list[LiveWord]:
        """Given what a look gave: the words of the first utterance that can be committed."""
        words, followers = words_of(segments), self.followers[: len(plan.window.pieces)]
        if len(followers) == 1:
            return followers[0].take(plan, words)
        for follower in followers:
            count = len(words) if follower is followers[-1] else follower.count_within(words)
            follower.adopt(words[:count])
            words = words[count:]
        return []

    def conclude_first(self) -> None:
        if isinstance(first := self.queue.popleft(), LocalAgreement):
            self._before = first.conclude(self._before)

    def drop(self, count: int) -> Iterator[tuple[Utterance, int, int]]:
        """Give up the oldest samples, and say which."""
        for follower in self.followers:
            if count > 0 and not follower.done:
                begin, end = follower.settled, min(follower.utterance.end, follower.looked_to + count)
                count -= end - follower.looked_to
                follower.skip_to(end)
                yield follower.utterance, begin, end
