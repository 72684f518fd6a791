"""FFmpeg's view of a source: one file, and no way to open another."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from stapes.audio import containers
from stapes.audio.source import ByteSource
from stapes.audio.splices import SpliceCloser
from stapes.audio.tracks import Track, find_track, no_such_track
from stapes.audio.transport_stream import UnreadAudio
from stapes.errors import SilentVideoError

REFERRING_FORMATS = frozenset(
    {"concat", "dash", "hls", "image2", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub"}
)
"""Formats that are refused, as they exist to open other files or addresses."""
HEADERLESS_SUFFIXES = frozenset({".722", ".al", ".g722", ".g729", ".gsm", ".sln", ".ul"})
"""Only these are recognised by name. Given any other name, FFmpeg would find MP3 frames in noise."""
SPLICED_FORMATS = frozenset({"dhav", "live_flv", "mpeg", "mpegts", "ty"})
"""Their clocks may jump. FFmpeg says so of Ogg too, but there a gap is data that was lost."""
MAX_FAILURES = 100
"""Reads in a row that may fail before the rest of the file is given up."""

_BESIDE_THE_FILM = Disposition.comment | Disposition.visual_impaired
_COMMENTARY = re.compile(r"commenta[ri]|comentario|kommentar|audio.?descri", re.IGNORECASE)


class _CallbackFile:
    """The file that PyAV reads. PyAV prints or drops what it raises, so a failure is kept for later."""

    def __init__(self, source: ByteSource) -> None:
        suffix = os.path.splitext(source.name)[1].lower()  # noqa: PTH122 - not always a path
        self.name = "audio" + (suffix if suffix in HEADERLESS_SUFFIXES else "")
        self.failure: BaseException | None = None
        self._source = source

    def read(self, count: int) -> bytes:
        try:
            return b"" if self.failure else self._source.read(count)
        except BaseException as failure:  # Ctrl-C too
            self.failure = failure
            return b""

    def seekable(self) -> bool:
        return self._source.size is not None

    def seek(self, offset: int, whence: int) -> int:
        offset += (0, self._source.position, self._source.size or 0)[whence]
        if offset < 0:
            return -1
        self._source.position = offset
        return offset

    def tell(self) -> int:
        return self._source.position

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure


class Demuxer:
    """The packets of one audio track: that of `choice`, or else the default."""

    def __init__(self, source: ByteSource, options: dict[str, str], choice: int | str | None) -> None:
        self._file = _CallbackFile(source)
        self.failed = False
        """Whether some part of the container could not be parsed."""
        options = options | {"protocol_whitelist": "none", "format_whitelist": _allowed_formats()}
        if self._file.name.endswith((".al", ".ul")):
            options["sample_rate"] = "8000"  # that of a telephone; FFmpeg assumes 44100
        try:
            container = av.open(self._file, "r", container_options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            self._file.raise_failure()
            raise source.error(_why_unreadable(source)) from error
        self.container: InputContainer = container
        self.format_name = container.format.name.split(",")[0]
        try:
            self._file.raise_failure()
            self._default = _default_track(container, source)
            self.track = self._default if choice is None else self._chosen_track(choice, source)
        except BaseException:
            container.close()
            raise
        self._splices = SpliceCloser() if self.format_name in SPLICED_FORMATS else None
        known_pids = {stream.id for stream in container.streams}
        self.unread_audio = UnreadAudio(source, known_pids) if self.format_name == "mpegts" else None
        # Another stream tells a splice from a gap in this one.
        self._read = [self.track, *(self._others()[:1] if self._splices else ())]
        for stream in container.streams:
            if all(stream.index != one.index for one in self._read):
                stream.discard = Discard.all  # lets FFmpeg skip a video's pictures unread

    def packets(self) -> Iterator["av.Packet[AudioStream]"]:
        failures = 0
        ticks_s = {stream.index: float(stream.time_base or 0) for stream in self._read}  # a packet's is slow
        while failures < MAX_FAILURES:
            try:
                for packet in self.container.demux(self._read):
                    if not packet.size:  # it would end the decoding
                        continue
                    is_wanted = packet.stream_index == self.track.index
                    if is_wanted and self.unread_audio:
                        self.unread_audio.follow(packet, ticks_s[packet.stream_index])
                    if self._splices:
                        self._splices.move(packet, ticks_s[packet.stream_index])
                    if is_wanted:
                        failures = 0
                        yield cast("av.Packet[AudioStream]", packet)
                break
            except IndexError:  # PyAV's, after the last packet, if a stream began midway
                break
            except av.FFmpegError:
                self.failed = True
                failures += 1
        self._file.raise_failure()

    def others_start_s(self) -> float | None:
        """Return when the picture or another audio track begins, if there is one."""
        return min(
            (
                max(0.0, float(stream.start_time * stream.time_base))  # before 0 there is only priming
                for stream in self._others()
                if stream.start_time is not None and stream.time_base
            ),
            default=None,
        )

    def tracks(self) -> tuple[Track, ...]:
        return tuple(
            _describe(stream, number, stream.index == self._default.index)
            for number, stream in enumerate(self.container.streams.audio, 1)
        )

    def _others(self) -> list[Stream]:
        return [
            stream
            for stream in (*self.container.streams.video, *self.container.streams.audio)
            if stream.index != self.track.index and not stream.disposition & Disposition.attached_pic
        ]

    def _chosen_track(self, choice: int | str, source: ByteSource) -> AudioStream:
        if (track := find_track(choice, self.tracks())) is None:
            raise source.error(no_such_track(choice, self.tracks()))
        if track.codec is None:
            raise source.error(f"its audio track {track.number} is in a codec that FFmpeg cannot decode")
        return self.container.streams.audio[track.number - 1]


def _describe(stream: AudioStream, number: int, default: bool) -> Track:
    codec = stream.codec_context
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    title = tags.get("title") or tags.get("name")  # MP4 has the second
    return Track(
        number=number,
        codec=codec.codec.canonical_name if codec else None,
        sample_rate=codec.sample_rate or None if codec else None,
        channels=codec.layout.nb_channels or None if codec else None,
        language=None if stream.language == "und" else stream.language,
        title=title,
        default=default,
        commentary=bool(stream.disposition & _BESIDE_THE_FILM or _COMMENTARY.search(title or "")),
    )


@cache
def _allowed_formats() -> str:
    return ",".join(av.formats_available - REFERRING_FORMATS)


def _why_unreadable(source: ByteSource) -> str:
    if containers.lacks_mp4_index(source):
        return "is an MP4 file without its index (the moov box): it is cut off, or was never finished"
    return "is not audio or video in any known format, or its header is damaged"


def _default_track(container: InputContainer, source: ByteSource) -> AudioStream:
    tracks = container.streams.audio
    decodable = [track for track in tracks if track.codec_context is not None]
    if decodable:
        return next((track for track in decodable if track.disposition & Disposition.default), decodable[0])
    if containers.lacks_mp4_index(source) and not container.streams.video:
        raise source.error(_why_unreadable(source))
    if tracks:
        raise source.error("its audio is in a codec that FFmpeg cannot decode")
    if container.format.name.endswith("_pipe") or container.format.name in ("gif", "apng", "ico"):
        raise source.error("is an image, not a recording")
    if container.streams.video:
        raise SilentVideoError(f"{source.name}: is a video with no sound")
    raise source.error("has no audio track")
