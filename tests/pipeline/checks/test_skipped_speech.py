"""Skipped-speech recovery, on a scripted engine."""

import pytest

from stapes.pipeline.checks import Checks
from stapes.pipeline.windows import Piece
from tests.support.scripted import RATE, START_S, ScriptedEngine, joined, pause, said, texts, tone, voice

TWO_SENTENCES = joined(voice(2), pause(1), voice(2))
FIRST, SECOND = " This is the first sentence.", " And this is the second."
NO_SPEECH = said(0, " Eh", 1, logprob=-1.5, no_speech=0.9)
OFF = [{"checks": Checks(skipped_speech_recovery=False)}, {"vad": "off"}]


def test_a_last_sentence_that_got_no_text_is_decoded_by_itself():
    segments = ScriptedEngine(language="en").transcribe(
        TWO_SENTENCES, said(0, FIRST, 2), said(1, SECOND, 3), spoken_s=(0, 2)
    )
    assert texts(segments) == [FIRST, SECOND]
    assert segments[1].start == pytest.approx(START_S + 3, abs=0.3)


def test_a_first_sentence_takes_its_place_before_the_text():
    segments = ScriptedEngine(language="en").transcribe(
        TWO_SENTENCES, said(3, SECOND, 5), said(0, FIRST, 2), spoken_s=(3, 5)
    )
    assert texts(segments) == [FIRST, SECOND]


def test_recovered_text_that_the_model_is_unsure_of_is_left_out():
    segments = ScriptedEngine(language="en").transcribe(
        TWO_SENTENCES, said(0, FIRST, 2), said(0, SECOND, 2, logprob=-0.8), spoken_s=(0, 2)
    )
    assert texts(segments) == [FIRST]


@pytest.mark.parametrize(
    ("variant", "probability", "kept"),
    [("turbo", 0.5, []), ("turbo", 0.9, [SECOND]), ("small", 0.5, [SECOND])],
)
def test_a_large_model_must_be_surer_of_the_words_that_it_recovers(variant, probability, kept):
    engine = ScriptedEngine(variant=variant, probability=probability, language="en", no_speech_threshold=None)
    segments = engine.transcribe(
        TWO_SENTENCES, said(0, FIRST, 2), said(1, SECOND, 3, logprob=-0.5), spoken_s=(0, 2)
    )
    assert texts(segments) == [FIRST, *kept]


def test_a_sound_that_is_no_voice_is_not_decoded_again():
    engine = ScriptedEngine(language="en")
    segments = engine.transcribe(joined(voice(2), pause(1), tone(2)), said(0, FIRST, 2), spoken_s=(0, 2))
    assert (texts(segments), engine.encoded_s) == ([FIRST], [5])


def test_a_voice_after_music_is_tried_alone_when_the_window_gives_nothing():
    engine = ScriptedEngine(language="en")
    (segment,) = engine.transcribe(joined(tone(6), voice(2)), NO_SPEECH, said(0.7, FIRST, 2.7))
    assert segment.start == pytest.approx(START_S + 6, abs=0.3)
    assert engine.encoded_s[1] < 3


@pytest.mark.parametrize("off", OFF, ids=["switch", "vad"])
def test_it_can_be_switched_off(off):
    engine = ScriptedEngine(language="en", **off)
    assert texts(engine.transcribe(TWO_SENTENCES, said(0, FIRST, 2))) == [FIRST]
    assert engine.transcribe(joined(tone(6), voice(2)), NO_SPEECH) == []
    assert engine.encoded_s == [5, 8]


@pytest.mark.parametrize(("found", "kept"), [(" position.", []), (" Indeed.", [" Indeed."])])
def test_the_end_of_a_written_word_does_not_come_back(found, kept):
    text = " She had a kind disposition."
    segments = ScriptedEngine(language="en").transcribe(
        joined(voice(3.2), pause(0.3)), said(0, text, 2), said(0, found, 1), spoken_s=(0, 2)
    )
    assert texts(segments) == [text, *kept]


def test_a_translation_recovers_whole_utterances_only():
    engine = ScriptedEngine(language="de", task="translate")
    segments = engine.transcribe(TWO_SENTENCES, said(0, FIRST, 2), said(0, SECOND, 2), spoken_s=(0, 2))
    assert texts(segments) == [FIRST, SECOND]
    assert texts(engine.transcribe(voice(5), said(0, FIRST, 2), spoken_s=(0, 2))) == [FIRST]


def test_a_translated_phrase_across_a_long_silence_is_done_again_on_each_side():
    pieces = (Piece(0, 0), Piece(5 * RATE // 2, 20 * RATE))
    segments = ScriptedEngine(language="de", task="translate").transcribe(
        TWO_SENTENCES, said(0, FIRST, 5), said(0, FIRST, 2), said(0.5, SECOND, 2.5), pieces=pieces
    )
    assert [(one.text, one.start) for one in segments] == [(FIRST, 0), (SECOND, 20.5)]
