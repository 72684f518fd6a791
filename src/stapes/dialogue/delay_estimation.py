"""Estimates whether one track's voice leaks into another track, and with what delay.

Its nearest relative is GCC-PHAT: the cross-correlation of two signals' phases, without their magnitudes.
"""

import math
from typing import NamedTuple

import numpy as np

from stapes.dialogue.spectra import FRAME, HOP, SILENT_LEVEL, Mask, Powers, Spectrum, neighbours
from stapes.units import SAMPLE_RATE

# In frames. A leak seems to come early, by up to 0.25 s here, if two recorders did not start together.
EARLIEST_LAG, LATEST_LAG = -8, 24
_LAGS = range(EARLIEST_LAG, LATEST_LAG + 1)
_BINS = slice(24, 408)  # 190 to 3200 Hz, which a telephone carries too
_RUN_FRAMES = 64  # Phases are compared within 2 s, in which two recorders' clocks do not drift apart.
_MIN_FRAMES = 8
_LEVEL_REACH = 8
_SINGLE_TALK_RANGE = 10.0
_MIN_CONTRAST = 1.5  # Unrelated speech reaches about 1.3.
_FORGETTING_FACTOR = 0.7
_SIMULTANEOUS_S = 0.001
# Sound travels forwards, so the later of two copies is the leak unless it is this much the louder.
_DELAY_WORTH_DB = 15.0


class DelayEstimate(NamedTuple):
    lag: int
    """The delay in whole frames."""
    delay_s: float
    gain_db: float

    @property
    def cost(self) -> float:
        """Return a cost that is lower for a leak than for the same pair of tracks the wrong way round."""
        later = 0 if abs(self.delay_s) < _SIMULTANEOUS_S else np.sign(self.delay_s)
        return float(self.gain_db - _DELAY_WORTH_DB * later)


def phat(spectrum: Spectrum) -> Spectrum:
    """Return the phase transform, in which a faint leak counts as much as a loud voice."""
    part = spectrum[_BINS]
    unit = part / (np.abs(part) + np.float32(1e-7))
    return np.ascontiguousarray(np.pad(unit, ((0, 0), (-EARLIEST_LAG, LATEST_LAG))).T)


class DelayEstimator:
    """Gathers the evidence that a source's phases come again in a target, chunk by chunk."""

    def __init__(self) -> None:
        self.estimate: DelayEstimate | None = None
        """The latest estimate. It stays until there is another, as double talk hides a leak."""
        self._evidence = self._earlier = np.zeros((2, len(_LAGS)))

    def next_chunk(self) -> None:
        """Begin the next chunk. Within a chunk, each update replaces the one before."""
        self._earlier = self._evidence

    def update(
        self, source: Spectrum, target: Spectrum, source_level: Powers, target_level: Powers, loud: Mask
    ) -> None:
        """Take in the `phat` and the levels of one more chunk, and where the source is loud in it."""
        source_near, target_near = (
            neighbours(one, _LEVEL_REACH, _LEVEL_REACH).sum(axis=1) for one in (source_level, target_level)
        )
        loud = loud & (target_near > SILENT_LEVEL)
        if loud.sum() < _MIN_FRAMES:
            return
        # Whatever the tracks' gains, the source speaks alone where the target is lowest beside it.
        ratio = target_near / source_near
        gain = float(np.quantile(ratio[loud], 0.2))
        frames = np.flatnonzero(loud & (ratio <= _SINGLE_TALK_RANGE * gain)) - EARLIEST_LAG
        cross = np.zeros((len(_LAGS), source.shape[1]), np.complex64)
        target_active = np.abs(target).mean(axis=1)
        coherence, chance = self._evidence = _FORGETTING_FACTOR * self._earlier
        for run in np.split(frames, np.flatnonzero(np.diff(frames // _RUN_FRAMES)) + 1):
            conjugate = source[run].conj()
            sums = np.stack([(target[run + lag] * conjugate).sum(axis=0) for lag in _LAGS])
            coherence += np.square(np.abs(sums)).mean(axis=1)
            chance += [target_active[run + lag].sum() for lag in _LAGS]
            cross += sums
        score = coherence / (chance + _MIN_FRAMES)
        best = int(score.argmax())
        if score[best] < _MIN_CONTRAST * max(float(np.quantile(score, 0.25)), 2.0):
            return
        spectrum = np.zeros(FRAME // 2 + 1, np.complex64)
        spectrum[_BINS] = cross[best]
        offset = (int(np.abs(np.fft.irfft(spectrum)).argmax()) + FRAME // 2) % FRAME - FRAME // 2
        delay_s = (_LAGS[best] * HOP + offset) / SAMPLE_RATE
        # What is both earlier and louder is the voice itself.
        if delay_s > -_SIMULTANEOUS_S or gain < 1:
            self.estimate = DelayEstimate(_LAGS[best], delay_s, 10 * math.log10(gain))
