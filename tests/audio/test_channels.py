"""Mixing down: by the layout, without a channel's steady noise, or one channel alone."""

import struct

import numpy as np
import pytest

from stapes.audio import read_audio
from stapes.cli import main
from stapes.errors import AudioError, OptionError, StapesWarning
from tests.support.media import encode, mismatch, talk, wav_bytes
from tests.support.sample_text import plain, words

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

ANN, BOB = talk(10, (1, 4), (7, 9), seed=1), talk(10, (5, 9), seed=2)
TIME = np.arange(len(ANN)) / 16000


def timecode():
    """Biphase mark code, as LTC is: the level flips at each bit, and again within a 1."""
    bits = np.random.default_rng(0).integers(0, 2, len(TIME) // 8)
    return np.repeat(np.cumsum(np.stack([bits**0, bits], axis=1)) % 2 * 2.0 - 1, 4)


NOISES = {
    "timecode": timecode(),
    "tone": np.sin(2 * np.pi * 1000 * TIME),
    "hiss": np.random.default_rng(0).standard_normal(len(TIME)) / 2,
    "buzz": TIME * 50 % 1 * 2 - 1,
}


def weights(mono, channels):
    return np.linalg.lstsq(channels.T, mono[: channels.shape[1]], rcond=None)[0]


def voices(count):
    return np.stack([talk(2, (0, 2), seed=seed) for seed in range(count)])


@pytest.mark.parametrize("count", [6, 8])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.flac", "flac"), ("a.mkv", "pcm_s16le"), ("a.wav", "pcm_s16le")]
)
def test_the_centre_is_favoured_and_no_channel_is_lost(tmp_path, name, codec, count):
    expected = np.where(np.arange(count) == 2, 3, 1) / (count + 2)
    mono = read_audio(encode(tmp_path / name, voices(count), codec=codec))
    np.testing.assert_allclose(weights(mono, voices(count)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(0b111, [1, 1, 3]), (0b1101, [1, 3, 1]), (0b110011, [1] * 4), (0b11000110011, [1] * 6), (0, [1] * 4)],
    ids=["3.0", "no right", "quad", "six with no centre", "no layout"],
)
def test_the_channel_mask_of_a_wav_file_names_the_centre(mask, expected):
    channels = voices(len(expected))
    data = bytearray(wav_bytes(channels, extensible=True))
    struct.pack_into("<I", data, data.index(b"fmt ") + 28, mask)
    np.testing.assert_allclose(weights(read_audio(data), channels) * sum(expected), expected, atol=1e-2)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("gain", [0.05, 0.4])
@pytest.mark.parametrize("noise", NOISES)
def test_a_steady_noise_does_not_drown_the_other_channel(noise, gain, side):
    with pytest.warns(StapesWarning, match=f"channel {side + 1} is turned down"):
        mono = read_audio(np.roll([gain * NOISES[noise], ANN], side, axis=0))
    assert mismatch(2 * mono, ANN) < 0.2


def test_a_channel_comes_back_when_its_tone_gives_way_to_speech():
    with pytest.warns(StapesWarning, match="channel 1 is turned down"):
        mono = read_audio(np.stack([BOB + 0.3 * NOISES["tone"] * (TIME < 4), ANN]))
    assert mismatch(2 * mono[80000:], (ANN + BOB)[80000:]) < 1e-3


@pytest.mark.parametrize(
    "other",
    [BOB, BOB / 100, 0 * BOB, BOB + 1e-3 * NOISES["hiss"], 0.002 * NOISES["tone"]],
    ids=["a speaker", "a faint speaker", "silence", "a hissing line", "a faint tone"],
)
def test_other_channels_are_averaged(other):
    np.testing.assert_allclose(read_audio(np.stack([ANN, other])), (ANN + other) / 2, atol=1e-6)


def test_a_noisy_centre_is_not_turned_down_for_the_sounds_around_it():
    channels = np.zeros((6, len(ANN)))
    channels[0], channels[2] = BOB, ANN / 2 + 0.03 * NOISES["hiss"] * (1 + 0.4 * np.sin(7 * TIME))
    assert mismatch(8 * read_audio(wav_bytes(channels)), BOB + 3 * channels[2]) < 1e-2


def test_speech_under_hum_is_not_turned_down():
    humming = BOB + 0.3 * np.sin(2 * np.pi * 50 * TIME)
    with pytest.warns(StapesWarning, match="channel 2 is turned down"):
        mono = read_audio(np.stack([ANN, humming]))
    assert mismatch(2 * mono[80000:144000], (ANN + humming)[80000:144000]) < 1e-3


@pytest.mark.parametrize("wrap", [np.array, wav_bytes, "a.flac"])
def test_one_channel_alone(tmp_path, wrap):
    both = np.stack([ANN, BOB])
    audio = wrap(both) if callable(wrap) else encode(tmp_path / wrap, both, codec="flac")
    assert mismatch(read_audio(audio, channel=1), ANN) < 1e-3
    assert mismatch(read_audio(audio, channel=2, start=6), BOB[96000:]) < 1e-3
    with pytest.raises(AudioError, match="has no channel 3, only 2"):
        read_audio(audio, channel=3)


@pytest.mark.parametrize("channel", [0, -1, 1.5, "left"])
def test_a_channel_is_a_number_from_1(channel):
    with pytest.raises(OptionError, match="channel must be"):
        read_audio(ANN, channel=channel)


def test_a_channel_that_ends_midway_is_silence_and_reported():
    with pytest.warns(StapesWarning, match="has no channel 2 for a time"):
        mono = read_audio(wav_bytes([ANN, BOB]) + wav_bytes(ANN), channel=2)
    np.testing.assert_allclose(mono, np.r_[BOB, 0 * ANN], atol=1e-4)


def test_the_command_takes_a_channel(tmp_path, samples, capsys):
    (tmp_path / "a.wav").write_bytes(wav_bytes([0 * samples, samples]))
    heard = []
    for channel in "12":
        assert main([str(tmp_path / "a.wav"), "--model", "tiny", "--threads", "1", "--channel", channel]) == 0
        heard.append("smallest" in capsys.readouterr().out)
    assert heard == [False, True]


def test_dialogue_is_heard_over_the_music_around_it(model, reports):
    heard = plain(model.transcribe(reports / "surround.mkv", beam_size=1).text)
    for phrase in ("thriving settlements", "hunter or the savage", "suffered to exhale", "the sun had"):
        assert phrase in heard


def test_a_voice_is_heard_beside_timecode(model, reports):
    path, said = (
        reports / "timecode-on-left-channel.flac",
        "You are currently the only person in this conference",
    )
    with pytest.warns(StapesWarning, match="channel 1 is turned down"):
        assert words(model.transcribe(path).text) == words(said)
    assert words(model.transcribe(path, channel=2).text) == words(said)
