"""One clock for a broadcast stream, whose own clock may jump or restart where it was spliced."""

from typing import Any, NamedTuple

import av

MAX_LEAP_S, MAX_SLIP_S = 10.0, 0.1
"""A step further ahead or back than these is a splice, as it is for the ffmpeg program."""


class _Place(NamedTuple):
    offset_s: float
    """What is added to a stream's timestamps."""
    start_s: float
    end_s: float


class SpliceCloser:
    """Moves timestamps so that splices close.

    The first stream to reach a splice sets the new clock, and the other follows it. So the sound stays in
    step with the picture, and a gap in the sound alone stays a gap.
    """

    def __init__(self) -> None:
        self._latest: dict[int, _Place] = {}

    def move(self, packet: "av.Packet[Any]", tick_s: float) -> None:
        if packet.dts is None or not tick_s:
            return
        time_s, own = packet.dts * tick_s, self._latest.get(packet.stream_index)
        offset_s = self._offset_s(time_s, own)
        start_s = time_s + offset_s
        self._latest[packet.stream_index] = _Place(
            offset_s, start_s, start_s + (packet.duration or 0) * tick_s
        )
        if offset_s and packet.pts is not None:
            packet.pts += round(offset_s / tick_s)

    def _offset_s(self, time_s: float, own: _Place | None) -> float:
        places = [own, *self._latest.values()] if own else [*self._latest.values()]
        for place in places:
            moved_s = time_s + place.offset_s
            if abs(moved_s - place.end_s) <= MAX_LEAP_S and not (own and moved_s < own.start_s - MAX_SLIP_S):
                return place.offset_s
        return places[0].end_s - time_s if places else 0.0
