"""Finds the channel, track or file of each speaker in a dialogue, and names the speakers."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from stapes.audio import Audio, Recording
from stapes.audio.chunks import Samples
from stapes.audio.parts import Parts
from stapes.audio.recording import MAX_BLOCK, BeyondEndError
from stapes.dialogue.mixes import MixDetector
from stapes.dialogue.offsets import SOUGHT_S, find_delays, own_span
from stapes.dialogue.sides import SideDetector
from stapes.errors import AudioError, OneTrackError
from stapes.options import MAX_SPEAKERS, Options
from stapes.util.notices import notify

_SURVEYED_S = 600.0  # long enough to outlast a menu and music on hold
_NEEDS = "a dialogue needs a channel, a track or a file for each speaker"


class _Origin(NamedTuple):
    parts: Parts
    track: int | None
    channel: int | None
    place: str
    """What messages call it, such as "channel 2"."""
    title: str | None


class Survey(NamedTuple):
    """A reading of all the tracks that comes before their transcription."""

    from_s: float
    read: Callable[[Iterator[Samples]], Iterator[None]]


class SpeakerTracks:
    """Reads each speaker's samples from one recording, or from a list of recordings."""

    def __init__(self, audios: Sequence[Audio], name: str, options: Options, sample_rate: int) -> None:
        self._audios = audios
        self._name, self._options, self._sample_rate = name, options, sample_rate
        self._open = ExitStack()
        self.speakers: tuple[str, ...] = ()
        """The speakers' names, which are set before the first samples are yielded."""
        self.duration_s: float | None = None

    def blocks(self, survey: Survey | None = None) -> Generator[Samples | None, None, None]:
        """Yield (speakers, n) from the options' start on, and None after work that gave no samples."""
        offered = origins = self._origins()
        if len(self._audios) == 1:
            detector = MixDetector(len(offered), self._options.end)
            # From the very beginning, so that every part of a recording has the same speakers.
            with closing(_survey(offered, None)) as blocks:
                yield from detector.scan(blocks)
            origins = self._without([offered[index] for index in detector.mixes], offered)
        elif self._options.channel is None:
            yield from self._refuse_whole_calls(offered)
        speakers = self._names(origins, offered)
        start = self._options.start
        delays = (yield from self._delays(origins)) if len(self._audios) > 1 else [0.0] * len(origins)
        recordings, to_transcribe = self._read(origins, delays, start)
        for recording in recordings[1:]:
            recording.warns = _kind(origins) != "channels"  # they share their damage
        lengths = [recording.duration_s for recording in recordings]
        ends = ((length or 0.0) + delay for length, delay in zip(lengths, delays, strict=True))
        self.speakers, self.duration_s = speakers, None if None in lengths else max(ends)
        if survey is not None:
            again, surveyed = self._read(origins, delays, survey.from_s)
            for recording in again:
                recording.warns = False
            yield from survey.read(surveyed)
        yield from to_transcribe

    def _read(
        self, origins: list[_Origin], delays: Sequence[float], start: float
    ) -> tuple[list[Recording], Iterator[Samples]]:
        spans = [own_span(start, self._options.end, delay) for delay in delays]
        recordings = [
            self._open.enter_context(_recording(origin, span.start, span.end))
            for origin, span in zip(origins, spans, strict=True)
        ]
        return recordings, side_by_side(recordings, [span.silence for span in spans])

    def close(self) -> None:
        self._open.close()

    def _refuse_whole_calls(self, files: list[_Origin]) -> Iterator[None]:
        """Raise if each file is a dialogue by itself, with different speakers on its channels."""
        tracks = [file.parts.track(file.track) for file in files]
        if not all(2 <= (track.channels or 1) <= MAX_SPEAKERS for track in tracks):
            return
        for file, track in zip(files, tracks, strict=True):
            channels = [file._replace(track=track.number, channel=n) for n in range(track.channels or 1)]
            detector = SideDetector()
            with closing(_survey(channels, _SURVEYED_S)) as blocks:
                for block in blocks:
                    detector.feed(block)
                    yield
            if not detector.found():
                return
        raise AudioError(
            f"{self._name}: each file has different speakers on its channels, so they are {len(files)} "
            "dialogues and not one; give them one at a time, or add `output_dir` DIR for a transcript of each"
        )

    def _delays(self, files: list[_Origin]) -> Generator[None, None, list[float]]:
        """Return how many seconds after the earliest each file began."""
        delays = yield from find_delays(map(_beginning, files))
        earliest = files[delays.index(0)].place
        for file, delay in zip(files, delays, strict=True):
            if delay:
                notify(f"{file.place}: began {delay:.2f} s after {earliest}, and is lined up with it")
        return delays

    def _origins(self) -> list[_Origin]:
        if not 1 <= len(self._audios) <= MAX_SPEAKERS:
            raise AudioError(f"a dialogue takes 1 to {MAX_SPEAKERS} recordings, not {len(self._audios)}")
        files = [self._open.enter_context(Parts(audio, self._sample_rate)) for audio in self._audios]
        parts, chosen = files[0], self._options.track
        index = None if self._options.channel is None else self._options.channel - 1
        if len(files) > 1:
            return [
                _Origin(
                    file,
                    None if chosen is None else file.track(chosen).number,
                    index,
                    file.name,
                    _stem(audio),
                )
                for file, audio in zip(files, self._audios, strict=True)
            ]
        if chosen is None and len(parts.tracks) > 1:
            origins = [
                _Origin(parts, one.number, index, f"track {one.number}", one.title) for one in parts.tracks
            ]
        elif index is not None:
            raise AudioError(f"{self._name}: `channel` leaves one speaker; {_NEEDS}")
        else:
            track = parts.track(chosen or 1)
            origins = [
                _Origin(parts, track.number, channel, f"channel {channel + 1}", None)
                for channel in range(track.channels or 1)
            ]
        if len(origins) == 1:
            raise OneTrackError(
                f"{self._name}: {f'track {chosen} ' if chosen else ''}is mono; {_NEEDS}; try `diarize`"
            )
        if len(origins) > MAX_SPEAKERS:
            raise AudioError(
                f"{self._name}: has {len(origins)} {_kind(origins)}; a dialogue has {MAX_SPEAKERS} at most"
            )
        return origins

    def _without(self, mixes: list[_Origin], offered: list[_Origin]) -> list[_Origin]:
        if len(offered) - len(mixes) < 2:
            raise OneTrackError(f"{self._name}: its {_kind(offered)} all hold the same sound; {_NEEDS}")
        for origin in mixes:
            title = f" ({origin.title!r})" if origin.title else ""
            note = f"{origin.place}{title} is only a mix of other {_kind(offered)}, and is left out"
            notify(f"{self._name}: {note}")
        return [origin for origin in offered if origin not in mixes]

    def _names(self, origins: list[_Origin], offered: list[_Origin]) -> tuple[str, ...]:
        if given := self._options.speakers:
            if len(given) == len(origins):
                return tuple(given)
            if len(given) == len(offered):
                return tuple(name for name, origin in zip(given, offered, strict=True) if origin in origins)
            places = ", ".join(origin.place for origin in origins)
            raise AudioError(
                f"{self._name}: has {len(origins)} speakers ({places}), but {len(given)} are named"
            )
        titles = [(origin.title or "").strip() or "Speaker" for origin in origins]
        counts = Counter([*titles, "Speaker"])
        names = [title if counts[title] == 1 else f"{title} {n}" for n, title in enumerate(titles, 1)]
        distinct = len(set(names)) == len(names)
        return tuple(names if distinct else (f"{title} {n}" for n, title in enumerate(titles, 1)))


def _recording(origin: _Origin, start: float, end: float | None) -> Recording:
    return origin.parts.open(origin.track, origin.channel, start, end)


def _survey(origins: list[_Origin], end: float | None) -> Generator[Samples, None, None]:
    """Yield blocks of (origins, n) from the very beginning, with no warning of damage."""
    with ExitStack() as stack:
        recordings = [stack.enter_context(_recording(origin, 0.0, end)) for origin in origins]
        for recording in recordings:
            recording.warns = False
        yield from side_by_side(recordings)


def _beginning(origin: _Origin) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *(block[0] for block in _survey([origin], SOUGHT_S))])


def _kind(origins: list[_Origin]) -> str:
    return "tracks" if len({origin.channel for origin in origins}) == 1 else "channels"


def _stem(audio: object) -> str | None:
    if not isinstance(audio, str | os.PathLike):
        audio = getattr(audio, "name", None)
    if not isinstance(audio, str | os.PathLike) or audio in ("-", "<stdin>"):
        return None
    return PurePath(os.fsdecode(audio)).stem


def side_by_side(recordings: Sequence[Recording], silences: Sequence[int] = ()) -> Iterator[Samples]:
    """Yield blocks of (recordings, n). Each is silent for its count in `silences`, and once it has ended."""
    readers = [recording.blocks() for recording in recordings]
    held = [np.zeros(count, np.float32) for count in silences or [0] * len(readers)]
    too_short: list[BeyondEndError] = []
    while True:
        for row, reader in enumerate(readers):
            try:
                while len(held[row]) < MAX_BLOCK and (block := next(reader, None)) is not None:
                    held[row] = np.concatenate([held[row], block])
            except BeyondEndError as error:
                too_short.append(error)
        if len(too_short) == len(readers):
            raise too_short[0]
        if not (length := min(max(map(len, held)), MAX_BLOCK)):
            return
        yield np.stack([np.pad(samples[:length], (0, max(0, length - len(samples)))) for samples in held])
        held = [samples[length:] for samples in held]
