"""What a recording holds, as its headers state it."""

from collections.abc import Sequence
from typing import NamedTuple

from stapes.languages import LANGUAGES, tagged_language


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
    commentary: bool = False
    """Whether it is marked or titled as a commentary or an audio description."""


class Media(NamedTuple):
    container: str
    duration_s: float | None
    tracks: tuple[Track, ...]


def find_track(choice: int | str | None, tracks: Sequence[Track]) -> Track | None:
    """Return the track of this number or language code, or the default one for None.

    A file's only track serves for any language if it states none.
    """
    if choice is None:
        return next(track for track in tracks if track.default)
    if not isinstance(choice, str):
        return tracks[choice - 1] if choice <= len(tracks) else None
    if len(tracks) == 1 and not tracks[0].language:
        return tracks[0]
    found = [track for track in tracks if tagged_language(track.language) == choice]
    return min(found, key=lambda one: (one.commentary, one.codec is None, not one.default), default=None)


def no_such_track(choice: int | str, tracks: Sequence[Track]) -> str:
    """Return the error for a missing track, as words that follow the recording's name."""

    def listed(track: Track) -> str:
        facts = (track.codec or "unknown codec", track.language, track.title and repr(track.title))
        return f"{track.number} ({', '.join(filter(None, facts))})"

    wanted = f"in {LANGUAGES[choice]}" if isinstance(choice, str) else choice
    return f"has no audio track {wanted}, only {', '.join(map(listed, tracks))}"
