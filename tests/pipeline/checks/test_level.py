"""Level normalization, on a scripted engine."""

import numpy as np
import pytest

from stapes.pipeline.checks import Checks
from stapes.pipeline.checks.level import with_soft_speech_raised
from stapes.pipeline.windows import Piece, Window
from stapes.vad.energy import levels_db
from tests.support.scripted import RATE, ScriptedEngine, joined, pause, said, tone, voice


def encoded(samples, checks=None, **options):
    engine = ScriptedEngine(checks, language="en", **options)
    engine.transcribe(samples, said(0, " One two three four.", 2))
    return engine.encodes[0].samples


@pytest.mark.parametrize("gain", [1e-2, 1e-3])
def test_very_quiet_speech_reaches_the_encoder_at_an_ordinary_level(gain):
    assert levels_db(encoded(gain * voice(2)), RATE // 50).max() == pytest.approx(-15, abs=0.01)


def test_ordinary_speech_is_left_as_it_is():
    np.testing.assert_array_equal(encoded(voice(2)), voice(2))


@pytest.mark.parametrize("off", [{"checks": Checks(level=False)}, {"vad": "off"}], ids=["switch", "vad"])
def test_it_can_be_switched_off(off):
    np.testing.assert_array_equal(encoded(1e-3 * voice(2), **off), 1e-3 * voice(2))


def between_loud_speech(sound):
    return Window(joined(voice(3), pause(1), sound, pause(1), voice(3)), (Piece(0, 0),))


@pytest.mark.parametrize("softer_db", [22, 38])
def test_a_soft_speaker_is_raised_and_the_loud_one_is_left(softer_db):
    window = between_loud_speech(voice(3) * np.float32(10 ** (-softer_db / 20)))
    raised = with_soft_speech_raised(window).samples
    assert raised[4 * RATE : 7 * RATE].std() == pytest.approx(voice(3).std() / 2, rel=0.2)
    np.testing.assert_array_equal(raised[: 3 * RATE], voice(3))


@pytest.mark.parametrize("sound", [pause(3), 20 * pause(3), tone(3) / 50, voice(3) / 2])
def test_pauses_noises_and_ordinary_speech_are_not_raised(sound):
    window = between_loud_speech(sound)
    assert with_soft_speech_raised(window) is window
