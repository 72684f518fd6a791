"""Phrases, temperature fallback and the choice of a language, on a scripted engine with no checks."""

import pytest

from stapes.engines import DecodeResult
from stapes.pipeline.whisper.phrases import split_phrases
from tests.support.scripted import TOKENIZER, ScriptedEngine, said, voice

TEN_S = voice(10)


def test_phrases_and_where_to_seek():
    def split(*parts, **how):
        phrases, rest = split_phrases(said(*parts, **how), TOKENIZER, 20)
        return [phrase[:3] for phrase in phrases], rest

    assert split(0, " One.", 2, 3, " Two.", 5) == ([(0, 2, " One."), (3, 5, " Two.")], None)
    assert split(" No times") == ([(0, 20, " No times")], None)
    assert split(0, " One.", 2, 3, " Open") == ([(0, 2, " One."), (3, 20, " Open")], None)
    assert split(0, " One.", 2, 3) == ([(0, 2, " One.")], 2)
    assert split(0, " One.", 2, 3, " Out of", ended=False) == ([(0, 2, " One.")], 2)
    assert split(0, " Out of", ended=False) == ([(0, 20, " Out of")], None)
    assert split(0, " One.", 20, 20) == ([(0, 20, " One.")], None)


def test_a_character_split_between_phrases_stays_whole():
    (first, *rest), time = "鼹".encode(), TOKENIZER.timestamp_begin
    result = DecodeResult((time, first, time + 1, time + 1, *rest, time + 2), 0, 0, True)
    assert "".join(phrase.text for phrase in split_phrases(result, TOKENIZER, 9)[0]) == "鼹"


def test_a_doubtful_text_gets_the_whole_padding_and_then_a_higher_temperature():
    engine = ScriptedEngine(vad="off", language="en")
    results = said(0, " Eh", 1, logprob=-2), said(0, " la" * 50, 1), said(0, " Good.", 12)
    (segment,) = engine.transcribe(TEN_S, *results)
    assert (engine.encoded_s, [request.thin for request in engine.encodes]) == ([10, 10], [True, False])
    assert [request.temperature for request in engine.decodes] == [0, 0, 0.2]
    assert (segment.start, segment.end, segment.text, segment.temperature) == (100, 110, " Good.", 0.2)


@pytest.mark.parametrize(
    ("whole", "expected"),
    [
        (said(0, " Venice.", 2, logprob=-0.6), " Venice."),
        (said(0, " Eh", 2, logprob=-2), " Venom."),
        (said(0, " la" * 50, 2), " Venom."),
        (said(0, " Eh", 2, logprob=-2, no_speech=0.9), " Venom."),
    ],
)
def test_a_large_models_unsure_text_gives_way_to_a_good_one_from_the_whole_padding(whole, expected):
    engine = ScriptedEngine(variant="turbo", probability=0.5, vad="off", language="en")
    (segment,) = engine.transcribe(TEN_S, said(0, " Venom.", 2, logprob=-0.5), whole)
    assert (segment.text, segment.doubtful) == (expected, False)
    assert [request.thin for request in engine.encodes] == [True, False]


@pytest.mark.parametrize(
    ("seconds", "logprob", "changes"),
    [
        (10, -0.1, {}),
        (10, -0.5, {"probability": 0.9}),
        (20, -0.5, {}),
        (10, -0.5, {"variant": "medium"}),
        (10, -0.5, {"task": "translate"}),
        (10, -0.5, {"exact": True}),
    ],
    ids=["sure", "unsure only of its times", "little padding", "a smaller model", "translation", "exact"],
)
def test_other_accepted_texts_cost_one_encoding(seconds, logprob, changes):
    engine = ScriptedEngine(**{"variant": "large-v3", "probability": 0.5} | changes, vad="off", language="en")
    engine.transcribe(voice(seconds), said(0, " Venom.", 2, logprob=logprob))
    assert len(engine.encodes) == 1


def test_if_all_are_doubtful_the_likeliest_without_a_loop_wins():
    engine = ScriptedEngine(vad="off", language="en", exact=True, temperature=[0, 0.5, 1])
    results = said(" la" * 50), said(" Fair", logprob=-1.1), said(" Wild", logprob=-3)
    (segment,) = engine.transcribe(TEN_S, *results)
    assert (segment.text, segment.doubtful) == (" Fair", True)
    assert [request.thin for request in engine.encodes] == [False]
    assert not any(request.should_stop for request in engine.decodes)


def test_silence_gives_no_text_and_does_not_set_the_language():
    engine, english, french = ScriptedEngine(vad="off"), {"en": 0.7, "fr": 0.3}, {"en": 0.2, "fr": 0.8}
    silence = said(0, " Thanks", 2, logprob=-1.5, no_speech=0.9)
    assert engine.transcribe(TEN_S, silence, languages=[english]) == []
    assert engine.decoder.language is None
    assert engine.transcribe(TEN_S, said(0, " Oui.", 2, no_speech=0.9), languages=[french])[0].text == " Oui."
    assert (engine.decoder.language, engine.decoder.language_probability) == ("fr", 0.8)


@pytest.mark.parametrize(("french", "language"), [(0.6, "en"), (0.9, "fr")])
def test_a_language_beside_auto_is_taken_only_where_detection_is_unsure(french, language):
    engine, probs = ScriptedEngine(vad="off", language="auto,en"), {"fr": french, "en": 1 - french}
    (segment,) = engine.transcribe(TEN_S, said(0, " Oui.", 2), languages=[probs])
    assert (segment.language, engine.decoder.language) == (language, language)


def test_an_unsure_language_is_asked_for_again():
    engine, answers = ScriptedEngine(vad="off"), ([{"en": 0.5, "nl": 0.45}], [{"en": 0.02, "nl": 0.98}], [])
    found = [engine.transcribe(TEN_S, said(0, " Ja.", 2), languages=one)[0].language for one in answers]
    assert (found, engine.decoder.language) == (["en", "nl", "nl"], "nl")


def test_a_cut_phrase_is_decoded_again_with_the_text_before_it():
    engine = ScriptedEngine(vad="off", language="en", condition_on_previous_text=True)
    segments = engine.transcribe(TEN_S, said(0, " One.", 4, 4), said(1, " Two.", 3))
    assert [(segment.start, segment.end) for segment in segments] == [(100, 104), (105, 107)]
    assert (engine.encoded_s, [request.thin for request in engine.encodes]) == ([10, 6], [True, True])
    assert [TOKENIZER.decode(request.prompt) for request in engine.decodes] == ["", " One."]
