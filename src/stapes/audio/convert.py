"""Downmixing and resampling: from chunks at any rate, with any channels, to mono at 16 kHz."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from stapes.audio.chunks import Chunk, Samples
from stapes.units import SAMPLE_RATE

OPPOSED_CORRELATION = -0.5
"""Below this, the mean of two equally loud channels has lost three quarters of their power."""
JUDGED_S = 0.1
"""Less sound than this says nothing about polarity."""
JUDGED_STRIDE = 7
FADE_S = 0.01


class Downmix:
    """Mixes channels to mono by their mean, except where opposite polarity would cancel them."""

    def __init__(self) -> None:
        self._weights: Samples = np.empty(0, np.float32)

    def __call__(self, samples: Samples, rate: int) -> Samples:
        # einsum, because a matrix product would wake BLAS threads to fight the engine's.
        channels, length = samples.shape
        if channels == 1 or not length:
            return samples.reshape(-1)
        before = self._weights
        if length >= JUDGED_S * rate:
            self._weights = _weights(samples)
        elif len(before) != channels:
            self._weights = np.full(channels, 1 / channels, np.float32)
        mono: Samples = np.einsum("c,cn->n", self._weights, samples)
        if len(before) == channels and not np.array_equal(before, self._weights):
            fade = np.linspace(1, 0, min(length, round(FADE_S * rate)), dtype=np.float32)
            mono[: len(fade)] += fade * np.einsum("c,cn->n", before - self._weights, samples[:, : len(fade)])
        return mono


def _weights(samples: Samples) -> Samples:
    some = samples[:, ::JUDGED_STRIDE].astype(np.float64)
    some -= some.mean(axis=1, keepdims=True)
    power = np.einsum("cn,cn->c", some, some)
    lead = np.argmax(power >= power.max() / 4)  # the first loud one, so that near ties do not flip the sign
    opposed = np.einsum("cn,n->c", some, some[lead]) < OPPOSED_CORRELATION * np.sqrt(power * power[lead])
    # Unequal weights: simply flipping the opposed channel would cancel whatever the two have in phase.
    weights = np.where(opposed, -0.5, 1.5) if opposed.any() else np.ones(len(power))
    return np.asarray(weights / np.abs(weights).sum(), np.float32)


class Resampler:
    """Resamples one unbroken run of mono samples at one rate."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._stream = None
        if rate != SAMPLE_RATE:
            import soxr

            self._stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")

    def __call__(self, mono: Samples, last: bool = False) -> Samples:
        resampled: Samples = mono if self._stream is None else self._stream.resample_chunk(mono, last=last)
        return resampled

    def finish(self) -> Samples:
        return self(np.empty(0, np.float32), last=True)


def convert(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Samples]]:
    """Yield each block with the index of its first sample. After a jump, blocks may be apart or overlap."""
    downmix = Downmix()
    resampler = Resampler(SAMPLE_RATE)
    position = 0
    for samples, rate, at_s in chunks:
        mono = downmix(samples, rate)
        if at_s is not None or rate != resampler.rate:
            rest = resampler.finish()
            yield position, rest
            position += len(rest)
            resampler = Resampler(rate)
        if at_s is not None:
            # Begin where the two rates' grids meet, so that a seek gives the samples of a full read.
            index = round(at_s * rate)
            early = index % (rate // math.gcd(rate, SAMPLE_RATE))
            mono = np.concatenate([np.zeros(early, np.float32), mono])
            position = (index - early) * SAMPLE_RATE // rate
        block = resampler(mono)
        yield position, block
        position += len(block)
    yield position, resampler.finish()
