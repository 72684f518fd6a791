"""Mixing channels to mono, so that no channel cancels or drowns the speech in another."""

import numpy as np
from numpy.typing import NDArray

from stapes.audio.chunks import Chunk, Samples

OPPOSED_CORRELATION = -0.5
"""Below this, the mean of two equally loud channels has lost three quarters of their power."""
JUDGED_S = 0.1
"""Less sound than this says nothing about polarity."""
JUDGED_STRIDE = 7
FADE_S = 0.01
CENTRE_WEIGHT = 3.0
"""Dialogue is in the centre. The rest stay audible, as a file of many microphones may claim a layout too."""

_FRAME_S, _RECENT_FRAMES, _HISTORY_FRAMES, _LEAST_FRAMES = 0.05, 40, 200, 20
_SYLLABLE_FRAMES = 5
_SPEECH_LAG_S = 0.0005  # a difference over this time favours 1 kHz, and has little hum
# Ratios of power.
_CONSTANT_RANGE, _STEADY_RANGE, _SPEECH_RANGE = 2.0, 10.0, 30.0
_DROWNED, _FAR_LOUDER, _HARMLESS = 10.0, 100.0, 1000.0
_SILENCE, _FAINTEST_SPEECH, _LOUD = 1e-9, 3e-6, 3e-4  # -90, -55 and -35 dBFS

_Powers = NDArray[np.float64]


class Downmix:
    """Mixes channels by their mean, but for a centre channel, opposite polarity, and a steady noise."""

    def __init__(self) -> None:
        self._weights: Samples = np.empty(0, np.float32)
        self._noise = _SteadyNoise(0)
        self.turned_down: int | None = None
        """The first channel, from 0, that held only a noise. Those around a centre do not count."""

    def __call__(self, chunk: Chunk) -> Samples:
        # einsum, because a matrix product would wake BLAS threads to fight the engine's.
        samples, (channels, length) = chunk.samples, chunk.samples.shape
        if channels == 1 or not length:
            return samples.reshape(-1)
        before = self._weights
        if len(before) != channels:
            self._noise = _SteadyNoise(channels)
        if length >= JUDGED_S * chunk.rate:
            self._weights = self._judge(chunk)
        elif len(before) != channels:
            self._weights = _by_layout(np.ones(channels), chunk.centre)
        mono: Samples = np.einsum("c,cn->n", self._weights, samples)
        if len(before) == channels and not np.array_equal(before, self._weights):
            fade = np.linspace(1, 0, min(length, round(FADE_S * chunk.rate)), dtype=np.float32)
            mono[: len(fade)] += fade * np.einsum("c,cn->n", before - self._weights, samples[:, : len(fade)])
        return mono

    def _judge(self, chunk: Chunk) -> Samples:
        some = chunk.samples[:, ::JUDGED_STRIDE].astype(np.float64)
        some -= some.mean(axis=1, keepdims=True)
        gains = self._noise.gains(chunk, some)
        if (noisy := gains < 1).any():
            some[noisy] = 0
            if self.turned_down is None and chunk.centre is None:
                self.turned_down = int(noisy.argmax())
        return _by_layout(_by_polarity(some), chunk.centre) * gains


def _by_polarity(some: _Powers) -> _Powers:
    power = np.einsum("cn,cn->c", some, some)
    lead = np.argmax(power >= power.max() / 4)  # the first loud one, so that near ties do not flip the sign
    opposed = np.einsum("cn,n->c", some, some[lead]) < OPPOSED_CORRELATION * np.sqrt(power * power[lead])
    # Unequal weights: simply flipping the opposed channel would cancel whatever the two have in phase.
    return np.where(opposed, -0.5, 1.5) if opposed.any() else np.ones(len(power))


def _by_layout(weights: _Powers, centre: int | None) -> Samples:
    if centre is not None:
        weights[centre] *= CENTRE_WEIGHT
    return np.asarray(weights / np.abs(weights).sum(), np.float32)


class _SteadyNoise:
    """Finds channels of timecode, a tone or noise: loud enough to drown another, and too even for speech.

    As in maximal-ratio combining, one is turned down only to the noise of the others, and so is not lost.
    """

    def __init__(self, channels: int) -> None:
        self._history: _Powers = np.empty((channels, 0))
        self._gains = np.ones(channels, np.float32)

    def gains(self, chunk: Chunk, some: _Powers) -> Samples:
        """Return each channel's gain for the next chunk, of which `some` is every few samples."""
        new = _frame_powers(some, chunk.rate)
        self._history = np.concatenate([self._history, new], axis=1)[:, -_HISTORY_FRAMES:]
        if self._history.shape[1] < _LEAST_FRAMES:
            return self._gains
        recent = self._history[:, -_RECENT_FRAMES:]
        level, top = _floor(recent), recent.max(axis=1)
        steady = top < _STEADY_RANGE * level
        if (self._gains < 1).any():
            self._gains[~steady] = 1
        if not steady.any():
            return self._gains
        floor, peak = _floor(self._history), np.sort(self._history)[:, -_SYLLABLE_FRAMES]
        speaks = peak > np.maximum(_SPEECH_RANGE * floor, _FAINTEST_SPEECH)
        constant = (top < _CONSTANT_RANGE * level) & (level > _LOUD)
        lasting = steady & (self._history.max(axis=1) < _STEADY_RANGE * level)
        if chunk.centre is not None:
            lasting[chunk.centre] = False  # dialogue may lie under the roar of an engine
        for channel in np.flatnonzero((constant | lasting) & (self._gains == 1)):
            drowned = speaks & (peak < _DROWNED * level[channel])
            # So plainly no speech that the other need not have spoken yet. In surround, many never will.
            if constant[channel] and chunk.centre is None:
                drowned |= (floor > _SILENCE) & (_FAR_LOUDER * top < level[channel])
            drowned[channel] = False
            if drowned.any():
                harmless = np.maximum(floor, peak / _HARMLESS)[drowned].max()
                self._gains[channel] = min(1, np.sqrt(harmless / level[channel]))
        for channel in np.flatnonzero(self._gains < 1):
            if _varies_above_hum(chunk, channel):
                self._gains[channel] = 1
        return self._gains


def _varies_above_hum(chunk: Chunk, channel: np.intp) -> bool:
    samples, lag = chunk.samples[channel, None], max(1, round(_SPEECH_LAG_S * chunk.rate))
    powers = _frame_powers(
        (samples[:, lag:] - samples[:, :-lag])[:, ::JUDGED_STRIDE].astype(float), chunk.rate
    )
    return bool(powers.size and powers.max() > _STEADY_RANGE * _floor(powers)[0] + _SILENCE)


def _frame_powers(some: _Powers, rate: int) -> _Powers:
    width = max(1, int(_FRAME_S * rate / JUDGED_STRIDE))
    count = some.shape[1] // width
    frames = some[:, : count * width].reshape(len(some), count, width)
    return np.asarray(np.einsum("cfn,cfn->cf", frames, frames) / width)


def _floor(powers: _Powers) -> _Powers:
    """Return a low quantile of each row. The very least may be a codec's run-in."""
    return np.sort(powers)[:, powers.shape[1] // 10]
