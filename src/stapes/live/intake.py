"""Converting what a caller feeds to mono samples at 16 kHz."""

import numpy as np

from stapes.audio.arrays import ArrayDecoder
from stapes.audio.convert import Resampler
from stapes.audio.downmix import Downmix
from stapes.audio.recording import checked_rate
from stapes.ops import Floats


class Intake:
    def __init__(self, sample_rate: int) -> None:
        self._downmix, self._resampler = Downmix(), Resampler(checked_rate(sample_rate))
        self._odd_byte = b""

    def convert(self, samples: object) -> list[Floats]:
        """Downmix and resample an array, or bytes of 16-bit PCM that may end in the middle of a sample."""
        if isinstance(samples, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(samples)
            samples, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        pieces = ArrayDecoder(samples, self._resampler.rate).chunks(0)
        return [self._resampler(self._downmix(piece)) for piece in pieces]

    def drain(self) -> Floats:
        """Return the samples that the resampler still holds, and reset it."""
        rest, self._resampler = self._resampler.finish(), Resampler(self._resampler.rate)
        return rest
