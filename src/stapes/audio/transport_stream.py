"""Finding audio in MPEG-TS that FFmpeg passes over: it reads only the streams that it met on opening."""

import re
from typing import Any

import av

from stapes.audio.source import TAIL_BYTES, ByteSource

PACKET_BYTES = 188
MIN_BREAK_S = 1.0
# A packet in which a payload starts. The next two sync bytes, 188, 192 or 204 apart, confirm it.
_UNIT_START = re.compile(rb"(?s)G(?=[\x40-\x5f](?:.{186}G.{187}G|.{190}G.{191}G|.{202}G.{203}G))")
_AUDIO_PAYLOAD = re.compile(rb"(?s)\0\0\x01(?:[\xc0-\xdf]|\xbd.{5,24}\x0b\x77)")  # MPEG audio, AAC or AC-3


class UnreadAudio:
    """Looks for other audio wherever the track that is read breaks off, and at the end."""

    def __init__(self, source: ByteSource, known_pids: set[int]) -> None:
        self._source, self._known_pids = source, known_pids
        self._position, self._time_s = 0, 0.0
        self._found = False

    def follow(self, packet: "av.Packet[Any]", tick_s: float) -> None:
        """Take the track's next packet, with its timestamps as they are in the file."""
        if packet.pos is None or packet.dts is None or self._source.size is None:
            return
        time_s = packet.dts * tick_s
        if abs(time_s - self._time_s) > MIN_BREAK_S:
            self._search(self._source.peek(self._position, min(packet.pos - self._position, TAIL_BYTES)))
        self._position, self._time_s = packet.pos, time_s

    def found(self) -> bool:
        """Return whether there is any. The stream must have been read to its end."""
        self._search(self._source.ending()[1])
        return self._found

    def _search(self, data: bytes) -> None:
        for start in _UNIT_START.finditer(data):
            packet = data[start.start() : start.start() + PACKET_BYTES]
            payload_offset = 5 + packet[4] if packet[3] & 0x20 else 4  # after any adaptation field
            if _AUDIO_PAYLOAD.match(packet, payload_offset):
                self._found |= int.from_bytes(packet[1:3]) & 0x1FFF not in self._known_pids
