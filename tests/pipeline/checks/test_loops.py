"""Loop recovery, on a scripted engine."""

import pytest

from stapes.pipeline.checks import Checks
from tests.support.scripted import START_S, ScriptedEngine, joined, pause, said, texts, tone, voice

TWO_UTTERANCES = joined(voice(1.7), pause(0.6), voice(1.7))
LOOP = said(0, " la" * 50, 4)
FIRST, SECOND = said(0, " The first half of it.", 2), said(0, " And then the second.", 2)
WHOLE = " All of it, from the start to its very end."


def test_a_loop_is_decoded_again_in_two_halves_that_meet_in_the_pause():
    engine = ScriptedEngine(language="en")
    first, second = engine.transcribe(TWO_UTTERANCES, LOOP, FIRST, SECOND)
    assert texts([first, second]) == [" The first half of it.", " And then the second."]
    assert START_S + 1.7 < second.start < START_S + 2.3
    assert [request.temperature for request in engine.decodes] == [0, 0, 0]


def test_a_word_that_was_really_repeated_is_counted_in_the_halves():
    results = [said(0, " No," * count, 2) for count in (5, 3, 3)]
    segments = ScriptedEngine(language="en").transcribe(TWO_UTTERANCES, *results)
    assert "".join(texts(segments)) == " No," * 6


def test_a_run_that_the_model_can_count_is_believed():
    segments = ScriptedEngine(language="en").transcribe(TWO_UTTERANCES, said(0, " No," * 4, 4))
    assert texts(segments) == [" No," * 4]


def test_if_the_halves_give_nothing_the_whole_goes_through_temperature_fallback():
    engine = ScriptedEngine(Checks(skipped_speech_recovery=False), language="en", exact=True)
    nothing = said(0, " ...", 1)
    segments = engine.transcribe(TWO_UTTERANCES, LOOP, nothing, nothing, LOOP, said(0, WHOLE, 4))
    assert [(one.text, one.temperature) for one in segments] == [(WHOLE, 0.2)]


def test_a_loop_that_may_be_noise_needs_halves_that_the_model_is_sure_of():
    beeps = joined(tone(1.7, 150), pause(0.6), tone(1.7, 150))
    unsure = said(0, " Maybe so.", 2, logprob=-0.8)
    assert ScriptedEngine(language="en", caption=0.025).transcribe(beeps, LOOP, unsure, unsure) == []


def test_a_window_with_no_pause_is_not_cut_in_a_word():
    engine = ScriptedEngine(Checks(hallucination_filter=False), language="en", exact=True)
    assert texts(engine.transcribe(tone(4), LOOP, said(0, WHOLE, 4))) == [WHOLE]
    assert engine.encoded_s == [4]


@pytest.mark.parametrize(
    "off", [{"checks": Checks(loop_recovery=False)}, {"vad": "off"}], ids=["switch", "vad"]
)
def test_without_it_a_loop_only_raises_the_temperature(off):
    engine = ScriptedEngine(language="en", exact=True, **off)
    (segment,) = engine.transcribe(TWO_UTTERANCES, LOOP, said(0, WHOLE, 4))
    assert (segment.temperature, engine.encoded_s) == (0.2, [4])


@pytest.mark.parametrize("word", [" No,", " Да,"])
@pytest.mark.parametrize("count", [5, 6])
def test_a_long_run_is_counted_by_its_sounds(word, count):
    five_times = joined(*[voice(0.4), pause(0.4)] * 5)
    assert texts(ScriptedEngine(language="en").transcribe(five_times, said(0, word * count, 4))) == [word * 5]


def test_words_that_run_together_are_counted_in_the_halves():
    sounds = joined(*[voice(0.4), pause(0.4)] * 4, voice(0.8), pause(0.4))
    results = [said(0, " No," * count, 2) for count in (6, 3, 3)]
    assert "".join(texts(ScriptedEngine(language="en").transcribe(sounds, *results))) == " No," * 6
