"""Which channels, tracks or files are the speakers of a dialogue, and what they are called."""

from contextlib import closing, nullcontext

import numpy as np
import pytest

from stapes.dialogue.tracks import SpeakerTracks
from stapes.errors import AudioError, OptionError, StapesWarning
from stapes.options import Options
from tests.support.media import Pipe, encode, mismatch, talk, through_a_room, wav_bytes

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

ANN, BOB = talk(10, (1, 4), (8, 9), seed=1), talk(10, (5, 9), seed=2)
MIX = 0.4 * ANN + 0.9 * BOB
TITLES = [{"title": title} for title in ("Mix", "Mic", "Desktop")]


def read(*audios, **options):
    with closing(SpeakerTracks(audios, "call", Options(dialogue=True, **options), 16000)) as speaker_tracks:
        samples = np.hstack([block for block in speaker_tracks.blocks() if block is not None])
        return speaker_tracks.speakers, samples


def tracks(path, first, *more, codec="flac", tags=()):
    return encode(path, first, codec=codec, more_tracks=more, tags=tags)


@pytest.mark.parametrize(
    "wrap", [np.array, wav_bytes, lambda both: Pipe(wav_bytes(both))], ids=["array", "bytes", "pipe"]
)
def test_each_channel_is_a_speaker(wrap):
    speakers, (ann, bob) = read(wrap([ANN, BOB]))
    assert speakers == ("Speaker 1", "Speaker 2")
    assert max(mismatch(ann, ANN), mismatch(bob, BOB)) < 1e-3


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.mkv", "libopus"), ("a.mp4", "aac")])
def test_the_mix_is_left_out_with_a_note(tmp_path, name, codec):
    path = tracks(tmp_path / name, np.stack([MIX, MIX]), ANN, np.stack([BOB, BOB]), codec=codec, tags=TITLES)
    with pytest.warns(StapesWarning, match=r"track 1 \('Mix'\) is only a mix") as notes:
        assert read(path)[0] == ("Mic", "Desktop")
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("sounds", "kept"),
    [
        ((ANN, BOB, MIX), "ab"),
        ((MIX, MIX, ANN, BOB), "cd"),
        ((ANN, ANN, 0 * BOB), "bc"),
        ((np.roll(MIX, 700), ANN, BOB), "bc"),
        (
            (
                MIX + through_a_room(MIX, -10, 0.1),
                ANN + through_a_room(BOB, -10, 0.1),
                BOB + through_a_room(ANN, -10, 0.1),
            ),
            "bc",
        ),
    ],
    ids=["last", "twice", "of one voice", "late", "of leaky tracks"],
)
def test_names_may_count_the_mix_or_not(tmp_path, sounds, kept):
    path = tracks(tmp_path / "a.mkv", *sounds)
    with pytest.warns(StapesWarning, match="is only a mix"):
        assert read(path, speakers=[*"abcd"][: len(sounds)])[0] == tuple(kept)
    with pytest.warns(StapesWarning, match="is only a mix"):
        assert read(path, speakers=["x", "y"], start=5)[0] == ("x", "y")


@pytest.mark.parametrize(
    "sounds",
    [
        (MIX + talk(10, (4, 4.8), seed=3), ANN, BOB),
        (ANN, ANN / 10, 0 * BOB),
        tuple(talk(10, (1, 9), seed=seed) for seed in range(3)),
    ],
    ids=["a mix with a word of its own", "a faint leak", "all at once"],
)
def test_other_tracks_stay(tmp_path, sounds):
    assert read(tracks(tmp_path / "a.mkv", *sounds))[0] == ("Speaker 1", "Speaker 2", "Speaker 3")


@pytest.mark.parametrize(
    ("late", "end", "speakers"),
    [
        (MIX + talk(10, (4, 4.8), seed=3), None, 3),
        (MIX + talk(10, (4, 4.8), seed=3), 100, 2),
        (3 * MIX, None, 2),
        (0 * MIX, None, 2),
    ],
    ids=["a word of its own", "beyond the end", "turned up", "muted"],
)
def test_a_mix_is_watched_to_the_end_for_a_sound_of_its_own(late, end, speakers):
    sounds = [np.r_[np.tile(one, 24), last] for one, last in ((MIX, late), (ANN, ANN), (BOB, BOB))]
    with pytest.warns(StapesWarning, match="is only a mix") if speakers == 2 else nullcontext():
        assert len(read(np.stack(sounds) / 3, end=end)[0]) == speakers


def test_channels_that_begin_alike_may_part():
    music = talk(100, (0, 90), seed=3)
    assert len(read(np.stack([np.r_[music, ANN], np.r_[music, BOB]]))[0]) == 2


def test_track_chooses_whose_channels_are_the_speakers(tmp_path):
    _, (_, bob) = read(tracks(tmp_path / "a.mkv", MIX, np.stack([ANN, BOB])), track=2)
    assert mismatch(bob, BOB) < 1e-3


def test_files_may_differ_in_rate_and_length(tmp_path):
    (tmp_path / "ann.wav").write_bytes(wav_bytes(ANN[:32000], 8000))
    files = tmp_path / "ann.wav", encode(tmp_path / "bob.flac", np.stack([BOB, BOB]), codec="flac")
    speakers, (ann, bob) = read(*files, start=6, end=9)
    assert (speakers, len(ann), ann.any()) == (("ann", "bob"), 48000, False)
    assert mismatch(bob, BOB[96000:]) < 1e-3
    with pytest.raises(AudioError, match="beyond its end"):
        read(*files, start=20)
    assert read(files[0], files[0], BOB)[0] == ("ann 1", "ann 2", "Speaker 3")


LEAKY = [ANN + through_a_room(BOB, -15, 0.1), BOB + through_a_room(ANN, -15, 0.1)]


@pytest.mark.parametrize("call", [[ANN, BOB], [ANN, BOB / 30], LEAKY], ids=["clean", "unequal", "leaky"])
def test_whole_calls_are_not_made_one_dialogue(call):
    with pytest.raises(AudioError, match="they are 2 dialogues and not one; give them one at a time"):
        read(np.stack(call), wav_bytes(call[::-1]))


@pytest.mark.parametrize(
    "stereo",
    [
        lambda voice: [voice, voice],
        lambda voice: [voice, talk(10, seed=3)],
        lambda voice: [through_a_room(voice, 0, 0.001, seed=1), through_a_room(voice, -6, 0.003, seed=2)],
        lambda voice: [voice, voice * np.logspace(-0.2, 0.2, len(voice))],
    ],
    ids=["twice", "on one side", "in a room", "moving"],
)
def test_a_stereo_file_for_each_speaker(stereo):
    assert len(read(np.stack(stereo(ANN)), np.stack(stereo(BOB)))[0]) == 2
    assert len(read(np.stack([ANN, BOB]), np.stack(stereo(BOB)))[0]) == 2


def test_channel_takes_one_side_of_each_file():
    _, (ann, bob) = read(np.stack([BOB, ANN]), np.stack([ANN, BOB]), channel=2)
    assert max(mismatch(ann, ANN), mismatch(bob, BOB)) < 1e-3


def test_recorded_calls_are_not_made_one_dialogue(speech):
    with pytest.raises(AudioError, match="they are 3 dialogues"):
        read(*(call["audio"] for call in speech("calls")[:3]))


def test_damage_is_reported_once():
    with pytest.warns(StapesWarning, match="cut off") as notes:
        read(wav_bytes([ANN, BOB])[:-4000])
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("audios", "options", "message"),
    [
        ([ANN], {}, "is mono"),
        ([np.stack([ANN, ANN])], {}, "its channels all hold the same sound"),
        (
            [np.stack([ANN, BOB])],
            {"speakers": [*"abc"]},
            r"2 speakers \(channel 1, channel 2\), but 3 are named",
        ),
        ([np.stack([ANN, BOB])], {"track": 2}, "no audio track 2"),
        ([np.stack([ANN, BOB])], {"channel": 2}, "`channel` leaves one speaker"),
        ([np.zeros((17, 100))], {}, "has 17 channels"),
        ([ANN, "missing.wav"], {}, "missing.wav: no such file"),
        ([], {}, "1 to 16 recordings"),
    ],
)
def test_what_is_no_dialogue_is_refused(audios, options, message):
    with pytest.raises(AudioError, match=message):
        read(*audios, **options)


@pytest.mark.parametrize("speakers", ["a,b", ["a"], ["a", " a"], ["a", " "], ["a", 2]])
def test_bad_names_are_refused(speakers):
    with pytest.raises(OptionError, match="speaker"):
        Options(dialogue=True, speakers=speakers)


def test_names_need_a_dialogue():
    with pytest.raises(OptionError, match="without `dialogue`"):
        Options(speakers=["a", "b"])
