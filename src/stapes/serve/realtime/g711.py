"""The two laws of telephone audio, as tables from a byte to a 16-bit sample."""

import numpy as np
from numpy.typing import NDArray

_BYTES = np.arange(256)


def _mu_law() -> NDArray[np.int16]:
    code = _BYTES ^ 0xFF
    size = ((((code & 15) << 3) + 132) << (code >> 4 & 7)) - 132
    return np.asarray(np.where(code & 128, -size, size), "<i2")


def _a_law() -> NDArray[np.int16]:
    code = _BYTES ^ 0x55
    exponent, step = code >> 4 & 7, ((code & 15) << 4) + 8
    size = np.where(exponent, (step + 256) << np.maximum(exponent - 1, 0), step)
    return np.asarray(np.where(code & 128, size, -size), "<i2")


_TABLES = {"audio/pcmu": _mu_law(), "audio/pcma": _a_law()}


def to_pcm(data: bytes, encoding: str) -> bytes:
    return _TABLES[encoding][np.frombuffer(data, np.uint8)].tobytes() if encoding in _TABLES else data
