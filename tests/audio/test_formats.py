import io

import numpy as np
import pytest
import soxr

from stapes.audio import open_audio, read_audio
from stapes.errors import AudioError, StapesWarning
from tests.support.media import Pipe, decode, encode, mismatch, sweep

pytestmark = pytest.mark.filterwarnings("error")

SECONDS = 12
FORMATS = {
    "a.mp3": ("mp3", 44100, {}),
    "8k.mp3": ("mp3", 8000, {}),
    "bare.mp3": ("mp3", 22050, {"write_xing": "0", "id3v2_version": "0"}),
    "a.flac": ("flac", 44100, {}),
    "a.opus": ("libopus", 48000, {}),
    "a.ogg": ("flac", 16000, {}),
    "a.aac": ("aac", 16000, {}),
    "a.m4a": ("aac", 22050, {}),
    "alac.m4a": ("alac", 16000, {}),
    "faststart.mp4": ("aac", 16000, {"movflags": "faststart"}),
    "fragments.mp4": ("aac", 16000, {"movflags": "empty_moov", "frag_duration": "1000000"}),
    "a.mkv": ("flac", 44100, {}),
    "a.webm": ("libopus", 48000, {}),
    "live.webm": ("libopus", 48000, {"live": "1"}),
    "a.aiff": ("pcm_s24be", 22050, {}),
    "a.au": ("pcm_s16be", 8000, {}),
    "a.caf": ("pcm_f32le", 16000, {}),
    "a.w64": ("pcm_s16le", 16000, {}),
    "a.wv": ("wavpack", 16000, {}),
    "adpcm.wav": ("adpcm_ima_wav", 16000, {}),
    "a.avi": ("pcm_s16le", 16000, {}),
    "a.ts": ("mp2", 32000, {}),
    "a.wma": ("wmav2", 16000, {}),
}
# These do not record the codec's delay, so FFmpeg cannot remove it.
DELAYED = {"bare.mp3", "a.aac", "fragments.mp4", "a.ts", "a.wma"}
every_format = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    return {
        name: encode(folder / name, sweep(SECONDS, rate), rate, codec=codec, options=options)
        for name, (codec, rate, options) in FORMATS.items()
    }


@pytest.fixture(autouse=True)
def ffmpeg_prints_nothing(files, capfd):
    yield
    assert capfd.readouterr().err == ""


def reference(path):
    channels, rate = decode(path)
    return soxr.resample(channels.mean(axis=0), rate, 16000)


def pitch(second):
    return np.abs(np.fft.rfft(second)).argmax()


def read_with_one_warning(audio, match):
    with pytest.warns(StapesWarning, match=match) as caught:
        samples = read_audio(audio)
    assert len(caught) == 1
    return samples


@every_format
def test_a_format_is_read_as_ffmpeg_reads_it(files, name):
    samples = read_audio(files[name])
    np.testing.assert_allclose(samples, reference(files[name]), atol=1e-4)
    if name not in DELAYED:
        assert mismatch(samples, sweep(SECONDS)) < 0.15


@every_format
def test_a_pipe_gives_the_same_as_a_file(files, name):
    np.testing.assert_array_equal(read_audio(Pipe(files[name].read_bytes())), read_audio(files[name]))


@pytest.mark.parametrize("name", ["bare.mp3", "a.flac", "a.opus", "a.webm"])
def test_a_pipe_is_decoded_before_it_ends(tmp_path, name):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 16000 * 40)
    data = encode(tmp_path / name, noise, codec=FORMATS[name][0], options=FORMATS[name][2]).read_bytes()
    pipe = Pipe(data)
    assert len(read_audio(pipe, end=1)) == 16000
    assert pipe.data.tell() < len(data) / 2


@every_format
def test_a_span_is_a_slice_of_the_whole(files, name):
    samples = read_audio(files[name], start=8.1234, end=10)
    whole, first = read_audio(files[name]), round(8.1234 * 16000)
    assert len(samples) == 160000 - first
    if name.endswith((".mkv", ".webm")):  # their timestamps are whole milliseconds
        assert min(mismatch(samples, whole[first + lag :]) for lag in range(-16, 17)) < 0.3
    else:
        assert mismatch(samples, whole[first:]) < 0.01


@every_format
def test_a_start_beyond_the_end(files, name):
    with pytest.raises(AudioError, match=r"start \(60 s\) is beyond its end \(1[12]"):
        read_audio(files[name], start=60)


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith(".m4a")])
def test_a_file_that_is_cut_off(files, name, wrap):
    data = files[name].read_bytes()
    samples = read_with_one_warning(wrap(data[: len(data) * 2 // 3 + 7]), "cut off")
    assert 6 < len(samples) / 16000 < 10
    assert mismatch(samples[:-4000], read_audio(data)) < 1e-3


@pytest.mark.parametrize("name", ["a.mp3", "a.flac", "a.opus", "a.aac", "a.m4a", "a.mkv", "a.webm"])
@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(1).bytes], ids=["zeros", "noise"])
def test_a_file_that_is_damaged_in_the_middle(files, name, filler):
    data = bytearray(files[name].read_bytes())
    data[len(data) // 3 : len(data) // 3 + 5000] = filler(5000)
    samples = read_with_one_warning(data, "damaged")
    whole = read_audio(files[name])
    assert len(samples) > len(whole) - 16000
    assert mismatch(samples[:32000], whole) < 1e-3
    assert pitch(samples[-16000:]) > 1800


def test_an_mp4_without_its_index(files):
    with pytest.raises(AudioError, match="without its index"):
        read_audio(files["a.m4a"].read_bytes()[:30000])


@pytest.mark.parametrize("length", [0, 10])
@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.opus", "a.webm", "a.mkv", "a.aiff"])
def test_a_tiny_file_is_no_error(tmp_path, name, length):
    path = encode(tmp_path / name, np.full(length, 0.25), codec=FORMATS[name][0])
    assert length <= len(read_audio(path)) <= 1152


@pytest.mark.parametrize("channels", [2, 6, 8])
@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "aac")])
def test_many_channels(tmp_path, name, codec, channels):
    path = encode(tmp_path / name, sweep(1) * np.linspace(0.5, 1.5, channels)[:, None], codec=codec)
    weights = [1, 1, 3, 1, 1, 1, 1, 1][:channels]  # the third is the centre
    expected = np.average(decode(path)[0], axis=0, weights=weights)
    np.testing.assert_allclose(read_audio(path), expected, atol=1e-4)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.aac", "aac")])
def test_rate_and_channels_that_change_midway(tmp_path, name, codec):
    data = b""
    for rate, channels, hz in [(44100, 2, 300), (16000, 1, 600), (48000, 1, 900), (48000, 2, 1200)]:
        part = np.tile(sweep(3, rate, hz, hz), (channels, 1))
        data += encode(tmp_path / name, part, rate, codec=codec).read_bytes()
    samples = read_audio(data)
    assert 12 <= len(samples) / 16000 < 12.6
    pitches = [pitch(samples[s * 16000 :][:16000]) for s in (1, 4, 7, 10)]
    assert pitches == [300, 600, 900, 1200]
    assert mismatch(read_audio(data, start=10), samples[160000:]) < 1e-3


def test_ogg_files_that_were_joined(files):
    assert len(read_audio(files["a.opus"].read_bytes() * 2)) / 16000 == pytest.approx(2 * SECONDS, abs=0.05)


def test_tags_after_the_last_frame(files):
    tags = b"APETAGEX" + bytes(24) + b"Title\0" + b"x" * 500 + b"TAG" + bytes(125)
    np.testing.assert_array_equal(read_audio(files["a.mp3"].read_bytes() + tags), read_audio(files["a.mp3"]))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.ts", "aac")])
def test_sound_that_starts_after_the_picture(tmp_path, name, codec):
    path = encode(tmp_path / name, None, codec=codec, video_s=8, parts=[(5, sweep(3))])
    samples = read_audio(path)
    assert not samples[:78000].any()
    assert mismatch(samples[80000:], sweep(3)) < 0.15
    np.testing.assert_allclose(read_audio(path, start=4), samples[64000:], atol=1e-4)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "aac"), ("a.mkv", "mp3")])
def test_priming_does_not_shift_a_video(tmp_path, name, codec):
    path = encode(tmp_path / name, sweep(3, 8000), 8000, codec=codec, video_s=3)
    assert mismatch(read_audio(path), sweep(3)) < 0.15


def test_a_gap_in_the_timestamps_is_silence(tmp_path):
    path = encode(tmp_path / "a.mkv", None, codec="pcm_s16le", parts=[(0, sweep(2)), (30, sweep(2))])
    expected = np.concatenate([sweep(2), np.zeros(28 * 16000), sweep(2)])
    with open_audio(path) as recording:
        blocks = list(recording.blocks())
    assert max(map(len, blocks)) <= 64000
    np.testing.assert_allclose(np.concatenate(blocks), expected, atol=1e-4)
    np.testing.assert_allclose(read_audio(path, start=20), expected[320000:], atol=1e-4)


def test_a_jump_of_hours_is_not_filled(tmp_path):
    path = encode(tmp_path / "a.mkv", None, codec="pcm_s16le", parts=[(0, sweep(2)), (90000, sweep(2))])
    assert len(read_with_one_warning(path, "timestamps jump")) == 64000


@pytest.mark.parametrize("default", [0, 1])
def test_the_default_track_is_used_and_named(tmp_path, default):
    tracks = [sweep(1), sweep(1, low_hz=900)]
    path = encode(tmp_path / "a.mkv", tracks[0], codec="flac", more_tracks=tracks[1:], default=default)
    samples = read_with_one_warning(path, f"2 audio tracks; only track {default + 1} is used")
    assert mismatch(samples, tracks[default]) < 1e-4


def test_headerless_telephone_audio_is_known_by_its_suffix(tmp_path):
    path = encode(tmp_path / "call.ul", sweep(2, 8000), 8000, codec="pcm_mulaw")
    assert mismatch(read_audio(path), sweep(2)) < 0.05


def test_files_from_other_programs(speech):
    rows = speech("containers")
    assert rows
    for row in rows:
        path = row["audio"]
        if "RIFX" in row.get("note", ""):
            path = path.with_name(path.name.replace("-be-", "-le-"))  # the same samples, little-endian
        samples, expected = read_audio(row["audio"]), reference(path)
        assert abs(len(samples) - row["frames"] * 16000 / row["sample_rate"]) < 1, path
        np.testing.assert_allclose(samples, expected, atol=1e-4, err_msg=str(path))
        np.testing.assert_array_equal(read_audio(Pipe(row["audio"].read_bytes())), samples, str(path))
