"""All of a file is heard or reported: files that were joined or spliced, or that change as they are read."""

import os

import numpy as np
import pytest

from stapes.audio import describe_audio, open_audio, read_audio
from stapes.errors import StapesWarning
from tests.support.media import Pipe, encode, mismatch, sweep, wav_bytes
from tests.support.sample_text import words

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

CODECS = {"m4a": "aac", "opus": "libopus", "webm": "libopus", "mp3": "mp3", "wma": "wmav2", "wv": "wavpack"}
CODECS |= {
    "flac": "flac",
    "ogg": "flac",
    "ts": "mp2",
    "tta": "tta",
    "flv": "aac",
    "mkv": "flac",
    "aac": "aac",
}


@pytest.fixture
def tone(tmp_path):
    """A function from a suffix and a pitch to the bytes of a file of 2 s."""

    def make(suffix, hz, rate=16000, at_s=0, **options):
        codec = CODECS.get(suffix, "pcm_s16be" if suffix in ("aiff", "au") else "pcm_s16le")
        parts = [(at_s, sweep(2, rate, hz, hz))]
        return encode(
            tmp_path / f"a.{suffix}", None, rate, codec=codec, parts=parts, options=options
        ).read_bytes()

    return make


def pitches(samples, *starts_s):
    return [np.abs(np.fft.rfft(samples[round(s * 16000) :][:16000])).argmax() for s in starts_s]


def seconds(audio):
    return len(read_audio(audio)) / 16000


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(
            (one, one)
            for one in ("m4a", "wav", "aiff", "au", "caf", "w64", "wma", "webm", "opus", "ogg", "avi")
        ),
        ("m4a", "mp3"),
        ("opus", "m4a"),
        ("wav", "flac"),
    ],
)
def test_files_that_were_joined_are_all_heard(tone, first, second):
    data = tone(first, 300) + tone(second, 600, 48000) + tone(second, 900, 48000) * (first == second)
    samples, count = read_audio(data), 2 + (first == second)
    assert len(samples) / 16000 == pytest.approx(2 * count, abs=0.2)
    assert pitches(samples, *[0.5, 2.5, 4.5][:count]) == [300, 600, 900][:count]
    assert describe_audio(data).duration_s == pytest.approx(2 * count, abs=0.4)
    assert mismatch(read_audio(data, start=3, end=3.5), samples[48000:]) < 0.01


def test_an_mp3_with_no_tags_is_heard_after_another_file(tone):
    data = tone("m4a", 300) + tone("mp3", 600, write_xing="0", id3v2_version="0")
    assert pitches(read_audio(data), 0.5, 2.5) == [300, 600]


@pytest.mark.parametrize(
    ("first", "second"), [("wv", "wv"), ("tta", "tta"), ("flv", "flv"), ("flac", "m4a"), ("flac", "mp3")]
)
def test_a_joined_file_that_is_not_decoded_is_reported(tone, first, second):
    with pytest.warns(StapesWarning, match="holds more audio"):
        assert pitches(read_audio(tone(first, 300) + tone(second, 600)), 0.5) == [300]


def test_a_second_wav_file_in_a_pipe_is_reported():
    with pytest.warns(StapesWarning, match="holds more audio"):
        read_audio(Pipe(wav_bytes(sweep(1), after=b"LIST\4\0\0\0INFO") * 2))


def test_a_broken_file_among_joined_ones_is_named(tone):
    with pytest.warns(StapesWarning, match="2 files joined, of which number 2 is left out: .* its index"):
        assert seconds(tone("m4a", 300) + tone("m4a", 600)[:3000]) == pytest.approx(2, abs=0.1)


def test_audio_beyond_the_size_that_an_aiff_file_states_is_reported(tone):
    with pytest.warns(StapesWarning, match="holds more audio"):
        read_audio(tone("aiff", 300) + (sweep(1) * 32767).astype(">i2").tobytes())


@pytest.mark.parametrize("repeats_after", [0, 40], ids=["at the end", "midway"])
def test_a_stream_that_begins_late_in_mpeg_ts_is_reported(tone, repeats_after):
    usual = tone("ts", 300, 48000)
    other = tone("ts", 600, 48000, mpegts_start_pid="300")
    data = usual * 40 + other + usual * repeats_after
    with pytest.warns(StapesWarning, match="holds more audio|2 audio tracks"):
        read_audio(data)


@pytest.mark.parametrize(
    ("suffix", "trailer"),
    [("mp3", bytes(3000)), ("aac", bytes(500)), ("wv", b"TAG" + b"x" * 125)],
    ids=["mp3", "aac", "wv"],
)
def test_padding_or_a_tag_at_the_end_is_no_damage(tone, suffix, trailer):
    assert seconds(tone(suffix, 300) + trailer) == pytest.approx(seconds(tone(suffix, 300)), abs=0.05)


@pytest.mark.parametrize("wrap", [bytes, Pipe])
@pytest.mark.parametrize(
    ("clocks_s", "starts_s"),
    [
        ((1000, 1600, 10), (0, 2, 4)),
        ((5, 5, 5), (0, 2, 4)),
        ((5, 18, 26), (0, 2, 10)),
        ((5, 16, 20000), (0, 11, 13)),
    ],
    ids=["jumps", "restarts", "a gap after a jump", "a jump after a gap"],
)
def test_a_splice_in_mpeg_ts_is_closed_and_a_shorter_gap_stays(tone, wrap, clocks_s, starts_s):
    data = b"".join(tone("ts", hz, at_s=at_s) for hz, at_s in zip((300, 600, 900), clocks_s, strict=True))
    samples = read_audio(wrap(data))
    assert len(samples) / 16000 == pytest.approx(starts_s[-1] + 2, abs=0.2)
    assert pitches(samples, *np.add(starts_s, 0.5)) == [300, 600, 900]


def test_a_long_gap_stays_while_the_picture_goes_on(tmp_path):
    path = encode(tmp_path / "a.ts", None, codec="aac", video_s=32, parts=[(0, sweep(2)), (30, sweep(2))])
    assert seconds(path) == pytest.approx(32, abs=0.2)


def test_a_spliced_broadcast_is_as_long_as_its_parts(reports):
    with open_audio(reports / "spliced.ts") as recording:
        assert recording.duration_s is None
        assert sum(map(len, recording.blocks())) / 16000 == pytest.approx(42.24, abs=0.05)


def test_both_of_two_joined_files_are_transcribed(model, reports):
    heard = words(model.transcribe(reports / "joined.m4a").text)
    assert heard == words("That conference is full. This conference is locked.")


def read_while(path, change):
    with open_audio(path) as recording:
        blocks = recording.blocks()
        first = next(blocks)
        change()
        return np.concatenate([first, *blocks])


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_mulaw"])
def test_a_wav_file_that_is_cut_short_while_it_is_read(tmp_path, codec):
    path = encode(tmp_path / "a.wav", sweep(60), codec=codec)
    with pytest.warns(StapesWarning, match="was cut off while it was read") as caught:
        samples = read_while(path, lambda: os.truncate(path, path.stat().st_size // 2))
    assert len(caught) == 1
    assert len(samples) / 16000 == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.wav", "pcm_mulaw"), ("a.au", "pcm_s16be")]
)
def test_a_file_that_grows_while_it_is_read(tmp_path, name, codec):
    path = encode(tmp_path / name, sweep(10), codec=codec)
    with pytest.warns(StapesWarning, match="grew while it was read") as caught:
        samples = read_while(path, lambda: os.truncate(path, 2 * path.stat().st_size))
    assert (len(caught), len(samples)) == (1, 160000)
