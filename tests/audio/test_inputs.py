import io
import os
import threading
from pathlib import Path

import numpy as np
import pytest

from stapes.audio import open_audio, read_audio
from stapes.errors import AudioError, OptionError, StapesWarning
from tests.support.media import Pipe, encode, mismatch, sweep, wav_bytes

pytestmark = pytest.mark.filterwarnings("error")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def flac(tmp_path):
    return encode(tmp_path / "talk.flac", sweep(3), codec="flac")


def refusal(audio, **options):
    with pytest.raises(AudioError) as caught:
        read_audio(audio, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@posix_only
@pytest.mark.parametrize("name", ["会議 é.flac", "12:30.flac", "concat:a|b", "pipe:0", "%03d.png", "a.wav"])
def test_a_name_is_only_a_name(flac, monkeypatch, name):
    monkeypatch.chdir(flac.parent)
    flac.rename(name)
    assert mismatch(read_audio(name), sweep(3)) < 1e-4


@posix_only
def test_a_named_pipe(flac, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    writer = threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[flac.read_bytes()])
    writer.start()
    np.testing.assert_array_equal(read_audio(tmp_path / "fifo"), read_audio(flac))
    writer.join()


def test_standard_input(flac, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe(flac.read_bytes()))))
    np.testing.assert_array_equal(read_audio("-"), read_audio(flac))
    assert refusal("-") == "standard input: is empty"


def test_a_file_object_is_read_from_its_position_and_left_open(flac):
    for data in (flac.read_bytes(), wav_bytes(sweep(3))):
        file = io.BytesIO(b"before" + data)
        file.seek(6)
        assert mismatch(read_audio(file), sweep(3)) < 1e-4
        file.seek(0, os.SEEK_END)
        assert "rewind" in refusal(file)


def test_unusable_file_objects(flac):
    with flac.open() as file:
        assert refusal(file) == f'{flac}: is open in text mode; open it with "rb"'
    with flac.open("ab") as file:
        assert "not open for reading" in refusal(file)
    assert "is closed" in refusal(file)
    assert "not list" in refusal([0.0, 0.1])


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(5, "I/O error"), AudioError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_inside_ffmpegs_read_reaches_the_caller(tmp_path, capfd, failure, raised):
    class Failing(Pipe):
        def readinto(self, buffer):
            if self.data.tell() > 100_000:
                raise failure
            return super().readinto(buffer)

    data = encode(tmp_path / "a.mp3", sweep(20), codec="mp3").read_bytes()
    with pytest.raises(raised):
        read_audio(Failing(data))
    assert capfd.readouterr().err == ""


def test_a_recording_is_read_once_and_closed_any_number_of_times(flac):
    with open_audio(flac, start=1) as recording:
        assert (recording.name, recording.duration_s) == (str(flac), 3)
        blocks = recording.blocks()
        assert next(blocks).dtype == np.float32
        with pytest.raises(AudioError, match="already been read"):
            next(recording.blocks())
    recording.close()
    with pytest.raises(AudioError, match="is closed"):
        next(blocks)


def test_paths_that_hold_no_recording(tmp_path):
    assert refusal(tmp_path / "no.wav") == f"{tmp_path / 'no.wav'}: no such file"
    assert refusal(tmp_path) == f"{tmp_path}: is a folder, not a recording"
    assert refusal("") == '"": no such file'
    assert "cannot be read" in refusal("a\0\nb")


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".aac", ".mp4"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Dear reader,\nthis is a letter.\n" * 50, "is text"),
        (b"P6\n2 2\n255\n" + bytes(12), "is an image"),
        (np.random.default_rng(0).bytes(200_000), "is not audio"),
        (bytes(5000), "is not audio"),
    ],
    ids=["empty", "text", "image", "noise", "zeros"],
)
def test_files_that_are_not_audio(tmp_path, capfd, suffix, content, cause):
    path = tmp_path / f"file{suffix}"
    path.write_bytes(content)
    assert refusal(path).startswith(f"{path}: {cause}")
    assert capfd.readouterr().err == ""


def test_a_video_with_no_sound(tmp_path):
    assert "video with no sound" in refusal(encode(tmp_path / "mute.mp4", None, codec=None, video_s=1))


@pytest.mark.parametrize("sniffed", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile talk.flac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\ntalk.flac\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing(flac, monkeypatch, text, sniffed):
    monkeypatch.chdir(flac.parent)
    Path("list.m3u8").write_text(text)
    if not sniffed:  # FFmpeg itself must refuse too
        monkeypatch.setattr("stapes.audio.containers.refuse_text", lambda source: None)
    assert ("is a playlist" if sniffed else "is not audio") in refusal("list.m3u8")


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u1", "i2", "u2", "i4", "i8"])
def test_arrays_of_every_type(dtype):
    dtype, values = np.dtype(dtype), sweep(3)
    if dtype.kind != "f":
        values = np.rint((values + (dtype.kind == "u")) * 2.0 ** (8 * dtype.itemsize - 1))
    np.testing.assert_allclose(read_audio(values.astype(dtype)), sweep(3), atol=0.004)


def test_arrays_of_every_shape():
    stereo = sweep(3, 48000) * np.array([[1.5], [0.5]])
    for values in (stereo, stereo.T, stereo.mean(axis=0)[None], stereo.mean(axis=0)[:, None]):
        values.flags.writeable = False
        samples = read_audio(values, sample_rate=48000, start=1, end=2.5)
        np.testing.assert_allclose(samples, sweep(3)[16000:40000], atol=1e-4)
    assert len(read_audio(np.zeros((0, 2)))) == 0


@pytest.mark.parametrize("dtype", ["f4", "i4", "i8"])
def test_16_bit_values_in_a_wider_array(dtype):
    with pytest.warns(StapesWarning, match="read as 16-bit"):
        assert mismatch(read_audio((sweep(1) * 32768).astype(dtype)), sweep(1)) < 1e-4


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([0, np.nan]), "NaN"),
        (np.array([0, -np.inf]), "infinite"),
        (np.array([0, 1e9]), "no known scale"),
        (np.zeros(9, complex), "complex"),
        (np.array(["a"]), "floats or integers"),
        (np.zeros((80, 3000)), "shape"),
        (np.zeros((2, 2, 9)), "shape"),
        (np.float32(0), "shape"),
    ],
)
def test_arrays_that_are_not_audio(values, cause):
    assert cause in refusal(values)


@pytest.mark.parametrize(
    "options",
    [{"sample_rate": 0}, {"sample_rate": 44.1}, {"start": -1}, {"start": np.nan}, {"start": 2, "end": 2}],
)
def test_impossible_options(options):
    with pytest.raises(OptionError):
        open_audio(np.zeros(9), **options)


def test_inverted_stereo_gives_the_left_channel():
    np.testing.assert_allclose(read_audio(np.stack([sweep(5), -sweep(5)])), sweep(5), atol=1e-6)


def test_inversion_that_begins_midway():
    left = sweep(10)
    right = np.concatenate([left[:64000], -left[64000:]])
    assert mismatch(read_audio(np.stack([left, right])), left) < 0.03


def test_sound_in_phase_survives_beside_inverted_sound():
    loud, quiet = sweep(4), 0.3 * sweep(4, low_hz=3000, high_hz=4000)
    assert mismatch(read_audio(np.stack([quiet + loud, quiet - loud])), loud + quiet / 2) < 1e-6


def test_unrelated_channels_give_their_mean():
    channels = np.stack([sweep(4), sweep(4, low_hz=3000, high_hz=500), np.zeros(64000)])
    assert mismatch(read_audio(channels), channels.mean(axis=0)) < 1e-6
