"""Dividing sound into utterances as it arrives. Positions are samples since the start of the stream."""

from collections.abc import Callable

import numpy as np

from stapes.ops import Floats
from stapes.options import Options
from stapes.pipeline.windows import Piece, Window
from stapes.units import SAMPLE_RATE
from stapes.vad import make_detector
from stapes.vad.masks import bridge, runs

LONGEST_PAUSE_S = 5.0
_PADDING = round(0.3 * SAMPLE_RATE)
_SHORTEST_SOUND = round(0.15 * SAMPLE_RATE)
_CLOSURE_FRAMES = 9  # a gap this short lies within a sound
_LOOK_EVERY = round(0.06 * SAMPLE_RATE)
LONGEST_BLOCK = 2 * SAMPLE_RATE
# Enough to know the noise floor by, and to give an utterance the pause after which it goes on.
_MEMORY = round(LONGEST_PAUSE_S * SAMPLE_RATE) + LONGEST_BLOCK + 2 * _PADDING


class AudioBuffer:
    """The samples from `first` to `end`."""

    def __init__(self, first: int) -> None:
        self.first = self.end = first
        self._blocks: list[Floats] = [np.empty(0, np.float32)]

    def add(self, samples: Floats) -> None:
        self._blocks.append(samples)
        self.end += len(samples)

    def read(self, begin: int, end: int) -> Floats:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0][begin - self.first : end - self.first]

    def window(self, begin: int, end: int) -> Window:
        return Window(self.read(begin, end), (Piece(0, begin),))

    def forget(self, before: int) -> None:
        if before > self.first:
            self._blocks, self.first = [self.read(before, self.end)], before


class Utterance(AudioBuffer):
    """Sound with a little of the quiet around it. It does not grow during a pause."""

    def __init__(self, number: int, first: int) -> None:
        super().__init__(first)
        self.number, self.begin = number, first
        self.paused = self.closed = False


class Endpointer:
    """Like the detector of a recording, but it cannot wait to hear what comes next."""

    def __init__(
        self, options: Options, on_open: Callable[[Utterance], None], on_close: Callable[[Utterance], None]
    ) -> None:
        self.pause_s = 0.7
        self.count = 0
        self._on_open, self._on_close = on_open, on_close
        self._detector = make_detector(options, 0)
        self._recent = AudioBuffer(0)
        self._scores: Floats = np.empty(0, np.float32)
        self._scored = self._sound_end = self._given = 0
        self._open: Utterance | None = None

    @property
    def now(self) -> int:
        return self._recent.end

    def feed(self, block: Floats) -> None:
        """Take up to `LONGEST_BLOCK` samples."""
        self._recent.add(block)
        if self.now - self._scored >= _LOOK_EVERY:
            self._look()

    def flush(self) -> None:
        """End the utterance here."""
        self._look()
        self._close()
        self._given = self._sound_end = self.now

    def _look(self) -> None:
        pause = round(self.pause_s * SAMPLE_RATE)
        for begin, end in self._sounds():
            if end <= self._sound_end:
                continue
            if begin - self._sound_end >= pause:
                self._close()
            if self._open is None:
                if end - max(begin, self._given) < _SHORTEST_SOUND:
                    continue
                self._open = Utterance(self.count, max(begin - _PADDING, self._given, self._recent.first))
                self.count += 1
                self._on_open(self._open)
            self._sound_end = end
            self._extend(min(end, self.now))
        self._extend(min(self._sound_end + _PADDING, self.now))
        if self._scored - self._sound_end >= pause:
            self._close()
        self._recent.forget(self.now - _MEMORY)

    def _sounds(self) -> list[list[int]]:
        """Where the recent sounds begin and end. A sound may be found only once a quieter time follows."""
        if self._detector is None:
            self._scored = self.now
            return [[self._given, self.now]]
        frame = self._detector.frame
        if (upto := self.now - self.now % frame) > self._scored:
            scores = self._detector.score(self._recent.read(self._scored, upto))
            self._scores, self._scored = np.append(self._scores, scores)[-_MEMORY // frame :], upto
        if not len(self._scores):
            return []
        frames = runs(bridge(self._detector.sounding_live(self._scores), _CLOSURE_FRAMES))
        sounds: list[list[int]] = (self._scored + (frames - len(self._scores)) * frame).tolist()
        return sounds

    def _extend(self, end: int) -> None:
        if self._open is not None:
            if end > self._open.end:
                self._open.add(self._recent.read(self._open.end, end).copy())
            self._open.paused = self._open.end >= self._sound_end + _PADDING

    def _close(self) -> None:
        if self._open is not None:
            pause = round(self.pause_s * SAMPLE_RATE)
            self._extend(min(self._sound_end + min(_PADDING, pause), self.now))
            closed, self._open = self._open, None
            closed.closed, self._given = True, closed.end
            self._on_close(closed)
