"""Slides the segmentation network along a stream, and gives what its windows say of each stride of frames."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.diarization.pyannet import (
    FRAME_SAMPLES,
    POWERSET,
    RECEPTIVE_SAMPLES,
    WINDOW_FRAMES,
    WINDOW_SAMPLES,
)
from stapes.ops import Floats
from stapes.units import SAMPLE_RATE

OVERLAPS = 2
"""How many windows hear each frame. More cost time and gain nothing, as the embeddings place the changes."""
STRIDE_FRAMES = -(-WINDOW_FRAMES // OVERLAPS)
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
FIRST_SAMPLE = (RECEPTIVE_SAMPLES - FRAME_SAMPLES) // 2
"""Where the first frame begins: each stands for the middle of the samples that it hears."""
WEIGHTS = np.pad(np.hamming(WINDOW_FRAMES), (0, -WINDOW_FRAMES % OVERLAPS)).astype(np.float32)
"""The say that a window has in each of its frames, which is least where it lacks context."""

_STRIDE_SAMPLES = STRIDE_FRAMES * FRAME_SAMPLES
# The probabilities at which a frame has a speaker, and a second one, whom the network tends to miss.
_SPEECH, _OVERLAP = 0.5, 0.4
_BATCH = 12  # windows: two of the kernels' tiles
_SPEAKERS_IN_CLASS = POWERSET.sum(axis=1)


class Stride(NamedTuple):
    """The frames from the start of one window to the start of the next. The last may be shorter."""

    samples: Floats
    """FRAME_SAMPLES for each frame."""
    probabilities: Floats
    """(OVERLAPS, frames, classes), oldest window first, times WEIGHTS. Zero where there is no window."""
    window: Floats | None
    """(frames, classes) of the window that begins here. None begins in the last few strides."""

    @property
    def counts(self) -> NDArray[np.int8]:
        """Return how many people speak in each frame."""
        return np.asarray((self.at_least(1) > _SPEECH) * (1 + (self.at_least(2) > _OVERLAP)), np.int8)

    def at_least(self, speakers: int) -> Floats:
        """Return the probability that so many people speak in each frame, or more."""
        belief = self.probabilities.sum(axis=0)
        return np.asarray(belief @ (speakers <= _SPEAKERS_IN_CLASS) / np.maximum(belief.sum(axis=1), 1e-9))


class Strider:
    """Turns a stream into strides, which do not depend on the sizes of its blocks."""

    def __init__(self, segment: Callable[[list[Floats]], Floats]) -> None:
        self._segment = segment
        self._recent = np.zeros((OVERLAPS, OVERLAPS * STRIDE_FRAMES, len(POWERSET)), np.float32)
        self._held: list[Floats] = [np.empty(0, np.float32)]
        self._n_held = 0

    def feed(self, block: Floats) -> Iterator[Stride]:
        # A caller may give a whole recording as one block.
        for start in range(0, len(block), _STRIDE_SAMPLES):
            self._held.append(np.array(block[start : start + _STRIDE_SAMPLES], np.float32))
            self._n_held += len(self._held[-1])
            if self._n_held >= (_BATCH - 1) * _STRIDE_SAMPLES + WINDOW_SAMPLES:
                samples = np.concatenate(self._held)
                self._held = [samples[_BATCH * _STRIDE_SAMPLES :]]
                self._n_held = len(self._held[0])
                windows = [_window(samples, index) for index in range(_BATCH)]
                yield from self._strides(windows, self._segment(windows))

    def finish(self) -> Iterator[Stride]:
        samples = np.concatenate(self._held)
        rest = [samples[start:] for start in range(0, len(samples), _STRIDE_SAMPLES)]
        # The last window is the first to reach the end.
        count = min(len(rest), 1 + sum(len(one) > WINDOW_FRAMES * FRAME_SAMPLES for one in rest))
        outputs = self._segment([_window(samples, index) for index in range(count)]) if count else ()
        yield from self._strides(rest, [*outputs, *[None] * (len(rest) - count)])

    def _strides(self, starts: list[Floats], windows: Iterable[Floats | None]) -> Iterator[Stride]:
        """Take the samples from each stride on, with the network's output if a window begins there."""
        for samples, window in zip(starts, windows, strict=True):
            recent = self._recent = np.roll(self._recent, -1, axis=0)
            recent[-1, :WINDOW_FRAMES] = 0 if window is None else window * WEIGHTS[:WINDOW_FRAMES, None]
            own = samples[FIRST_SAMPLE : FIRST_SAMPLE + _STRIDE_SAMPLES]
            if frames := len(own) // FRAME_SAMPLES:
                parts = recent.reshape(OVERLAPS, OVERLAPS, STRIDE_FRAMES, -1)
                heard = parts[np.arange(OVERLAPS), np.arange(OVERLAPS)[::-1], :frames]
                yield Stride(own[: frames * FRAME_SAMPLES], heard, window)


def _window(samples: Floats, index: int) -> Floats:
    part = samples[index * _STRIDE_SAMPLES :][:WINDOW_SAMPLES]
    return np.pad(part, (0, WINDOW_SAMPLES - len(part)))
