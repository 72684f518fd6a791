import io
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from stapes.audio import open_audio, read_audio
from stapes.errors import AudioError, StapesWarning
from tests.support.media import Pipe, encode, mismatch, sweep, wav_bytes

pytestmark = pytest.mark.filterwarnings("error")
either_way = pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])


@pytest.mark.parametrize("riff", [b"RIFF", b"RIFX", b"RF64"])
@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize("form", ["i1", "i2", "i3", "i4", "i6", "i8", "f4", "f8"])
def test_every_sample_type(riff, extensible, form):
    channels = sweep(0.2) * np.array([[1.0], [0.5], [1.5]])
    data = wav_bytes(channels, kind=form[0], width=int(form[1]), riff=riff, extensible=extensible)
    step = max(2.0 ** (1 - 8 * int(form[1])), 2e-7)
    np.testing.assert_allclose(read_audio(data), sweep(0.2), atol=step, rtol=0)


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 44101, 48000, 192000])
def test_every_rate_gives_the_same_sound(rate):
    samples = read_audio(wav_bytes(sweep(5, rate), rate))
    assert len(samples) == 80000
    assert mismatch(samples[100:-100], sweep(5)[100:-100]) < 1e-3


def test_sound_above_8_khz_does_not_fold_down():
    assert np.abs(read_audio(wav_bytes(sweep(1, 48000, 9000, 20000), 48000))[200:-200]).max() < 1e-3


@either_way
@pytest.mark.parametrize("length", [0, 1, 10])
def test_a_tiny_file_is_no_error(wrap, length):
    assert read_audio(wrap(wav_bytes(np.full(length, 0.25)))).tolist() == [0.25] * length


@either_way
@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize(("start", "end"), [(0, 1), (0.3, None), (2.3451, 4.5), (4.999, 60)])
def test_a_span_is_a_slice_of_the_whole(wrap, rate, start, end):
    data = wav_bytes(sweep(5, rate), rate)
    expected = read_audio(data)[round(start * 16000) : end and round(end * 16000)]
    np.testing.assert_allclose(read_audio(wrap(data), start=start, end=end), expected, atol=1e-5)


@either_way
@pytest.mark.parametrize("start", [2, 2.2, 100, 1e300])
def test_a_start_beyond_the_end(wrap, start):
    with pytest.raises(AudioError, match=r"start .* is beyond its end \(2 s\)"):
        read_audio(wrap(wav_bytes(sweep(2, 44100), 44100)), start=start)


@either_way
@pytest.mark.parametrize(
    "after", [b"LIST\4\0\0\0INFO", b"abcd\2\0\0\0xy", b"TAG" + b"x" * 125, bytes(300), b"\n"]
)
def test_what_follows_the_data_is_not_sound(wrap, after):
    assert len(read_audio(wrap(wav_bytes(sweep(1)[:999], width=3, after=after)))) == 999


@pytest.mark.parametrize("riff", [b"RIFF", b"RF64"])
@pytest.mark.parametrize("stated", [0, 1001, 0x7FFFFFFF, 0xFFFFFFFF])
def test_an_unfinished_header(riff, stated):
    with pytest.warns(StapesWarning, match="never finished") as caught:
        samples = read_audio(wav_bytes(sweep(3), riff=riff, stated=stated))
    assert len(caught) == 1
    np.testing.assert_allclose(samples, sweep(3), atol=1e-4)


@pytest.mark.parametrize("stated", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_pipe_need_not_know_its_size(stated):
    with open_audio(Pipe(wav_bytes(sweep(3), stated=stated))) as recording:
        assert recording.duration_s is None
        np.testing.assert_allclose(np.concatenate(list(recording.blocks())), sweep(3), atol=1e-4)


def test_a_stale_size_in_a_pipe():
    with pytest.warns(StapesWarning, match="never finished"):
        np.testing.assert_allclose(read_audio(Pipe(wav_bytes(sweep(3), stated=1001))), sweep(3), atol=1e-4)


@pytest.mark.parametrize("stated", [0, 1000, 0xFFFFFFFF])
def test_an_unfinished_header_of_a_compressed_wav(tmp_path, stated):
    data = bytearray(encode(tmp_path / "call.wav", sweep(3), codec="pcm_mulaw").read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, stated)
    with pytest.warns(StapesWarning, match="never finished"):
        assert len(read_audio(data)) == 48000
    if stated != 1000:
        assert len(read_audio(Pipe(data))) == 48000


@either_way
def test_a_file_cut_off_inside_a_sample(wrap):
    with pytest.warns(StapesWarning, match="is cut off: it holds 49%") as caught:
        samples = read_audio(wrap(wav_bytes(sweep(2))[:-32001]))
    assert len(caught) == 1
    np.testing.assert_allclose(samples, sweep(2)[:15999], atol=1e-4)


@either_way
def test_a_damaged_header(wrap):
    data = wav_bytes(sweep(1))
    for bad in (data[:30], data[:40], data[:22] + bytes(2) + data[24:], data[:24] + bytes(4) + data[28:]):
        with pytest.raises(AudioError, match="header"):
            read_audio(wrap(bad))


def test_floats_that_are_no_samples_become_silence():
    samples = sweep(1, 48000)
    samples[[100, 200, 300]] = np.nan, np.inf, 1e300
    with pytest.warns(StapesWarning, match="NaN"):
        assert mismatch(read_audio(wav_bytes(samples, 48000, kind="f", width=8)), sweep(1)) < 0.02


def test_floats_on_the_16_bit_scale():
    with pytest.warns(StapesWarning, match="16-bit"):
        assert mismatch(read_audio(wav_bytes(sweep(3) * 32768, kind="f", width=4)), sweep(3)) < 1e-6


@either_way
def test_memory_does_not_grow_with_length(wrap):
    file = wrap(wav_bytes([], stated=20_000_000) + bytes(20_000_000))
    tracemalloc.start()
    with open_audio(file) as recording:
        length = sum(len(block) for block in recording.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 10_000_000
    assert peak < 4_000_000


def test_plain_wav_imports_neither_ffmpeg_nor_the_resampler(sample):
    code = "import sys, stapes.audio as a; print(len(a.read_audio('-')), {'av', 'soxr'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], input=sample.read_bytes(), capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"101066", b"set()"], b"")
