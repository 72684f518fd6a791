"""Language re-detection, on a scripted engine."""

from dataclasses import replace

import pytest

from stapes.pipeline.checks import Checks
from tests.support.scripted import ScriptedEngine, joined, said, tone, voice

ALONE = Checks(skipped_speech_recovery=False)
RING_THEN_VOICE = joined(tone(5), voice(2))
UNSURE, GERMAN = {"en": 0.6, "de": 0.4}, {"en": 0.01, "de": 0.99}
HALLO = said(5, " Hallo.", 7)


def test_an_unsure_model_is_asked_again_without_the_ring_tone():
    engine = ScriptedEngine(ALONE)
    (segment,) = engine.transcribe(RING_THEN_VOICE, HALLO, languages=[UNSURE, GERMAN])
    assert (segment.language, engine.decoder.language_probability) == ("de", pytest.approx(0.99))
    whole, voiced, whole_again = engine.encoded_s
    assert (whole, whole_again) == (7, 7)
    assert 2 <= voiced < 3


@pytest.mark.parametrize(
    ("samples", "probs", "language"),
    [(RING_THEN_VOICE, GERMAN, "de"), (voice(7), UNSURE, "en"), (tone(7), UNSURE, "en")],
    ids=["sure", "only a voice", "no voice"],
)
def test_otherwise_the_first_answer_stands(samples, probs, language):
    engine = ScriptedEngine(ALONE)
    (segment,) = engine.transcribe(samples, HALLO, languages=[probs])
    assert (segment.language, engine.encoded_s) == (language, [7])


@pytest.mark.parametrize(
    "off", [{"checks": replace(ALONE, language_redetection=False)}, {"vad": "off"}], ids=["switch", "vad"]
)
def test_it_can_be_switched_off(off):
    (segment,) = ScriptedEngine(**off).transcribe(RING_THEN_VOICE, HALLO, languages=[UNSURE])
    assert segment.language == "en"
