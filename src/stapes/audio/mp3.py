"""The little of MP3's frame headers that shows whether a file is whole. FFmpeg does not tell."""

from typing import NamedTuple

from stapes.audio.source import ByteSource

MPEG1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
MPEG2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
TELLING_FRAMES = 4
PADDING_SAMPLES = 2304
"""At most this many of the counted samples are the encoder's delay and padding."""


class FrameHeader(NamedTuple):
    rate: int
    samples: int
    least_bytes: int


def stated_duration_s(source: ByteSource) -> float | None:
    """Return the least length that the first frame's Xing, Info or VBRI tag promises, if there is one."""
    data = source.peek(_first_frame_offset(source), 64)
    if frame := _parse(data):
        for mark, count_offset in ((b"Xing", 8), (b"Info", 8), (b"VBRI", 14)):
            if mark in data:
                count = int.from_bytes(data[data.index(mark) + count_offset :][:4])
                return max(0, count * frame.samples - PADDING_SAMPLES) / frame.rate
    return None


def is_recognised(source: ByteSource) -> bool:
    """Whether the source begins with several frames of one rate, perhaps after an ID3 tag."""
    offset, rates = _first_frame_offset(source), set()
    for _ in range(TELLING_FRAMES):
        header = source.peek(offset, 4)
        if not (frame := _parse(header)) or not frame.least_bytes:
            return False
        rates.add(frame.rate)
        offset += frame.least_bytes + (header[2] >> 1 & 1)  # the padding bit
    return len(rates) == 1


def is_only_its_tag(source: ByteSource) -> bool:
    data = source.peek(_first_frame_offset(source), 4096)
    frame = _parse(data)
    return frame is not None and len(data) <= frame.least_bytes + 1 and stated_duration_s(source) == 0


def is_partial_frame(data: bytes) -> bool:
    frame = _parse(data)
    return frame is not None and len(data) < frame.least_bytes


def _first_frame_offset(source: ByteSource) -> int:
    tag = source.peek(0, 10)
    if not tag.startswith(b"ID3"):
        return 0
    return 10 + sum((byte & 127) << 7 * place for place, byte in enumerate(reversed(tag[6:])))


def _parse(data: bytes) -> FrameHeader | None:
    header = int.from_bytes(data[:4])
    version, layer, rate_index = header >> 19 & 3, header >> 17 & 3, header >> 10 & 3
    if header >> 21 != 0x7FF or layer != 1 or version == 1 or rate_index == 3:
        return None
    rate = (44100, 48000, 32000)[rate_index] >> {3: 0, 2: 1, 0: 2}[version]
    samples, kbps = (1152, MPEG1_KBPS) if version == 3 else (576, MPEG2_KBPS)
    return FrameHeader(rate, samples, samples * 125 * kbps[header >> 12 & 15] // rate)
