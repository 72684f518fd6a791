"""Sound on standard input, passed on as soon as it arrives: raw 16-bit PCM, or a WAV stream."""

import io
import os
import stat
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.audio import wav
from stapes.errors import AudioError

NAME = "standard input"
_READ_BYTES = 1 << 20
_MAX_HEADER_BYTES = 16 << 20
_TYPES = {(wav.PCM, 1): "u1", (wav.PCM, 2): "i2", (wav.PCM, 4): "i4", (wav.FLOAT, 4): "f4"}  # by bytes
_COMPRESSED = (b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3")
_ADVICE = "convert it on the way: ffmpeg -i INPUT -f s16le -ac 1 -ar 16000 - | stapes listen"


def is_piped() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


class PipedAudio:
    """Reads standard input as it arrives. A WAV header overrides `rate` and `channels`."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels = rate, channels
        self._file = io.FileIO(0, closefd=False)  # unbuffered: a thread may still be reading at the exit
        self._type: np.dtype[Any] = np.dtype("<i2")
        self._remaining: float = np.inf
        self._held = b""
        if (head := self.peek(0, 12)).startswith(_COMPRESSED) or head[4:8] == b"ftyp":
            raise self.error(f"is compressed, and not PCM; {_ADVICE}")
        if header := wav.read_header(self):
            self._follow(header)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Yield blocks of (n, channels)."""
        frame = self._type.itemsize * self.channels
        while True:
            whole = len(self._held) // frame * frame
            yield np.frombuffer(self._held[:whole], self._type).reshape(-1, self.channels)
            if not (data := self._file.read(int(min(_READ_BYTES, self._remaining)))):
                return
            self._held, self._remaining = self._held[whole:] + data, self._remaining - len(data)

    def peek(self, offset: int, count: int) -> bytes:
        """Return bytes of the header. It never waits for more than those, as the audio may be live."""
        end = min(offset + count, _MAX_HEADER_BYTES)
        while len(self._held) < end and (more := self._file.read(end - len(self._held))):
            self._held += more
        return self._held[offset : offset + count]

    def error(self, cause: str) -> AudioError:
        return AudioError(f"{NAME}: {cause}")

    def _follow(self, header: wav.WavHeader) -> None:
        if (header.codec, header.width) not in _TYPES:
            raise self.error(f"its WAV is not PCM of 8, 16 or 32 bits; {_ADVICE}")
        self.rate, self.channels = header.rate, header.channels
        self._type = np.dtype(header.order + _TYPES[header.codec, header.width])
        self._held = self._held[header.data_offset :]
        if 0 < header.data_bytes < wav.PLACEHOLDER_SIZE:
            self._held = self._held[: header.data_bytes]
            self._remaining = header.data_bytes - len(self._held)
