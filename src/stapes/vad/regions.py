"""From a detector's verdict on each frame to the stretches of a recording that are transcribed."""

from typing import NamedTuple

import numpy as np

from stapes.ops import Floats
from stapes.vad.masks import Mask, bridge, runs, widen, without_short

# In frames of about 30 ms.
_SHORTEST_SPEECH = 8
_SHORTEST_WORD = 3  # in a recording so short that it is nothing but a word
_SHORT_RECORDING = 100
_ENDING_QUIET = 10
_PADDING = 10
# A pause up to this long stays whole, as Whisper punctuates by it. So does a brief sound this near speech.
_KEPT_PAUSE = 33
_RULES_REACH = 2 * (_ENDING_QUIET + _KEPT_PAUSE) + _SHORTEST_SPEECH + _PADDING + 2
_FRAMES_AT_ONCE = 1000


class Stretch(NamedTuple):
    """Consecutive samples that may hold speech. One run of speech may come as several, end to end."""

    first_sample: int
    samples: Floats


class Detector:
    """Takes blocks of samples and gives the stretches to keep, which do not depend on the blocks' sizes.

    It errs towards keeping: the model can still refuse a sound, but never gets what was dropped.
    It decides in batches, so it holds back some audio: see `max_held_samples`.
    """

    def __init__(self, first_sample: int, frame: int, reach: int) -> None:
        """Whether a frame sounds depends on the scores within `reach` frames of it."""
        self._first_sample, self.frame = first_sample, frame
        self._lookahead = reach + _RULES_REACH
        self._blocks: list[Floats] = []
        self._n_held = 0
        self._scores: Floats = np.empty(0, np.float32)
        self._earlier = 0
        """How many of the scores are of frames that were already given or dropped."""

    @property
    def max_held_samples(self) -> int:
        """The bound on the samples that `feed` has taken, but has neither returned nor dropped.

        It is 44.3 s for the energy detector and 38.6 s for Silero, whatever the sizes of the blocks.
        """
        return (_FRAMES_AT_ONCE + self._lookahead) * self.frame

    def score(self, samples: Floats) -> Floats:
        """Return a score for each frame. Frames come once, in order, and only the very last may be short."""
        raise NotImplementedError

    def sounding(self, scores: Floats) -> Mask:
        """Return for each frame whether it is active, before any smoothing."""
        raise NotImplementedError

    def sounding_live(self, scores: Floats) -> Mask:
        """Do as `sounding` for a live stream, where a noise that passes for speech delays the text."""
        return self.sounding(scores)

    def feed(self, block: Floats) -> list[Stretch]:
        """Take the next samples, and return the stretches that later audio can no longer change."""
        self._blocks.append(block)
        self._n_held += len(block)
        frames = self._n_held // self.frame
        return (
            self._decide(frames, frames - self._lookahead)
            if frames >= _FRAMES_AT_ONCE + self._lookahead
            else []
        )

    def finish(self) -> list[Stretch]:
        """Return the stretches that are still held back, at the recording's end."""
        frames = -(-self._n_held // self.frame)
        return self._decide(frames, frames) if frames else []

    def _decide(self, known: int, settled: int) -> list[Stretch]:
        samples, frame, earlier = np.concatenate(self._blocks), self.frame, self._earlier
        if len(unscored := samples[(len(self._scores) - earlier) * frame : known * frame]):
            self._scores = np.concatenate([self._scores, self.score(unscored)])
        stretches = [
            Stretch(self._first_sample + begin * frame, samples[begin * frame : end * frame])
            for begin, end in runs(kept(self.sounding(self._scores))[earlier : earlier + settled]).tolist()
        ]
        self._earlier = min(earlier + settled, self._lookahead)
        self._scores = self._scores[earlier + settled - self._earlier :]
        self._blocks = [samples[settled * frame :]]
        self._first_sample += settled * frame
        self._n_held = len(self._blocks[0])
        return stretches


def kept(sounding: Mask) -> Mask:
    """Smooth the active frames into those to keep: drop lone clicks, bridge pauses and pad the edges."""
    sounds = bridge(sounding, _ENDING_QUIET - 1)
    speech = without_short(sounds, _SHORTEST_WORD if len(sounds) <= _SHORT_RECORDING else _SHORTEST_SPEECH)
    near = sounds & widen(speech, _KEPT_PAUSE)
    # The recording's ends count as sound, so that a clip's short lead-in and tail stay as they are.
    bridged = bridge(np.concatenate([[True], near, [True]]), _KEPT_PAUSE)[1:-1]
    return widen(bridged, _PADDING) if near.any() else near
