"""Level normalization, on a scripted engine."""

import numpy as np
import pytest

from stapes.pipeline.checks import Checks
from stapes.vad.energy import FRAME, levels_db
from tests.support.scripted import ScriptedEngine, said, voice


def encoded(samples, checks=None, **options):
    engine = ScriptedEngine(checks, language="en", **options)
    engine.transcribe(samples, said(0, " One two three four.", 2))
    return engine.encodes[0].samples


@pytest.mark.parametrize("gain", [1e-2, 1e-3])
def test_very_quiet_speech_reaches_the_encoder_at_an_ordinary_level(gain):
    assert levels_db(encoded(gain * voice(2)), FRAME).max() == pytest.approx(-15, abs=0.01)


def test_ordinary_speech_is_left_as_it_is():
    np.testing.assert_array_equal(encoded(voice(2)), voice(2))


@pytest.mark.parametrize("off", [{"checks": Checks(level=False)}, {"vad": "off"}], ids=["switch", "vad"])
def test_it_can_be_switched_off(off):
    np.testing.assert_array_equal(encoded(1e-3 * voice(2), **off), 1e-3 * voice(2))
