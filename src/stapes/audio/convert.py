"""From chunks at any rate, with any channels, to mono at 16 kHz."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from stapes.audio.chunks import Chunk, Samples
from stapes.audio.downmix import Downmix
from stapes.units import SAMPLE_RATE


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


def convert(chunks: Iterable[Chunk], downmix: Downmix) -> Iterator[tuple[int, Samples]]:
    """Yield each block with the index of its first sample. After a jump, blocks may be apart or overlap."""
    resampler = Resampler(SAMPLE_RATE)
    position = 0
    for chunk in chunks:
        mono, rate, at_s = downmix(chunk), chunk.rate, chunk.at_s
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
