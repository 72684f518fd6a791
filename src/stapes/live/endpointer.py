"""Endpointing: where utterances begin and end. Positions are samples since the start of the stream."""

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
_UPDATE_EVERY = round(0.06 * SAMPLE_RATE)
LONGEST_BLOCK = 2 * SAMPLE_RATE
# Enough to know the noise floor by, and to give an utterance the pause after which it goes on.
_HISTORY = round(LONGEST_PAUSE_S * SAMPLE_RATE) + LONGEST_BLOCK + 2 * _PADDING


class AudioBuffer:
    """Holds the stream's samples from `first` to `end`."""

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

    def discard_before(self, sample: int) -> None:
        if sample > self.first:
            self._blocks, self.first = [self.read(sample, self.end)], sample


class Utterance(AudioBuffer):
    """Holds one stretch of sound and a little of the quiet around it. It does not grow during a pause."""

    def __init__(self, number: int, first: int) -> None:
        super().__init__(first)
        self.number, self.begin = number, first
        self.paused = self.closed = False


class Endpointer:
    """Opens an `Utterance` when the VAD finds sound, and closes it after `pause_s` of quiet."""

    def __init__(
        self, options: Options, on_open: Callable[[Utterance], None], on_close: Callable[[Utterance], None]
    ) -> None:
        self.pause_s = 0.7
        self.count = 0
        self._on_open, self._on_close = on_open, on_close
        self._detector = make_detector(options, 0)
        self._recent = AudioBuffer(0)
        self._scores: Floats = np.empty(0, np.float32)
        self._scored_to = self._sound_end = self._consumed_to = 0
        self._utterance: Utterance | None = None

    @property
    def now(self) -> int:
        return self._recent.end

    def feed(self, block: Floats) -> None:
        """Add a block of at most `LONGEST_BLOCK` samples."""
        self._recent.add(block)
        if self.now - self._scored_to >= _UPDATE_EVERY:
            self._update()

    def flush(self) -> None:
        """End the utterance here."""
        self._update()
        self._close()
        self._consumed_to = self._sound_end = self.now

    def _update(self) -> None:
        pause = round(self.pause_s * SAMPLE_RATE)
        for begin, end in self._sounds():
            if end <= self._sound_end:
                continue
            if begin - self._sound_end >= pause:
                self._close()
            if self._utterance is None:
                if end - max(begin, self._consumed_to) < _SHORTEST_SOUND:
                    continue
                self._utterance = Utterance(
                    self.count, max(begin - _PADDING, self._consumed_to, self._recent.first)
                )
                self.count += 1
                self._on_open(self._utterance)
            self._sound_end = end
            self._extend(min(end, self.now))
        self._extend(min(self._sound_end + _PADDING, self.now))
        if self._scored_to - self._sound_end >= pause:
            self._close()
        self._recent.discard_before(self.now - _HISTORY)

    def _sounds(self) -> list[list[int]]:
        """Return the spans of the recent sounds. One may be found only once a quieter time follows."""
        if self._detector is None:
            self._scored_to = self.now
            return [[self._consumed_to, self.now]]
        frame = self._detector.frame
        if (upto := self.now - self.now % frame) > self._scored_to:
            scores = self._detector.score(self._recent.read(self._scored_to, upto))
            self._scores, self._scored_to = np.append(self._scores, scores)[-_HISTORY // frame :], upto
        if not len(self._scores):
            return []
        frames = runs(bridge(self._detector.sounding_live(self._scores), _CLOSURE_FRAMES))
        sounds: list[list[int]] = (self._scored_to + (frames - len(self._scores)) * frame).tolist()
        return sounds

    def _extend(self, end: int) -> None:
        if self._utterance is not None:
            if end > self._utterance.end:
                self._utterance.add(self._recent.read(self._utterance.end, end).copy())
            self._utterance.paused = self._utterance.end >= self._sound_end + _PADDING

    def _close(self) -> None:
        if self._utterance is not None:
            pause = round(self.pause_s * SAMPLE_RATE)
            self._extend(min(self._sound_end + min(_PADDING, pause), self.now))
            closed, self._utterance = self._utterance, None
            closed.closed, self._consumed_to = True, closed.end
            self._on_close(closed)
