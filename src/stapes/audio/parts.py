"""The tracks and channels of one recording, read side by side."""

import copy
from typing import Self

from stapes.audio import arrays
from stapes.audio.recording import Audio, Recording, checked_rate, describe_source, open_decoder, open_source
from stapes.audio.source import ByteSource
from stapes.audio.tracks import Track, find_track, no_such_track
from stapes.errors import AudioError


class Parts:
    """A recording that can be opened any number of times. A pipe is first copied to a temporary file."""

    def __init__(self, audio: Audio, sample_rate: int) -> None:
        self._data: ByteSource | arrays.ArrayDecoder
        if hasattr(audio, "__array__"):
            self._data = arrays.ArrayDecoder(audio, checked_rate(sample_rate))
            self.name = arrays.NAME
            self.tracks: tuple[Track, ...] = (Track(1, None, sample_rate, self._data.channels),)
            return
        self._data = open_source(audio)
        self.name = self._data.name
        try:
            self._data.spool()
            self.tracks = describe_source(self._data.view()).tracks
        except BaseException:
            self.close()
            raise

    def track(self, choice: int | str | None) -> Track:
        """Return the track of this number or language, or else the default one."""
        if (track := find_track(choice, self.tracks)) is None:
            raise AudioError(f"{self.name}: {no_such_track(choice or 1, self.tracks)}")
        return track

    def open(
        self, track: int | str | None, channel: int | None, start: float, end: float | None
    ) -> Recording:
        """Open one track and channel. `channel` counts from 0; None is all of them together."""
        if isinstance(self._data, ByteSource):
            return Recording(self.name, open_decoder(self._data.view(), track), start, end, channel)
        self.track(track if isinstance(track, int) else 1)
        return Recording(self.name, copy.copy(self._data), start, end, channel)

    def close(self) -> None:
        self._data.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
