"""Every format but plain WAV, decoded by FFmpeg through PyAV and placed on the recording's clock."""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from typing import cast

import av
import numpy as np
from av import AudioFifo, AudioFrame, AudioLayout

from stapes.audio import containers, mp3, wav
from stapes.audio.chunks import MAX_RATE, MIN_RATE, Chunk, chunk_length, to_float, usual_centre
from stapes.audio.demux import SPLICED_FORMATS, Demuxer
from stapes.audio.matroska import ElementChain
from stapes.audio.source import ByteSource
from stapes.audio.tracks import Media

MIN_GAP_S = 0.1
"""Timestamps wander by less than this through rounding and overlapping blocks."""
MIN_LEAD_S = 0.05
"""Sound that starts this soon after the picture is only late by its codec's delay."""
MAX_GAP_S = 3600.0
"""A longer jump is a broken or restarted clock, not a pause."""
MAX_FRAMING_BYTES = 256
"""The headers between two Matroska packets take up less than this."""
MIN_SEEK_S = 5.0
MAX_RATE_SWING = 4
"""A stream's mean bit rate is seldom this many times less than at its beginning."""
MIN_SHORTFALL_S = 0.25
"""A stated length may include this much of a codec's priming and padding."""

UNTIMED_FORMATS = frozenset({"aac", "ac3", "eac3", "loas", "mp3", "wav"})
"""Their timestamps are FFmpeg's own count, which goes wrong when the rate changes."""
GAPLESS_FORMATS = frozenset({"flac", "ogg"})
"""In these, a gap in the timestamps means that data was lost."""
SEEKABLE_FORMATS = frozenset({"aiff", "au", "flac", "matroska", "mov", "w64"})
"""After a seek their timestamps can be trusted. Others are decoded from the beginning."""
MEASURED_FORMATS = frozenset({"aiff", "ape", "flac", "tta", "wv"})
"""Their headers state the track's length. For most others, FFmpeg guesses it from the file."""

FAMILIAR_NAMES = {"mov": "mp4/mov", "matroska": "matroska/webm"}
DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class FFmpegDecoder:
    def __init__(self, source: ByteSource, header: wav.WavHeader | None, track: int | str | None) -> None:
        self._source = source
        self._track = track
        self._elements = ElementChain(source)
        self._head = source.peek(0, 4096)
        self._mp3_duration_s = mp3.stated_duration_s(source)
        self._options: dict[str, str] = {}
        self._wav_problem = None
        self.problem: str | None = None
        if header and source.size is not None:
            held, self._wav_problem = wav.measure_data(source, header, source.size)
            if held > header.data_bytes:
                self._options["ignore_length"] = "1"
            if source.spooled and not 0 < header.data_bytes < wav.PLACEHOLDER_SIZE:
                self._wav_problem = None
        self._open()
        self.channels = self._first.layout.nb_channels if self._first else 1
        self.duration_s = self._stated_duration_s()

    def media(self) -> Media:
        name = self._demuxer.format_name
        return Media(FAMILIAR_NAMES.get(name, name), self.duration_s, self._demuxer.tracks())

    def chunks(self, from_s: float) -> Iterator[Chunk]:
        if self._first is None:
            self._check_ending(0.0)
            return
        tick_s = float(self._demuxer.track.time_base or 0)
        first_s = (self._first.pts or 0) * tick_s
        others_s = self._demuxer.others_start_s()
        late = others_s is not None and MIN_LEAD_S < first_s - others_s < MAX_GAP_S
        origin_s = others_s if late and others_s is not None else first_s
        if self._can_seek(from_s - (first_s - origin_s)):
            first_s = self._seek(origin_s + min(from_s, (self.duration_s or 0) - 1), tick_s) or first_s
        end_s = yield from self._gather(first_s - origin_s, origin_s, tick_s)
        self._check_ending(end_s)

    def close(self) -> None:
        self._demuxer.container.close()
        self._source.close()

    def _open(self) -> None:
        """Decode one frame at once: until then, FFmpeg's belief that this is audio means little."""
        self._demuxer = Demuxer(self._source, self._options, self._track)
        codec = self._demuxer.track.codec_context
        codec.thread_count = 1  # the cores belong to the engine
        if codec.name == "flac":
            codec.options = {"err_detect": "crccheck+explode"}  # a damaged frame can be a blast of noise
        self._last_packets: deque[av.Packet[av.AudioStream]] = deque(maxlen=2)
        self._lost_packets = 0
        self._frames = self._decode()
        try:
            self._first = next(self._frames, None)
            if self._first is None and self._lost_packets:
                raise self._source.error("holds no audio that can be decoded")
        except BaseException:
            self._demuxer.container.close()
            raise

    def _stated_duration_s(self) -> float | None:
        duration_s = (self._demuxer.container.duration or 0) / av.time_base
        if self._demuxer.format_name in SPLICED_FORMATS:
            # The last timestamp less the first: after a splice, that may be more than the file can hold.
            least_bytes = duration_s * (self._demuxer.track.codec_context.bit_rate or 0) / 8 / MAX_RATE_SWING
            if least_bytes > (self._source.size or 0):
                return None
        return duration_s if duration_s > 0 else None

    def _decode(self) -> Iterator[AudioFrame]:
        decode = self._demuxer.track.codec_context.decode
        for packet in chain(self._demuxer.packets(), [None]):
            try:
                frames = decode(packet)
            except av.FFmpegError:
                # Files that were joined, or tagged at the end, have tags between their frames.
                if packet is not None and not bytes(packet).startswith(containers.TAGS):
                    self._lost_packets += 1
                continue
            if packet is not None:
                self._last_packets.append(packet)
            yield from frames

    def _can_seek(self, distance_s: float) -> bool:
        return (
            self._source.size is not None
            and self._demuxer.format_name in SEEKABLE_FORMATS
            and min(distance_s, self.duration_s or 0) >= MIN_SEEK_S
        )

    def _seek(self, target_s: float, tick_s: float) -> float | None:
        """Seek, and return the timestamp where decoding now stands, or None if it is back at the start."""
        try:
            self._demuxer.container.seek(int(target_s / tick_s), stream=self._demuxer.track)
        except av.FFmpegError:
            pass
        else:
            self._frames = self._decode()
            frame = next(self._frames, None)
            if frame is not None and frame.pts and 0 < frame.pts * tick_s <= target_s + MIN_GAP_S:
                self._first, self._lost_packets = frame, 0
                return frame.pts * tick_s
        # The index is missing or wrong. Reading from the top is slower, and gives the same samples.
        self._demuxer.container.close()
        self._source.position = 0
        self._open()
        return None

    def _gather(self, clock_s: float, origin_s: float, tick_s: float) -> Generator[Chunk, None, float]:
        """Join frames into chunks, and return the time at which they end.

        The loop runs some 50 times per second of audio, so it leaves the copying to FFmpeg's queue.
        """
        assert self._first is not None
        timed = self._demuxer.format_name not in UNTIMED_FORMATS
        at_s: float | None = clock_s
        queue, room, rate = AudioFifo(), 0, 0
        for frame in chain([self._first], self._frames):
            gap_s = 0.0
            if timed and frame.pts is not None:
                gap_s = frame.pts * tick_s - origin_s - clock_s
            jumps = gap_s > MIN_GAP_S and self._believe_gap(clock_s, gap_s)
            frame.pts = None  # or the queue insists on timestamps without any rounding
            if jumps or room <= 0 or not _append(queue, frame):
                if queue.samples:
                    yield _drain(queue, at_s)
                    at_s = None
                if jumps:
                    at_s = clock_s = clock_s + gap_s
                rate, channels = frame.sample_rate, frame.layout.nb_channels
                if not (MIN_RATE <= rate <= MAX_RATE and channels):
                    raise self._source.error(f"is damaged: it claims {channels} channels at {rate} Hz")
                queue, room = AudioFifo(), chunk_length(rate, channels)
                queue.write(frame)
            room -= frame.samples
            clock_s += frame.samples / rate
            if self._lost_packets or self._demuxer.failed:
                self._note_damage(clock_s)
        if queue.samples:
            yield _drain(queue, at_s)
        return clock_s

    def _believe_gap(self, clock_s: float, gap_s: float) -> bool:
        if gap_s > MAX_GAP_S:
            self.problem = self.problem or f"its timestamps jump by hours at {clock_s:.1f} s; that is ignored"
            return False
        if self._demuxer.format_name in GAPLESS_FORMATS or self._skipped_bytes():
            self._note_damage(clock_s)
        return True

    def _skipped_bytes(self) -> bool:
        """Return whether FFmpeg passed over damage before the latest packet."""
        if self._demuxer.format_name != "matroska":
            return False
        before, after = self._last_packets[0], self._last_packets[-1]
        since, until = before.pos or 0, after.pos or 0
        if len(self._demuxer.container.streams) == 1:
            return until - since - before.size > MAX_FRAMING_BYTES
        return self._source.size is not None and self._elements.is_broken(since, until)

    def _note_damage(self, clock_s: float) -> None:
        self.problem = self.problem or f"is damaged near {clock_s:.1f} s; what can be decoded is used"

    def _check_ending(self, end_s: float) -> None:
        name, promised_s = self._demuxer.format_name, self._promised_s()
        last = bytes(self._last_packets[-1]) if self._last_packets else b""
        if fault := self._source.change() or self._wav_problem:
            self.problem = fault
        elif promised_s and promised_s - end_s > MIN_SHORTFALL_S:
            self.problem = (
                f"is cut off or damaged: it holds {end_s:.1f} s of the {promised_s:.1f} s it promises"
            )
        elif self._has_unread_audio():
            self.problem = containers.UNREAD_AUDIO
        elif (
            containers.is_cut_off(name, self._source, self._head)
            or (name == "mp3" and mp3.is_partial_frame(last))
            or (
                not self.problem
                and (self._lost_packets or self._demuxer.failed)
                and not self._ends_in_filler()
            )
        ):
            fault = "damaged, and cut off" if self.problem else "cut off"
            self.problem = f"is {fault} at {end_s:.1f} s; the audio before that is used"

    def _ends_in_filler(self) -> bool:
        """Whether a stream with no index has only tags or a few zeros after the last packet that decoded."""
        if self._demuxer.format_name not in UNTIMED_FORMATS | {"wv"} or not self._last_packets:
            return False
        last, (size, tail) = self._last_packets[-1], self._source.ending()
        if last.pos is None or not 0 < (count := size - last.pos - last.size) <= len(tail):
            return False
        rest = tail[-count:]
        return rest.startswith(containers.TAGS) or (count < wav.TRAILER_BYTES and not any(rest))

    def _has_unread_audio(self) -> bool:
        if self._demuxer.unread_audio:
            return self._demuxer.unread_audio.found()
        last = self._last_packets[-1] if self._last_packets else None
        if last is None or last.pos is None:
            return False
        offsets = range(last.pos, last.pos + last.size)
        return containers.has_unread_audio(self._demuxer.format_name, self._source, offsets)

    def _promised_s(self) -> float | None:
        track = self._demuxer.track
        if self._demuxer.format_name in MEASURED_FORMATS and track.duration and track.time_base:
            return float(track.duration * track.time_base)
        return self._mp3_duration_s


def _append(queue: AudioFifo, frame: AudioFrame) -> bool:
    """Queue a frame, or return False if its rate, channels or sample type differ from those before it."""
    try:
        queue.write(frame)
    except ValueError:
        return False
    return True


def _drain(queue: AudioFifo, at_s: float | None) -> Chunk:
    frame = queue.read()
    assert frame is not None
    dtype, length, channels = DTYPES[frame.format.packed.name], frame.samples, frame.layout.nb_channels
    planes = [cast(bytes, plane) for plane in frame.planes]  # buffers, though not typed as such
    if frame.format.is_planar:
        values = np.stack([np.frombuffer(plane, dtype, length) for plane in planes])
    else:
        values = np.frombuffer(planes[0], dtype, length * channels).reshape(length, channels).T
    return Chunk(to_float(values), frame.sample_rate, at_s, _centre(frame.layout))


def _centre(layout: AudioLayout) -> int | None:
    if layout.nb_channels < 3:
        return None
    names = [channel.name for channel in layout.channels]
    if "FC" in names:
        return names.index("FC")
    return usual_centre(len(names)) if set(names) == {"NONE"} else None
