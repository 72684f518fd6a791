"""What a recording holds, as its headers state it."""

from collections.abc import Sequence
from typing import NamedTuple


class Track(NamedTuple):
    number: int
    """Its number from 1, among the audio tracks alone."""
    codec: str | None
    """None, like the rate and the channels, if FFmpeg cannot decode it."""
    sample_rate: int | None
    channels: int | None
    language: str | None = None
    title: str | None = None
    default: bool = True
    """Whether this is the one that is read when none is chosen."""


class Media(NamedTuple):
    container: str
    duration_s: float | None
    tracks: tuple[Track, ...]


def no_such_track(number: int, tracks: Sequence[Track]) -> str:
    """Return the error for a missing track, as words that follow the recording's name."""

    def listed(track: Track) -> str:
        facts = (track.codec or "unknown codec", track.language, track.title and repr(track.title))
        return f"{track.number} ({', '.join(filter(None, facts))})"

    return f"has no audio track {number}, only {', '.join(map(listed, tracks))}"
