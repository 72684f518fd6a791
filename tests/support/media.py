"""Makers of test recordings. Samples are floats of shape (n,) or (channels, n)."""

import io
import struct
from fractions import Fraction

import av
import numpy as np


def sweep(seconds, rate=16000, low_hz=200, high_hz=2000):
    """A rising tone: the same sound at every rate, and one that matches no shifted copy of itself."""
    t = np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * (low_hz + (high_hz - low_hz) * t / (2 * seconds)) * t)


def mismatch(actual, expected):
    """The RMS of the difference over the shorter one's length, relative to that of `expected`."""
    length = min(len(actual), len(expected))
    return np.linalg.norm(actual[:length] - expected[:length]) / np.linalg.norm(expected[:length])


class Pipe(io.RawIOBase):
    """Bytes that cannot be sought, and that arrive a few at a time."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:4093])


def wav_bytes(
    samples, rate=16000, *, kind="i", width=2, riff=b"RIFF", extensible=False, stated=None, after=b""
):
    """A WAV file, made without the code under test. `stated` replaces the size of the data."""
    order = ">" if riff == b"RIFX" else "<"
    frames = np.atleast_2d(samples).T
    if kind == "f":
        data = frames.astype(f"{order}f{width}").tobytes()
    else:
        whole = np.rint(frames * 2.0 ** (8 * width - 1)).astype("<i8", order="C") + 128 * (width == 1)
        digits = whole.reshape(-1, 1).view(np.uint8)[:, :width]
        data = (digits if order == "<" else digits[:, ::-1]).tobytes()
    codec, channels = 3 if kind == "f" else 1, frames.shape[1]
    frame_bytes = channels * width
    form = struct.pack(
        f"{order}HHIIHH",
        0xFFFE if extensible else codec,
        channels,
        rate,
        rate * frame_bytes,
        frame_bytes,
        8 * width,
    )
    if extensible:
        form += struct.pack(f"{order}HHIIHH", 22, 8 * width, 0, codec, 0, 16) + bytes.fromhex(
            "800000aa00389b71"
        )

    def chunk(name, body, size=None):
        return (
            name + struct.pack(f"{order}I", len(body) if size is None else size) + body + bytes(len(body) % 2)
        )

    body = b"WAVE"
    if riff == b"RF64":
        body += chunk(
            b"ds64", struct.pack("<QQQI", 0, len(data) if stated is None else stated, len(frames), 0)
        )
        stated = 0xFFFFFFFF
    body += chunk(b"fmt ", form) + chunk(b"note", b"odd") + chunk(b"data", data, stated) + after
    return chunk(riff, body)


def encode(
    path,
    samples,
    rate=16000,
    *,
    codec,
    video_s=0,
    video_codec="mpeg4",
    parts=None,
    more_tracks=(),
    default=0,
    tags=(),
    options=None,
):
    """Write `samples` in the container that `path`'s suffix names, and return `path`.

    `parts` is a list of (time in seconds, samples) that replaces `samples`; `video_s` adds a picture;
    `more_tracks` are the samples of further audio tracks, and `tags` the metadata of each track.
    With `samples` None there is no sound.
    """
    tracks = [parts] if parts else [[(0, track)] for track in (samples, *more_tracks) if track is not None]
    with path.open("wb") as file, av.open(file, "w", container_options=options or {}) as container:
        packets = _pictures(container, video_s, video_codec) if video_s else []
        streams = [
            container.add_stream(
                codec, rate=rate, layout=_layout(track[0][1]), bit_rate=min(4 * rate, 128000)
            )
            for track in tracks
        ]
        for stream, metadata in zip(streams, tags, strict=False):
            stream.metadata.update(metadata)
        for number, (stream, track) in enumerate(zip(streams, tracks, strict=True)):
            stream.disposition = av.stream.Disposition.default if number == default else 0
            for at_s, part in track:
                planes = np.atleast_2d(part).astype(np.float32)
                for index in range(0, planes.shape[1], 1024):
                    block = np.ascontiguousarray(planes[:, index : index + 1024])
                    frame = av.AudioFrame.from_ndarray(block, format="fltp", layout=_layout(part))
                    frame.rate, frame.time_base, frame.pts = (
                        rate,
                        Fraction(1, rate),
                        round(at_s * rate) + index,
                    )
                    packets += stream.encode(frame)
            packets += stream.encode(None)
        container.start_encoding()
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def variable_mp3(path, samples):
    """Write an MP3 file whose bit rate follows its sound, and return `path`."""
    quality = {"flags": "+qscale", "global_quality": "472", "compression_level": "9"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libmp3lame", rate=16000, layout="mono", options=quality)
        frame = av.AudioFrame.from_ndarray(np.float32([samples]), format="fltp", layout="mono")
        frame.rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def decode(path):
    """(samples, rate), as FFmpeg's own converter gives them."""
    with av.open(str(path)) as container:
        converter = av.AudioResampler(format="dblp")
        frames = [out for frame in container.decode(audio=0) for out in converter.resample(frame)]
    return np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0].rate


def _layout(samples):
    return {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(np.atleast_2d(samples))]


def _pictures(container, seconds, codec):
    stream = container.add_stream(codec, rate=5, width=32, height=32)
    packets = []
    for index in range(round(5 * seconds)):
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index % 256, np.uint8), format="rgb24")
        frame.pts = index
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def through_a_room(voice, gain_db, delay_s, seed=0):
    """What another microphone hears of a voice at 16 kHz: late, with half a second of echoes."""
    room = np.random.default_rng(seed).standard_normal(8000) * np.logspace(0, -3, 8000)
    room[0] = np.linalg.norm(room)
    room = np.pad(room / np.linalg.norm(room), (round(delay_s * 16000), 0))
    size = 1 << (len(voice) + len(room)).bit_length()
    return (
        10 ** (gain_db / 20) * np.fft.irfft(np.fft.rfft(voice, size) * np.fft.rfft(room, size))[: len(voice)]
    )


def talk(seconds, *spells, seed=0):
    """Syllables of noise, each with its own colour and level, in spells of (start, end) over a faint hiss."""
    random = np.random.default_rng(seed)
    samples = 1e-4 * random.standard_normal(round(seconds * 16000))
    for start, end in spells:
        for first in range(round(start * 16000), round(end * 16000) - 3199, 3200):
            colour = np.interp(np.arange(1601), np.linspace(0, 1600, 24), 10 ** random.uniform(-1.5, 0, 24))
            colour /= np.hypot(1, np.arange(1601) / 200) ** 2 / 2  # speech falls away above 1 kHz
            sound = np.fft.irfft(np.fft.rfft(random.standard_normal(3200)) * colour)
            samples[first : first + 3200] += random.uniform(0.1, 0.4) * sound * np.hanning(3200)
    return samples.astype(np.float32)
