"""Finds how far apart the recorders of a dialogue were started, from a voice that two of them heard.

It is GCC-PHAT over a wide range: each block of one recording is sought in the other.
"""

from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

from stapes.audio.chunks import Samples
from stapes.dialogue.delay_estimation import EARLIEST_LAG, LATEST_LAG
from stapes.dialogue.spectra import HOP, istft, stft
from stapes.units import SAMPLE_RATE

SOUGHT_S = 120.0
"""How much of each recording is compared."""

_BINS, _STEP = slice(24, 120), 8  # 190 to 940 Hz, which leaves nothing to alias at 2 kHz
_RATE = SAMPLE_RATE // _STEP
_BLOCK, _FRAME = 6 * _RATE, _RATE // 10  # in a block, two recorders' clocks do not drift apart
_MIN_PEAK = 7.0  # standard deviations. Unrelated speech reaches about 5.
_MIN_BLOCKS, _SAME_LAG_S = 3, 0.05
_TWO_VOICES_DB = 10.0
# The crosstalk canceller reaches this far in both directions, and this far after a voice.
_IN_STEP_S, _ECHO_S = -EARLIEST_LAG * HOP / SAMPLE_RATE, LATEST_LAG * HOP / SAMPLE_RATE


class _Track(NamedTuple):
    whitened: Samples
    power: Samples
    """Both at `_RATE`."""


class _Match(NamedTuple):
    lag_s: float
    balance_db: float
    """Of the two recordings, in the sound that matched. Each voice has its own."""


class OwnSpan(NamedTuple):
    """A part of the dialogue, on the clock of one recording."""

    silence: int
    """The samples of that part that came before the recording began."""
    start: float
    end: float | None


def own_span(start: float, end: float | None, delay_s: float) -> OwnSpan:
    if end is not None and end <= delay_s:  # nothing can read an empty part, so one sample stands for it
        return OwnSpan(max(0, round((end - start) * SAMPLE_RATE) - 1), 0.0, 1 / SAMPLE_RATE)
    silence = max(0, round((delay_s - start) * SAMPLE_RATE))
    return OwnSpan(silence, max(0.0, start - delay_s), None if end is None else end - delay_s)


def find_delays(beginnings: Iterable[Samples]) -> Generator[None, None, list[float]]:
    """Return how many seconds after the earliest each recording began, and yield between steps.

    One that shares no sound with the first, or with the one before it, is taken to begin with the first.
    """
    known: list[tuple[_Track, float]] = []
    delays: list[float] = []
    for samples in beginnings:
        track = _prepared(samples)
        lags = ((delay, _lag_s(other, track)) for other, delay in known)
        delays.append(next((delay + lag for delay, lag in lags if lag is not None), 0.0))
        known = [*known[:1], (track, delays[-1])]
        yield
    return [delay - min(delays) for delay in delays]


def _prepared(samples: Samples) -> _Track:
    spectrum = stft(samples)
    band = np.zeros_like(spectrum)
    band[_BINS] = spectrum[_BINS] / (np.abs(spectrum[_BINS]) + np.float32(1e-7))
    return _Track(istft(band, len(samples))[::_STEP], np.square(samples[::_STEP]))


def _lag_s(first: _Track, second: _Track) -> float | None:
    """Return how much later the second began: 0 if it needs no shift, and None if they share no sound."""
    size = 1 << (len(first.whitened) + _BLOCK).bit_length()
    whole = np.fft.rfft(first.whitened, size)
    starts = range(0, len(second.whitened) - _BLOCK + 1, _BLOCK)
    found = [match for start in starts if (match := _match(first, whole, second, start))]
    groups = ([other for other in found if abs(other.lag_s - one.lag_s) < _SAME_LAG_S] for one in found)
    if len(agreed := max(groups, key=len, default=[])) < max(_MIN_BLOCKS, len(found) / 2):
        return None
    lag_s = float(np.median([one.lag_s for one in agreed]))
    # One voice that comes again soon may be a loudspeaker's echo. Two cannot both be.
    balances = sorted(one.balance_db for one in agreed)[1:-1]  # one block of double talk is no voice
    is_echo = abs(lag_s) <= _ECHO_S and balances[-1] - balances[0] < _TWO_VOICES_DB
    return 0.0 if is_echo or abs(lag_s) <= _IN_STEP_S else lag_s


def _match(first: _Track, whole: np.ndarray, second: _Track, start: int) -> _Match | None:
    """Return where a block of the second recording is in the first, whose spectrum is `whole`."""
    if len(first.whitened) < _BLOCK:
        return None
    block = second.whitened[start : start + _BLOCK]
    products = np.fft.irfft(whole * np.fft.rfft(block, 2 * len(whole) - 2).conj())
    scores = np.abs(products[: len(first.whitened) - _BLOCK + 1])
    place = int(scores.argmax())
    there = first.whitened[place : place + _BLOCK]
    chance = np.sqrt(np.square(there * block).sum())
    if scores[place] <= _MIN_PEAK * chance:
        return None
    agreement = np.sign(products[place]) * (there * block).reshape(-1, _FRAME).sum(axis=1)
    best = agreement >= 0.6 * agreement.max()
    ours, theirs = (
        power[at : at + _BLOCK].reshape(-1, _FRAME).sum(axis=1)[best] + 1e-12
        for power, at in ((first.power, place), (second.power, start))
    )
    return _Match((place - start) / _RATE, float(np.median(10 * np.log10(ours / theirs))))
