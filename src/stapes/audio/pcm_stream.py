"""Sound on standard input, passed on as soon as it arrives: raw 16-bit PCM, or a WAV stream."""

import io
import os
import stat
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import AudioError

NAME = "standard input"
_READ_BYTES = 1 << 20
_TYPES = {(1, 8): "u1", (1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4"}  # by WAV's format and bits
_EXTENSIBLE = 0xFFFE
_UNKNOWN_LENGTH = 0x7FFF0000  # from here on, a length is what a program writes that cannot know it
_COMPRESSED = (b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3")
_ADVICE = "convert it on the way: ffmpeg -i INPUT -f s16le -ac 1 -ar 16000 - | stapes listen"


def is_piped() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


class PipedAudio:
    """A WAV header overrides `rate` and `channels`."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels = rate, channels
        self._file = io.FileIO(0, closefd=False)  # unbuffered: a thread may still be reading at the exit
        self._type: np.dtype[Any] = np.dtype("<i2")
        self._remaining: float = np.inf
        self._held = self._read(12)
        if self._held.startswith(_COMPRESSED) or self._held[4:8] == b"ftyp":
            raise AudioError(f"{NAME}: is compressed, and not PCM; {_ADVICE}")
        if self._held[8:] == b"WAVE":
            self._held = b""
            self._read_header()

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Blocks of (n, channels)."""
        frame = self._type.itemsize * self.channels
        while True:
            whole = len(self._held) // frame * frame
            yield np.frombuffer(self._held[:whole], self._type).reshape(-1, self.channels)
            if not (data := self._file.read(int(min(_READ_BYTES, self._remaining)))):
                return
            self._held, self._remaining = self._held[whole:] + data, self._remaining - len(data)

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count and (more := self._file.read(count - len(data))):
            data += more
        return data

    def _read_header(self) -> None:
        try:
            while (chunk := struct.unpack("<4sI", self._read(8)))[0] != b"data":
                body = self._read(min(chunk[1] + chunk[1] % 2, 16 * _READ_BYTES))
                if chunk[0] == b"fmt ":
                    kind, self.channels, self.rate, bits = struct.unpack_from("<HHI6xH", body)
                    kind = struct.unpack_from("<H", body, 24)[0] if kind == _EXTENSIBLE else kind
                    if (kind, bits) not in _TYPES or not self.channels:
                        raise AudioError(f"{NAME}: its WAV is not PCM of 8, 16 or 32 bits; {_ADVICE}")
                    self._type = np.dtype(_TYPES[kind, bits])
        except struct.error:
            raise AudioError(f"{NAME}: its WAV header is cut short") from None
        if 0 < chunk[1] < _UNKNOWN_LENGTH:
            self._remaining = chunk[1]
