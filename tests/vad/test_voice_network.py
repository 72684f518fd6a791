"""The network that tells speech from other sounds."""

import numpy as np
import pytest

from stapes.audio import read_audio
from stapes.vad.voice_network import is_voiceless, voice_log_odds
from tests.support.scripted import RATE, joined, tone

NOISE = 0.1 * np.random.default_rng(0).standard_normal(5 * RATE, dtype=np.float32)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_it_hears_speech_at_any_level(samples, gain):
    assert voice_log_odds(gain * samples) > 3


@pytest.mark.parametrize(
    "sound",
    [NOISE, tone(3), tone(3, 150), np.zeros(RATE, np.float32), NOISE[:1]],
    ids=["noise", "beep", "hum", "silence", "one sample"],
)
def test_other_sounds_are_not_speech(sound):
    assert voice_log_odds(sound) < 0


def test_a_few_words_are_found_in_a_window_of_louder_sound(samples):
    assert voice_log_odds(joined(5 * tone(20), samples[: 2 * RATE], NOISE)) > 3


@pytest.mark.parametrize("gain", [1, 0.001])
def test_noise_is_voiceless_but_not_with_speech_5_db_under_it(samples, gain):
    speech = samples[: 2 * RATE]
    under = joined(np.zeros(3 * RATE, np.float32), speech * NOISE.std() / speech.std() * 10 ** (-5 / 20))
    assert is_voiceless(gain * NOISE)
    assert not is_voiceless(gain * (NOISE + under))


def test_music_may_hold_a_voice(speech):
    pieces = [row["audio"] for row in speech("nonspeech") if row["category"] == "music"]
    assert [is_voiceless(read_audio(path)) for path in pieces[::2]] == [False] * 5


def test_stopping_early_does_not_change_the_answer(samples):
    whole = voice_log_odds(samples)
    assert (voice_log_odds(samples, whole - 2), voice_log_odds(samples, whole + 2)) == (whole - 2, whole)
