"""The hallucination filter, mostly on a scripted engine."""

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.scheduler import Task
from stapes.pipeline.whisper.captions import caption_probability
from stapes.pipeline.whisper.encoder_state import EncoderState
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Piece, Window
from tests.support.scripted import RATE, TOKENIZER, ScriptedEngine, joined, pause, said, texts, tone, voice

THANKS = said(0, " Thank you.", 2, logprob=-0.6, no_speech=0.5)
OFF = [{"checks": Checks(hallucination_filter=False)}, {"vad": "off"}]
GUIDES = [{"prompt": "The helper is called Marisol."}, {"glossary": ["Marisol"]}]
CAPTIONS_OF_SOUNDS = {"tiny": 0.2, "medium": 0.2, "turbo": 0.05, "large-v3": 0.05, "distil-large-v3": 0.0}
"""Low probabilities for each size to give a caption for a sound."""
HISS = 0.1 * np.random.default_rng(0).standard_normal(5 * RATE, dtype=np.float32)
BEEPS = joined(*[tone(0.3), pause(0.2)] * 4)
"""Not speech, but too like music to be kept from the model."""


@pytest.fixture(scope="module")
def base():
    return stapes.load("base")


def is_guided(request):
    return TOKENIZER.sot_prev in request.prompt or request.glossary is not None


def transcribe(samples, *results, caption=0.3, **settings):
    return texts(ScriptedEngine(language="en", caption=caption, **settings).transcribe(samples, *results))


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


@pytest.mark.parametrize(("variant", "caption"), CAPTIONS_OF_SOUNDS.items())
@pytest.mark.parametrize("text", [" Thank you.", " Продолжение следует...", " Untertitelung des ZDF, 2020"])
def test_a_sign_off_is_dropped_however_sure_the_model_is(variant, caption, text):
    sure = said(0, text, 2, logprob=-0.15, no_speech=0.0)
    assert transcribe(BEEPS, sure, variant=variant, caption=caption) == []
    assert transcribe(voice(2), sure, variant=variant, caption=caption) == [text]


def test_a_long_sentence_about_subtitles_is_no_sign_off():
    text = " Die Untertitel zu diesem Film wurden erst viele Jahre nach seiner Premiere geschrieben."
    assert transcribe(BEEPS, said(0, text, 2)) == [text]


def test_a_word_in_an_odd_voice_is_kept_unless_the_model_would_rather_describe_the_sound():
    word = said(0, " Stop.", 2, logprob=-0.7)
    assert transcribe(BEEPS, word, caption=0.015) == [" Stop."]
    assert transcribe(BEEPS, word, caption=0.5) == []


@pytest.mark.parametrize(
    ("sound", "text"), [(voice(2), " Yeah."), (BEEPS, " Please hold the line.")], ids=["voice", "text"]
)
def test_a_clear_voice_or_a_believable_text_costs_no_more_requests(sound, text):
    engine = ScriptedEngine(language="en", caption=1.0)
    assert texts(engine.transcribe(sound, said(0, text, 2))) == [text]
    assert not engine.asked_for_caption


@pytest.mark.parametrize("variant", ["small", "medium", "turbo"])
@pytest.mark.parametrize("sound", [HISS, tone(3, 150)], ids=["hiss", "hum"])
def test_a_sound_without_a_voice_is_not_encoded(variant, sound):
    engine = ScriptedEngine(variant=variant)
    assert (engine.transcribe(sound), engine.encodes) == ([], [])


def test_one_word_amid_a_long_noise_is_encoded():
    sound = joined(HISS, HISS, HISS[:RATE] + voice(1), HISS)
    engine = ScriptedEngine(language="en", variant="turbo", caption=0.0)
    engine.transcribe(sound, said())
    assert engine.encoded_s[0] == 16


@pytest.mark.parametrize("guide", GUIDES, ids=["prompt", "glossary"])
@pytest.mark.parametrize("plain", [THANKS, said(0, " ...", 1), said()], ids=["sign-off", "dots", "nothing"])
def test_a_sound_is_judged_without_the_prompt_or_glossary(guide, plain):
    engine = ScriptedEngine(language="en", caption=0.3, **guide)
    assert engine.transcribe(tone(2), plain) == []
    assert [is_guided(request) for request in engine.decodes] == [False]


def test_a_sound_is_judged_without_the_previous_text():
    engine = ScriptedEngine(language="en", caption=0.3, condition_on_previous_text=True)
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


def test_a_real_model_would_describe_a_bark_and_not_a_sentence(speech, base, samples):
    bark = next(row["audio"] for row in speech("nonspeech") if row["category"] == "dog")
    setup = WhisperSetup.of(base.spec, Options(), Checks())

    class Asker:
        sequential, options = False, setup.options

        def decode(self, window):
            yield from EncoderState(setup).encode(window)
            return (yield from caption_probability(setup, window))

    windows = [Window(sound, (Piece(0, 0),)) for sound in (read_audio(bark), samples)]
    for_bark, for_speech = base.run_tasks(Task(Asker(), window) for window in windows)
    assert for_bark > 0.2 > 0.05 > for_speech


def test_sampled_text_is_not_filtered():
    assert transcribe(tone(1), THANKS, temperature=0.2) == [" Thank you."]


def test_a_model_that_was_tuned_to_write_no_captions_is_still_filtered():
    word = said(0, " Stop.", 2, logprob=-0.7)
    assert transcribe(BEEPS, word, caption=0.0) == []
    assert transcribe(voice(2), word, caption=0.0) == [" Stop."]


@pytest.mark.parametrize("off", [*OFF, {"no_speech_threshold": None}], ids=["switch", "vad", "threshold"])
@pytest.mark.parametrize("variant", ["tiny", "turbo"])
def test_it_can_be_switched_off(off, variant):
    assert transcribe(HISS[:RATE], THANKS, variant=variant, **off) == [" Thank you."]


@pytest.mark.parametrize("off", OFF, ids=["switch", "vad"])
def test_whispers_own_rule_for_silence_holds_without_it(off):
    assert transcribe(tone(1), said(0, " Eh", 1, logprob=-1.5, no_speech=0.9), **off) == []


@pytest.mark.parametrize(
    ("gain", "logprob", "is_kept"), [(0.02, -0.9, False), (0.02, -0.6, True), (1, -0.9, True)]
)
def test_a_faint_sound_that_may_be_a_voice_needs_a_probable_text(monkeypatch, gain, logprob, is_kept):
    monkeypatch.setattr("stapes.pipeline.whisper.fallback.voice_log_odds", lambda *_: 3.0)
    guess = said(0, " That's your first step.", 1, logprob=logprob, no_speech=0.4)
    assert bool(transcribe(gain * voice(1), guess, caption=0.05)) == is_kept
