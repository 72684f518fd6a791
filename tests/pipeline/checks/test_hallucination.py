"""The hallucination filter, mostly on a scripted engine."""

import pytest

import stapes
from stapes.pipeline.checks import Checks
from tests.support.scripted import TOKENIZER, ScriptedEngine, joined, pause, said, texts, tone, voice

THANKS = said(0, " Thank you.", 2, logprob=-0.6, no_speech=0.5)
OFF = [{"checks": Checks(hallucination_filter=False)}, {"vad": "off"}]
GUIDES = [{"prompt": "The helper is called Marisol."}, {"glossary": ["Marisol"]}]


@pytest.fixture(scope="module")
def base():
    return stapes.load("base")


def is_guided(request):
    return TOKENIZER.sot_prev in request.prompt or request.glossary is not None


def transcribe(samples, *results, **settings):
    return texts(ScriptedEngine(language="en", **settings).transcribe(samples, *results))


def test_a_sign_off_for_a_beep_is_dropped():
    assert transcribe(tone(2), THANKS) == []


def test_the_same_scores_on_a_voice_are_believed():
    assert transcribe(voice(1), said(0, " Good day.", 1, logprob=-0.6, no_speech=0.5)) == [" Good day."]


def test_a_whole_confident_sentence_is_kept_whatever_the_sound():
    sentence = " The quick brown fox jumps over a dog."
    assert transcribe(tone(2), said(0, sentence, 2, logprob=-0.6, no_speech=0.5)) == [sentence]


def test_one_word_many_times_is_no_sentence():
    barks = said(0, " Oh! Yes! Quick! No! No! No! No! No!", 2, logprob=-0.4, no_speech=0.5)
    assert transcribe(tone(2), barks) == []
    assert transcribe(voice(2), barks) == [" Oh! Yes! Quick! No! No! No! No! No!"]


def test_text_with_no_word_in_it_is_dropped():
    assert transcribe(tone(1), said(0, " ♪♪ ...", 1)) == []


def test_the_silent_rest_of_a_window_is_not_decoded():
    samples, cut_short = joined(voice(1), pause(1)), said(0, " One, two.", 1, 1)
    assert transcribe(samples, cut_short) == [" One, two."]
    assert transcribe(samples, cut_short, said(0, " You", 1), **OFF[0]) == [" One, two.", " You"]


@pytest.mark.parametrize("variant", ["tiny", "turbo"])
def test_a_low_no_speech_probability_does_not_save_a_sign_off(variant):
    thanks = said(0, " Thank you.", 1, logprob=-0.3, no_speech=0.0)
    assert transcribe(tone(1), thanks, variant=variant) == []
    assert transcribe(voice(1), thanks, variant=variant) == [" Thank you."]


@pytest.mark.parametrize("guide", GUIDES, ids=["prompt", "glossary"])
@pytest.mark.parametrize("plain", [THANKS, said(0, " ...", 1), said()], ids=["sign-off", "dots", "nothing"])
def test_a_sound_is_judged_without_the_prompt_or_glossary(guide, plain):
    engine = ScriptedEngine(language="en", **guide)
    assert engine.transcribe(tone(2), plain) == []
    assert [is_guided(request) for request in engine.decodes] == [False]


def test_a_sound_is_judged_without_the_previous_text():
    engine = ScriptedEngine(language="en", condition_on_previous_text=True)
    assert texts(engine.transcribe(voice(1), said(0, " Good day.", 1))) == [" Good day."]
    assert engine.transcribe(tone(2), THANKS) == []
    assert not is_guided(engine.decodes[-1])


@pytest.mark.parametrize("guide", GUIDES, ids=["prompt", "glossary"])
def test_speech_in_an_odd_voice_still_gets_the_prompt_or_glossary(guide):
    engine = ScriptedEngine(language="en", **guide)
    plain, guided = (said(0, f" Please ask {name} for the key.", 2) for name in ("Mary Soul", "Marisol"))
    assert texts(engine.transcribe(tone(2), plain, guided)) == [" Please ask Marisol for the key."]
    assert ([is_guided(request) for request in engine.decodes], len(engine.encodes)) == ([False, True], 1)


@pytest.mark.parametrize("guide", GUIDES, ids=["prompt", "glossary"])
def test_a_clear_voice_is_decoded_only_once(guide):
    assert transcribe(voice(1), said(0, " Marisol.", 1), **guide) == [" Marisol."]


@pytest.mark.parametrize("clip", ["1-181071-A-40", "2-132157-A-11"])
def test_a_prompt_does_not_come_back_as_the_text_of_a_real_sound(speech, base, clip):
    (path,) = (row["audio"] for row in speech("nonspeech") if row["audio"].stem == clip)
    assert base.transcribe(path, prompt="The helper is called Marisol.").text == ""


def test_sampled_text_is_not_filtered():
    assert transcribe(tone(1), THANKS, temperature=0.2) == [" Thank you."]


def test_the_threshold_is_the_variants(monkeypatch):
    borderline = said(0, " No.", 1, logprob=-0.01, no_speech=0.45)
    low_hum = tone(1, 150)
    assert transcribe(low_hum, borderline) == []
    assert transcribe(low_hum, borderline, variant="medium") == [" No."]
    monkeypatch.setenv("STAPES_VARIANTS", '{"medium": {"hallucination_threshold": 0}}')
    assert transcribe(low_hum, borderline, variant="medium") == []


@pytest.mark.parametrize("off", [*OFF, {"no_speech_threshold": None}], ids=["switch", "vad", "threshold"])
def test_it_can_be_switched_off(off):
    assert transcribe(tone(1), THANKS, **off) == [" Thank you."]


@pytest.mark.parametrize("off", OFF, ids=["switch", "vad"])
def test_whispers_own_rule_for_silence_holds_without_it(off):
    assert transcribe(tone(1), said(0, " Eh", 1, logprob=-1.5, no_speech=0.9), **off) == []
