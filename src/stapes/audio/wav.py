"""Uncompressed WAV, read with NumPy alone, which spares the commonest input the import of FFmpeg."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from stapes.audio.chunks import (
    INT16_SCALE,
    LOUDEST,
    MAX_RATE,
    MIN_RATE,
    Chunk,
    Samples,
    chunk_length,
    peak,
    to_float,
    usual_centre,
)
from stapes.audio.containers import UNREAD_AUDIO, has_signature
from stapes.audio.source import MAX_LOOKAHEAD_BYTES, ByteSource
from stapes.errors import AudioError

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
PLACEHOLDER_SIZE = 0x7FFF0000
"""A program that writes to a pipe cannot know the size, and puts 0 or a number above this one."""
FRONT_CENTRE = 4  # its bit in the channel mask
TRAILER_BYTES = 4096
MAX_RIFF_CHUNKS = 10_000
UNFINISHED = "its header was never finished; all the audio in the file is used"


class Peekable(Protocol):
    """What `read_header` needs of a `ByteSource`."""

    def peek(self, offset: int, count: int) -> bytes: ...

    def error(self, cause: str) -> AudioError: ...


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WavHeader:
    order: Literal["<", ">"]
    codec: int
    channels: int
    rate: int
    frame_bytes: int
    bits: int
    data_offset: int
    data_bytes: int
    channel_mask: int = 0

    @property
    def centre(self) -> int | None:
        if self.channel_mask.bit_count() != self.channels:
            return usual_centre(self.channels)
        has_one = self.channels > 2 and self.channel_mask & FRONT_CENTRE
        return (self.channel_mask & FRONT_CENTRE - 1).bit_count() if has_one else None

    @property
    def width(self) -> int:
        """The bytes that one sample takes up. Those of 12 or 20 bits fill the top of 2 or 3 bytes."""
        needed = (self.bits + 7) // 8
        stated, rest = divmod(self.frame_bytes, self.channels)
        return stated if not rest and needed <= stated <= 8 else needed

    @property
    def is_plain(self) -> bool:
        return (self.codec == PCM and 1 <= self.width <= 8) or (self.codec == FLOAT and self.width in (4, 8))

    @property
    def codec_name(self) -> str:
        """What FFmpeg calls these plain samples."""
        if self.width == 1:
            return "pcm_u8"
        kind, order = "f" if self.codec == FLOAT else "s", "le" if self.order == "<" else "be"
        return f"pcm_{kind}{8 * self.width}{order}"


def read_header(source: Peekable) -> WavHeader | None:
    """Return the header if this is a WAV file. It consumes nothing, and looks no further than it must."""
    head = source.peek(0, 12)
    if head[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or head[8:] != b"WAVE":
        return None
    order: Literal["<", ">"] = ">" if head[:4] == b"RIFX" else "<"
    offset, form, data, long_size = 12, b"", None, None
    for _ in range(MAX_RIFF_CHUNKS):
        chunk = source.peek(offset, 8)
        if len(chunk) < 8:
            break
        (size,) = struct.unpack(order + "I", chunk[4:])
        offset += 8
        if chunk[:4] == b"fmt ":
            form = source.peek(offset, min(size, 40))
        elif chunk[:4] == b"ds64":
            long_size = int.from_bytes(source.peek(offset + 8, 8), "little")
        elif chunk[:4] == b"data":
            size = size if long_size is None else long_size
            data = offset, size
        if form and data:
            break
        offset += size
        # A chunk of odd size is followed by a zero, which some writers leave out.
        if size % 2 and not source.peek(offset, 1).isalpha():
            offset += 1
    if len(form) < 16 or data is None:
        raise source.error("is a WAV file whose header is cut off or damaged")
    codec, channels, rate, _, frame_bytes, bits = struct.unpack_from(order + "HHIIHH", form)
    channel_mask = 0
    if codec == EXTENSIBLE and len(form) >= 28:
        channel_mask, codec = struct.unpack_from(order + "II", form, 20)
    if not channels or not MIN_RATE <= rate <= MAX_RATE:
        raise source.error(f"has a damaged WAV header: {channels} channels at {rate} Hz")
    return WavHeader(
        order=order,
        codec=codec,
        channels=channels,
        rate=rate,
        frame_bytes=frame_bytes,
        bits=bits,
        data_offset=data[0],
        data_bytes=data[1],
        channel_mask=channel_mask,
    )


def measure_data(source: ByteSource, header: WavHeader, file_bytes: int) -> tuple[int, str | None]:
    """Return the bytes of audio that a file really holds, and what is wrong if its header disagrees."""
    held = file_bytes - header.data_offset
    if header.data_bytes > held:
        return held, _shortfall(header, held)
    if _audio_follows(source, header):
        return held, UNFINISHED
    return header.data_bytes, None


def _shortfall(header: WavHeader, held: int) -> str:
    if header.data_bytes >= PLACEHOLDER_SIZE:
        return "is cut off, or its header was never finished; all the audio in the file is used"
    return f"is cut off: it holds {100 * held // header.data_bytes}% of the audio that its header promises"


def _audio_follows(source: ByteSource, header: WavHeader) -> bool:
    """Whether more samples lie beyond the stated size, as opposed to nothing, padding or metadata."""
    end = header.data_offset + header.data_bytes
    after = source.peek(end, TRAILER_BYTES)
    if len(after) < 8 or (header.data_bytes and len(after) < TRAILER_BYTES and not any(after)):
        return False
    room = 1 << 24 if source.size is None else source.size - end
    for chunk in (after, after[1:]) if header.data_bytes % 2 else (after,):
        if chunk.startswith((b"LIST", b"id3 ", b"ID3", b"TAG", b"APETAGEX")):
            return False
        size = int.from_bytes(chunk[4:8], "little" if header.order == "<" else "big")
        if all(32 <= byte < 127 for byte in chunk[:4]) and chunk[:4] != b"RIFF" and size <= room:
            return False
    return True


class WavDecoder:
    def __init__(self, source: ByteSource, header: WavHeader) -> None:
        self._source = source
        self._header = header
        self.channels = header.channels
        self._frame_bytes = header.width * header.channels
        self._int16_scale = False
        self._data_bytes: int | None = None
        self._fault: str | None = None
        self.problem: str | None = None
        if source.size is not None:
            self._data_bytes, self._fault = measure_data(source, header, source.size)
        elif 0 < header.data_bytes < PLACEHOLDER_SIZE:
            self._data_bytes = header.data_bytes
        self.duration_s = (
            None if self._data_bytes is None else self._data_bytes // self._frame_bytes / header.rate
        )

    def chunks(self, from_s: float) -> Iterator[Chunk]:
        source, header = self._source, self._header
        if source.size is None:
            yield from self._from_pipe()
            return
        assert self._data_bytes is not None
        length = self._data_bytes // self._frame_bytes
        first = min(int(from_s * header.rate), length)
        source.position = header.data_offset + first * self._frame_bytes
        yield Chunk(np.empty((header.channels, 0), np.float32), header.rate, first / header.rate)
        yield from self._read(length - first)
        self.problem = source.change() or self._fault or self.problem

    def close(self) -> None:
        self._source.close()

    def _from_pipe(self) -> Iterator[Chunk]:
        source, header = self._source, self._header
        stated_end = 8 + int.from_bytes(source.read(header.data_offset)[4:8], "little")
        if header.data_bytes < PLACEHOLDER_SIZE:
            length = header.data_bytes // self._frame_bytes
            yield from self._read(length)
            held = source.position - header.data_offset
            if held < length * self._frame_bytes:
                self.problem = _shortfall(header, held)
                return
            if not _audio_follows(source, header):
                if 0 <= stated_end - source.position < MAX_LOOKAHEAD_BYTES:  # beyond the metadata
                    self.problem = UNREAD_AUDIO if has_signature(source, stated_end) else self.problem
                return
            if header.data_bytes:
                self.problem = UNFINISHED
        yield from self._read(1 << 62)

    def _read(self, length: int) -> Iterator[Chunk]:
        step = chunk_length(self._header.rate, self._header.channels)
        while length > 0:
            data = self._source.read(min(step, length) * self._frame_bytes)
            count = len(data) // self._frame_bytes
            if not count:
                return
            length -= count
            yield Chunk(self._unpack(data, count), self._header.rate, centre=self._header.centre)

    def _unpack(self, data: bytes, count: int) -> Samples:
        header, width = self._header, self._header.width
        if width in (1, 2, 4, 8):
            kind = "f" if header.codec == FLOAT else "u" if width == 1 else "i"
            values = np.frombuffer(data, f"{header.order}{kind}{width}", count * header.channels)
        else:
            # NumPy has no such type: read each sample as the top of a wider, overlapping integer.
            wide = 4 if width == 3 else 8
            spare = bytes(wide - width)
            data = spare + data if header.order == "<" else data + spare
            values = np.ndarray((count * header.channels,), f"{header.order}i{wide}", data, strides=(width,))
            values = values & (-1 << 8 * len(spare))
        samples = to_float(values.reshape(count, header.channels).T)
        if header.codec == FLOAT:
            if not self._int16_scale and LOUDEST < peak(samples) <= 2 * INT16_SCALE:
                # One wild sample is damage; many are a program that did not scale its output.
                self._int16_scale = bool(np.mean(np.abs(samples) > 2) > 0.01)
            if self._int16_scale:
                self.problem = "its floats are far beyond -1 to 1, so they are read as 16-bit samples"
                with np.errstate(invalid="ignore"):
                    samples /= INT16_SCALE
        return samples
