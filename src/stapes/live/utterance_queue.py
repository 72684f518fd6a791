"""The utterances that have not ended, in order, and how they keep up with a slow model."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate, takewhile

import numpy as np

from stapes.live.endpointer import Utterance
from stapes.live.events import Event
from stapes.live.local_agreement import DecodePass, LocalAgreement
from stapes.live.transcript import LiveWord, words_of
from stapes.pipeline.recognizer import CommittedAudio, CommittedContext
from stapes.pipeline.windows import Piece, Window
from stapes.results import Segment


class UtteranceQueue:
    def __init__(self, window_samples: int, translating: bool) -> None:
        self.entries: deque[LocalAgreement | Event] = deque()
        """The utterances, and between them the `flushed` events that wait for their turn."""
        self._window_samples, self._translating = window_samples, translating
        self._earlier: list[CommittedAudio] = []

    @property
    def agreements(self) -> list[LocalAgreement]:
        return [one for one in self.entries if isinstance(one, LocalAgreement)]

    @property
    def undecoded(self) -> int:
        """Return the number of samples that wait for the model."""
        return sum(one.utterance.end - one.decoded_to for one in self.agreements)

    def add(self, utterance: Utterance) -> None:
        self.entries.append(LocalAgreement(utterance, self._window_samples, self._translating))

    def next_pass(self, with_earlier: bool) -> DecodePass | None:
        """Return the next decode pass, if one is due. Utterances that have piled up share a window."""
        closed = list(takewhile(lambda one: one.utterance.closed and not one.done, self.agreements))
        ends = accumulate(one.utterance.end - one.committed_to for one in closed)
        offsets = [0, *takewhile(lambda end: end <= self._window_samples, ends)]
        # The words of a translation cannot be told apart by their times.
        if len(together := closed[: len(offsets) - 1]) < 2 or self._translating:
            return self.agreements[0].next_pass(self._earlier if with_earlier else ())
        window = Window(
            np.concatenate([one.utterance.read(one.committed_to, one.utterance.end) for one in together]),
            tuple(Piece(offset, one.committed_to) for offset, one in zip(offsets, together, strict=False)),
        )
        return DecodePass(window, CommittedContext(), ends_in_pause=True, is_final=True)

    def update(self, decode_pass: DecodePass, segments: list[Segment]) -> list[LiveWord]:
        """Deal a pass's words to their utterances, and return those that the first one commits."""
        words, agreements = words_of(segments), self.agreements[: len(decode_pass.window.pieces)]
        if len(agreements) == 1:
            return agreements[0].update(decode_pass, words)
        for agreement in agreements:
            count = len(words) if agreement is agreements[-1] else agreement.count_within(words)
            agreement.adopt(words[:count])
            words = words[count:]
        return []

    def conclude_first(self) -> None:
        if isinstance(first := self.entries.popleft(), LocalAgreement):
            self._earlier = first.conclude(self._earlier)

    def drop(self, count: int) -> Iterator[tuple[Utterance, int, int]]:
        """Discard the oldest `count` undecoded samples, and yield each utterance's lost span."""
        for agreement in self.agreements:
            if count > 0 and not agreement.done:
                begin, end = (
                    agreement.committed_to,
                    min(agreement.utterance.end, agreement.decoded_to + count),
                )
                count -= end - agreement.decoded_to
                agreement.skip_to(end)
                yield agreement.utterance, begin, end
