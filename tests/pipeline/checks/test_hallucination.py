"""The hallucination filter, on a scripted engine."""

import pytest

from stapes.pipeline.checks import Checks
from tests.support.scripted import ScriptedEngine, joined, pause, said, texts, tone, voice

THANKS = said(0, " Thank you.", 2, logprob=-0.6, no_speech=0.5)
OFF = [{"checks": Checks(hallucination_filter=False)}, {"vad": "off"}]


def transcribe(samples, *results, **settings):
    return texts(ScriptedEngine(language="en", **settings).transcribe(samples, *results))


def test_a_sign_off_for_a_beep_is_dropped():
    assert transcribe(tone(2), THANKS) == []


def test_the_same_scores_on_a_voice_are_believed():
    assert transcribe(voice(1), said(0, " Good day.", 1, logprob=-0.6, no_speech=0.5)) == [" Good day."]


def test_a_whole_confident_sentence_is_kept_whatever_the_sound():
    sentence = " The quick brown fox jumps over a dog."
    assert transcribe(tone(2), said(0, sentence, 2, logprob=-0.6, no_speech=0.5)) == [sentence]


def test_text_with_no_word_in_it_is_dropped():
    assert transcribe(tone(1), said(0, " ♪♪ ...", 1)) == []


def test_the_silent_rest_of_a_window_is_not_decoded():
    samples, cut_short = joined(voice(1), pause(1)), said(0, " One, two.", 1, 1)
    assert transcribe(samples, cut_short) == [" One, two."]
    assert transcribe(samples, cut_short, said(0, " You", 1), **OFF[0]) == [" One, two.", " You"]


def test_sampled_text_is_not_filtered():
    assert transcribe(tone(1), THANKS, temperature=0.2) == [" Thank you."]


def test_the_threshold_is_the_variants(monkeypatch):
    borderline = said(0, " Fine.", 1, logprob=-0.1, no_speech=0.45)
    low_hum = tone(1, 150)
    assert transcribe(low_hum, borderline) == []
    assert transcribe(low_hum, borderline, variant="medium") == [" Fine."]
    monkeypatch.setenv("STAPES_VARIANTS", '{"medium": {"hallucination_threshold": 0}}')
    assert transcribe(low_hum, borderline, variant="medium") == []


@pytest.mark.parametrize("off", [*OFF, {"no_speech_threshold": None}], ids=["switch", "vad", "threshold"])
def test_it_can_be_switched_off(off):
    assert transcribe(tone(1), THANKS, **off) == [" Thank you."]


@pytest.mark.parametrize("off", OFF, ids=["switch", "vad"])
def test_whispers_own_rule_for_silence_holds_without_it(off):
    assert transcribe(tone(1), said(0, " Eh", 1, logprob=-1.5, no_speech=0.9), **off) == []
