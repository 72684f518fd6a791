"""Choosing a decoder, and cutting its output to the span that was asked for."""

import math
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, Self, TypeAlias, cast

import numpy as np

from stapes.audio import arrays, containers, joined, source, wav
from stapes.audio.chunks import LOUDEST, MAX_RATE, MIN_RATE, Chunk, Decoder, Samples, peak
from stapes.audio.convert import convert
from stapes.audio.downmix import Downmix
from stapes.errors import AudioError, OptionError
from stapes.options import check_number, checked_track
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify

if TYPE_CHECKING:
    from stapes.audio.ffmpeg import FFmpegDecoder
    from stapes.audio.tracks import Media

MAX_BLOCK = 4 * SAMPLE_RATE
RUN_UP_S = 0.5
"""Decoding begins this long before `start`, so that the codec and the resampler have settled."""
LATEST_S = 1e9


class ArrayLike(Protocol):
    def __array__(self) -> Any: ...


Audio: TypeAlias = str | os.PathLike[str] | BinaryIO | bytes | ArrayLike


class BeyondEndError(AudioError):
    """The start that was asked for lies after the recording's end."""


class Recording:
    """An open recording, to be read once from `blocks`."""

    name: str
    """What messages call it."""
    duration_s: float | None
    """The header's estimate of the whole recording's length, whatever `start` and `end` are."""

    warns: bool
    """Whether damage is reported after the last block."""

    def __init__(
        self, name: str, decoder: Decoder, start: float, end: float | None, channel: int | None = None
    ) -> None:
        if channel is not None and channel >= decoder.channels:
            decoder.close()
            raise AudioError(f"{name}: has no channel {channel + 1}, only {decoder.channels}")
        self.warns = True
        self._channel = channel
        self.name = name
        self.duration_s = decoder.duration_s
        self._decoder = decoder
        self._start_s = start
        self._end_s = end
        self._started = False
        self._closed = False
        self._problem: str | None = None

    def blocks(self) -> Iterator[Samples]:
        """Yield finite mono samples at 16 kHz, at most 4 s at a time, the first of them at `start`."""
        if self._started:
            raise AudioError(f"{self.name}: has already been read; open it again")
        self._started = True
        cursor = round(min(self._start_s, LATEST_S) * SAMPLE_RATE)
        stop = round(min(LATEST_S + 1 if self._end_s is None else self._end_s, LATEST_S + 1) * SAMPLE_RATE)
        first, length = cursor, 0
        downmix = Downmix()
        for position, block in convert(self._chunks(), downmix):
            length = max(length, position + len(block))
            while cursor < min(position + len(block), stop):
                if cursor < position:
                    part = np.zeros(min(position, stop, cursor + MAX_BLOCK) - cursor, np.float32)
                else:
                    part = block[cursor - position : min(stop, cursor + MAX_BLOCK) - position]
                cursor += len(part)
                yield part
                self._require_open()
            if length >= stop:
                break
        problem = self._decoder.problem or self._problem
        if first and length <= first:
            raise BeyondEndError(
                f"{self.name}: start ({self._start_s:g} s) is beyond its end ({length / SAMPLE_RATE:g} s)"
            )
        if problem and self.warns:
            notify(f"{self.name}: {problem}")
        if downmix.turned_down is not None and self.warns:
            notify(
                f"{self.name}: channel {downmix.turned_down + 1} is turned down where it holds only a steady "
                "noise, such as timecode (`channel` takes one channel alone)"
            )

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise AudioError(f"{self.name}: is closed")

    def _chunks(self) -> Iterator[Chunk]:
        self._require_open()
        for chunk in self._decoder.chunks(max(0.0, min(self._start_s, LATEST_S) - RUN_UP_S)):
            # Before the resampler, which would smear one NaN over its neighbours.
            if not peak(chunk.samples) <= LOUDEST:
                chunk.samples[~(np.abs(chunk.samples) <= LOUDEST)] = 0
                self._problem = "is damaged: samples that are NaN or out of all range are read as silence"
            if self._channel is None:
                yield chunk
            elif self._channel < len(chunk.samples):
                yield chunk._replace(samples=chunk.samples[self._channel, None], centre=None)
            else:  # the number of channels may change midway
                self._problem = f"has no channel {self._channel + 1} for a time, which is read as silence"
                yield chunk._replace(samples=np.zeros_like(chunk.samples[:1]), centre=None)


def open_audio(
    audio: Audio,
    *,
    sample_rate: int = SAMPLE_RATE,
    start: float = 0.0,
    end: float | None = None,
    track: int | str | None = None,
    channel: int | None = None,
) -> Recording:
    """Open a path, "-" for standard input, a binary file, a file's bytes, or an array at `sample_rate`.

    `track` is an audio track's number from 1, or its language. Without it, the file's default is read.
    `channel` counts that track's channels from 1. Without it, they are mixed.
    """
    if not (isinstance(start, Real) and 0 <= start < math.inf):
        raise OptionError(f"start must be a finite number of 0 or more, not {start!r}")
    if end is not None and not (isinstance(end, Real) and end > start):
        raise OptionError(f"end must be a number above start ({start:g} s), not {end!r}")
    track = checked_track(track)
    if channel is not None:
        check_number("channel", channel, 1, whole=True)
    index = None if channel is None else channel - 1
    if hasattr(audio, "__array__"):
        if not isinstance(track, str) and track not in (None, 1):
            raise AudioError(f"{arrays.NAME}: has no audio track {track}, only 1")
        decoder = arrays.ArrayDecoder(audio, checked_rate(sample_rate), start, end)
        return Recording(arrays.NAME, decoder, start, end, index)
    data = open_source(audio)
    try:
        return Recording(data.name, open_decoder(data, track), start, end, index)
    except BaseException:
        data.close()
        raise


def read_audio(
    audio: Audio,
    *,
    sample_rate: int = SAMPLE_RATE,
    start: float = 0.0,
    end: float | None = None,
    track: int | str | None = None,
    channel: int | None = None,
) -> Samples:
    """Return all that `open_audio` would give, as one array."""
    with open_audio(
        audio, sample_rate=sample_rate, start=start, end=end, track=track, channel=channel
    ) as recording:
        return np.concatenate([np.empty(0, np.float32), *recording.blocks()])


def describe_audio(audio: str | os.PathLike[str] | BinaryIO | bytes) -> "Media":
    """Return the container, the stated length and the audio tracks of a file."""
    with closing(open_source(audio)) as data:
        return describe_source(data)


def describe_source(data: source.ByteSource) -> "Media":
    header = _read_header(data)
    if len(files := _files(data, header)) > 1:
        open_file = partial(_open_file, track=None, quiet=True)
        with closing(joined.JoinedDecoder(data.view(), open_file(files[0]), files[1:], open_file)) as whole:
            return describe_source(files[0].view())._replace(duration_s=whole.duration_s)
    if header and header.is_plain:
        return _describe_wav(header, wav.WavDecoder(data, header).duration_s)
    if containers.is_only_headers(data):
        raise data.error("holds no samples")
    with closing(_open_ffmpeg(data, header, None)) as decoder:
        return decoder.media()


def open_source(audio: Audio) -> source.ByteSource:
    if isinstance(audio, str | os.PathLike):
        return source.open_standard_input() if audio == "-" else source.open_path(audio)
    if isinstance(audio, bytes | bytearray | memoryview):
        return source.open_bytes(audio)
    if hasattr(audio, "read"):
        return source.borrow_file(cast(BinaryIO, audio))
    raise AudioError(f"audio must be a path, a binary file, bytes or an array, not {type(audio).__name__}")


def checked_rate(rate: float) -> int:
    if not (isinstance(rate, Real) and MIN_RATE <= rate <= MAX_RATE and rate == int(rate)):
        raise OptionError(f"sample_rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    return int(rate)


def _read_header(data: source.ByteSource) -> wav.WavHeader | None:
    data.require_content()
    return wav.read_header(data)


def _files(data: source.ByteSource, header: wav.WavHeader | None) -> list[source.ByteSource]:
    """Return the files that were joined to make this one, which are usually just itself."""
    if not (header and header.is_plain):
        containers.refuse_text(data)
        if not containers.can_stream(data):
            data.spool()
    return joined.split(data)


def open_decoder(data: source.ByteSource, track: int | str | None) -> Decoder:
    files = _files(data, _read_header(data))
    if len(files) == 1:
        return _open_file(data, track)
    first = _open_file(files[0], track)
    return joined.JoinedDecoder(data, first, files[1:], partial(_open_file, track=track, quiet=True))


def _open_file(data: source.ByteSource, track: int | str | None, quiet: bool = False) -> Decoder:
    header = _read_header(data)
    if header and header.is_plain:
        if isinstance(track, str):
            _note_untagged(data, quiet)
        elif track is not None and track > 1:
            from stapes.audio.tracks import no_such_track

            raise data.error(no_such_track(track, _describe_wav(header, None).tracks))
        return wav.WavDecoder(data, header)
    if containers.is_only_headers(data):
        data.close()
        return arrays.ArrayDecoder(np.empty(0, np.float32), SAMPLE_RATE)
    decoder = _open_ffmpeg(data, header, track)
    if track is None and not quiet and len(tracks := decoder.media().tracks) > 1:
        used = next(one for one in tracks if one.default)
        named = f" ({label!r})" if (label := used.title or used.language) else ""
        note = f"has {len(tracks)} audio tracks; only track {used.number}{named} is used"
        notify(f"{data.name}: {note} (`track` chooses another)")
    if isinstance(track, str) and not any(one.language for one in decoder.media().tracks):
        _note_untagged(data, quiet)
    return decoder


def _note_untagged(data: source.ByteSource, quiet: bool) -> None:
    if not quiet:
        notify(f"{data.name}: its only audio track states no language, and is used")


def _open_ffmpeg(
    data: source.ByteSource, header: wav.WavHeader | None, track: int | str | None
) -> "FFmpegDecoder":
    from stapes.audio.ffmpeg import FFmpegDecoder

    return FFmpegDecoder(data, header, track)


def _describe_wav(header: wav.WavHeader, duration_s: float | None) -> "Media":
    from stapes.audio.tracks import Media, Track

    return Media("wav", duration_s, (Track(1, header.codec_name, header.rate, header.channels),))
