"""Choosing an audio track, and listing them with `stapes inspect`."""

import json

import pytest

from stapes.audio import read_audio
from stapes.cli import main
from stapes.errors import AudioError, OptionError, StapesWarning
from tests.support.media import Pipe, encode, mismatch, sweep, wav_bytes

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

SOUNDS = [sweep(8), sweep(8, low_hz=900)]
TAGS = [{"title": "Mix\x1b"}, {"title": "Microphone", "language": "fra"}]


@pytest.fixture(scope="module", params=["mkv", "mp4"])
def video(tmp_path_factory, request):
    path = tmp_path_factory.mktemp("tracks") / f"a.{request.param}"
    return encode(path, SOUNDS[0], codec="flac", more_tracks=SOUNDS[1:], default=1, tags=TAGS, video_s=8)


@pytest.mark.parametrize("track", [1, 2])
def test_a_chosen_track_is_read_without_a_warning(video, track):
    sound = SOUNDS[track - 1]
    assert mismatch(read_audio(video, track=track), sound) < 1e-4
    assert mismatch(read_audio(Pipe(video.read_bytes()), track=track), sound) < 1e-4
    assert (read_audio(video, track=track, start=7) - sound[7 * 16000 :]).std() < 1e-3


@pytest.mark.parametrize("spelling", ["fra", "fre", "fr", "French", "fr-CA"])
def test_a_track_is_chosen_by_its_language(video, spelling):
    assert mismatch(read_audio(video, track=spelling), SOUNDS[1]) < 1e-4


def test_a_commentary_is_passed_over_though_it_is_first_and_the_default(tmp_path):
    tags = [{"language": "ger", "title": "Director's Commentary"}, {"language": "deu"}]
    film = encode(tmp_path / "a.mkv", SOUNDS[0], codec="flac", more_tracks=SOUNDS[1:], default=0, tags=tags)
    assert mismatch(read_audio(film, track="de"), SOUNDS[1]) < 1e-4


def test_no_other_language_stands_in_for_a_missing_one(video, tmp_path):
    dubbed = encode(tmp_path / "a.mkv", SOUNDS[0], codec="flac", tags=[{"language": "ita"}])
    for film in (video, dubbed):
        with pytest.raises(AudioError, match=r"no audio track in English, only 1 \(flac"):
            read_audio(film, track="eng")
    with pytest.raises(OptionError, match=r"track must be a number or a language: .*did you mean English"):
        read_audio(video, track="englsh")


def test_a_lone_track_with_no_language_is_used_with_a_warning(tmp_path):
    for audio in (wav_bytes(SOUNDS[0]), encode(tmp_path / "a.mkv", SOUNDS[0], codec="flac")):
        with pytest.warns(StapesWarning, match="only audio track states no language"):
            assert len(read_audio(audio, track="eng")) == len(SOUNDS[0])


def test_the_warning_names_the_flag(video):
    with pytest.warns(StapesWarning, match=r"only track 2 \('Microphone'\) is used \(`track`"):
        read_audio(video)


def test_a_missing_track_gets_the_list(video):
    with pytest.raises(AudioError, match=r"no audio track 3, only 1 \(flac.*2 \(flac, fra, 'Microphone'\)"):
        read_audio(video, track=3)
    with pytest.raises(OptionError, match="track"):
        read_audio(video, track=0)


@pytest.mark.parametrize("audio", [wav_bytes(SOUNDS[0]), SOUNDS[0]], ids=["wav", "array"])
def test_plain_audio_has_one_track(audio):
    assert len(read_audio(audio, track=1)) == len(SOUNDS[0])
    with pytest.raises(AudioError, match="no audio track 2, only 1"):
        read_audio(audio, track=2)


def test_inspect_prints_a_table(video, capsys):
    assert main(["inspect", str(video)]) == 0
    out, err = capsys.readouterr()
    heading, *table = out.splitlines()
    assert heading.endswith(", 0:08")
    assert table == [
        "  track        codec  rate      channels  language  title",
        "  1            flac   16000 Hz  1         -         Mix\\x1b",
        "  2 (default)  flac   16000 Hz  1         fra       Microphone",
    ]
    assert err == ""


def test_inspect_prints_json_and_goes_on_after_a_bad_file(tmp_path, capsys):
    (tmp_path / "a.wav").write_text("not a recording\n")
    (tmp_path / "b.wav").write_bytes(wav_bytes([sweep(1)] * 2, 8000, width=3))
    assert main(["inspect", "--json", str(tmp_path / "*.wav")]) == 1
    out, err = capsys.readouterr()
    assert "a.wav: is text" in err
    document = json.loads(out)
    assert (document["container"], document["duration"]) == ("wav", 2.0)
    sound = {"codec": "pcm_s24le", "sample_rate": 8000, "channels": 2}
    marks = {"language": None, "title": None, "default": True, "commentary": False}
    assert document["tracks"] == [{"number": 1, **sound, **marks}]
