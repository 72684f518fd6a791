"""Language re-detection, on a scripted engine."""

from dataclasses import replace

import pytest

from stapes.pipeline.checks import Checks
from tests.conftest import SPEECH
from tests.support.scripted import ScriptedEngine, joined, pause, said, tone, voice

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


@pytest.mark.parametrize(
    ("probs", "options", "language"),
    [
        ({"en": 0.5, "nl": 0.45, "de": 0.05}, {}, "de"),
        ({"en": 0.99, "de": 0.01}, {}, "en"),
        (UNSURE, {"language": "auto,en"}, "en"),
    ],
    ids=["unsure", "sure", "another is expected"],
)
def test_a_tuned_model_prefers_its_language_where_it_is_unsure(probs, options, language):
    (segment,) = ScriptedEngine(ALONE, tuned_on="de", **options).transcribe(
        voice(7), HALLO, languages=[probs]
    )
    assert segment.language == language


ENGLISH, MIXED = {"en": 0.99, "de": 0.01}, {"en": 0.7, "de": 0.3}
TALK, TWO_UTTERANCES = voice(5), joined(voice(5), pause(1), voice(5))


def languages_of(engine, *windows):
    """Decode each (samples, probabilities) in turn."""
    return [
        engine.transcribe(samples, said(0, " Here are some words.", 2), languages=[probs])[0].language
        for samples, probs in windows
    ]


def test_a_lasting_change_is_followed_there_and_back():
    engine, leaning = ScriptedEngine(ALONE), {"en": 0.6, "de": 0.4}
    windows = (TALK, ENGLISH), (TALK, GERMAN), (voice(1), leaning), (TALK, GERMAN), (voice(1), ENGLISH)
    assert languages_of(engine, *windows) == ["en", "de", "de", "de", "en"]
    assert engine.decoder.language == "de"
    assert engine.encoded_s == [5, 5, 1, 5, 1]


@pytest.mark.parametrize(
    ("first", "samples", "probs"),
    [
        (ENGLISH, voice(2), GERMAN),
        (ENGLISH, joined(tone(6), voice(1)), GERMAN),
        (ENGLISH, TALK, {"en": 0.1, "de": 0.9}),
        ({"hi": 0.99, "ur": 0.01}, TALK, {"hi": 0.01, "ur": 0.99}),
    ],
    ids=["short", "a tone", "unsure", "akin"],
)
def test_less_than_that_changes_nothing(first, samples, probs):
    one, other = languages_of(ScriptedEngine(ALONE), (TALK, first), (samples, probs))
    assert one == other


def test_a_language_that_was_given_is_never_asked_for():
    engine = ScriptedEngine(ALONE, language="en")
    assert engine.transcribe(TWO_UTTERANCES, said(0, " Here are some words.", 11))[0].language == "en"


def test_a_window_is_divided_where_its_language_changes():
    engine = ScriptedEngine(ALONE)
    decodings = said(0, " Good day. Good day.", 11), said(0, " Good day.", 5), said(0.5, " Guten Tag.", 5.5)
    segments = engine.transcribe(TWO_UTTERANCES, *decodings, languages=[MIXED, GERMAN, ENGLISH, GERMAN])
    assert [(one.text, one.language) for one in segments] == [(" Good day.", "en"), (" Guten Tag.", "de")]
    assert segments[1].start == pytest.approx(106, abs=0.3)


def test_a_model_that_is_always_unsure_is_not_asked_about_the_ends_of_every_window():
    engine, text, unsure = ScriptedEngine(ALONE), said(0, " Here are some words.", 11), {"en": 0.8, "de": 0.2}
    engine.transcribe(TWO_UTTERANCES, text, languages=[unsure] * 3)
    engine.transcribe(TWO_UTTERANCES, text, languages=[unsure])
    assert engine.encoded_s == [11, 5.5, 5.5, 11]


def test_german_after_english_stays_german(model, speech):
    result = model.transcribe(SPEECH / "reports" / "english-then-german.flac", beam_size=1)
    assert {(one.start > 20, one.language) for one in result.segments} == {(False, "en"), (True, "de")}
    assert result.language == "de"
    assert "communication" in result.text
    assert "Männer und Frauen" in result.text
