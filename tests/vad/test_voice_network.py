"""The network that tells speech from other sounds."""

import numpy as np
import pytest

from stapes.vad.voice_network import voice_log_odds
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


def test_stopping_early_does_not_change_the_answer(samples):
    whole = voice_log_odds(samples)
    assert (voice_log_odds(samples, whole - 2), voice_log_odds(samples, whole + 2)) == (whole - 2, whole)
