"""The checks on a transducer's words."""

import pytest

from stapes.pipeline.checks import Checks
from stapes.pipeline.transducer import decoder
from tests.support.scripted import joined, pause, texts, voice
from tests.support.scripted_transducer import ScriptedTransducer, emitted, recognizer

TWO_SOUNDS = joined(voice(2), pause(1), voice(2), pause(0.4))
FIRST = emitted(("Well", 0, 1.04), ("then.", 1.04, 2))
SECOND = emitted(("Good", 0.8, 1.6), ("night.", 1.6, 2.8))


@pytest.fixture
def odds(monkeypatch):
    """A function that sets what the voice network says of any sound. At first, it is a clear voice."""

    def set_odds(log_odds):
        monkeypatch.setattr(decoder, "voice_log_odds", lambda samples, enough: min(log_odds, enough))

    set_odds(10)
    return set_odds


def decode(samples, *answers, checks=None, **options):
    engine, own = ScriptedTransducer(*answers), recognizer(checks, **options).new_decoder()
    return engine.run(own, samples), engine.requested_s, own.unwritten


def test_a_sound_with_no_voice_is_not_encoded():
    assert decode(500 * pause(2))[:2] == ([], [])


def test_a_word_for_a_doubtful_sound_is_dropped_and_a_sentence_is_not(odds):
    odds(-3)
    word = emitted(("Oh", 0, 2), logprob=-0.6)
    assert decode(voice(2), word)[0] == []
    assert texts(decode(voice(2), word, no_speech_threshold=None)[0]) == [" Oh"]
    sentence = emitted(("The quick brown fox jumps over the lazy dog.", 0, 2))
    assert len(decode(voice(2), sentence)[0]) == 1
    odds(3)
    assert texts(decode(voice(2), word)[0]) == [" Oh"]


def test_a_sentence_that_was_passed_over_is_decoded_alone_and_put_in_its_place(odds):
    segments, requested_s, unwritten = decode(TWO_SOUNDS, FIRST, SECOND)
    assert (texts(segments), unwritten) == ([" Well then.", " Good night."], [])
    assert requested_s[1] < 3.5
    assert 102.5 <= segments[1].start < segments[1].end <= 105.4
    off = Checks(skipped_speech_recovery=False)
    assert texts(decode(TWO_SOUNDS, FIRST, checks=off)[0]) == [" Well then."]


def test_a_gap_with_no_voice_is_left_alone(odds):
    odds(0)
    assert texts(decode(TWO_SOUNDS, FIRST)[0]) == [" Well then."]


def test_a_guess_at_a_gap_is_not_written(odds):
    odds(3)
    samples = joined(voice(2), pause(1), voice(1))
    assert texts(decode(samples, FIRST, emitted(("Mm.", 0.4, 1.2)))[0]) == [" Well then."]


def test_a_window_with_no_text_is_decoded_in_halves(odds):
    segments, requested_s, _ = decode(TWO_SOUNDS, [], FIRST, SECOND)
    assert texts(segments) == [" Well then.", " Good night."]
    assert sum(requested_s[1:]) == pytest.approx(requested_s[0])


@pytest.mark.parametrize("seconds", [0.4, 2.5])
def test_clear_speech_that_never_gets_a_text_is_reported(odds, seconds):
    segments, requested_s, unwritten = decode(voice(seconds), [])
    assert (segments, requested_s) == ([], [seconds])
    assert unwritten == [pytest.approx((100, 100 + seconds), abs=0.1)]


@pytest.mark.parametrize(
    ("text", "logprob", "is_doubtful"),
    [("Yang sangha lan.", -0.6, True), ("Yang sangha lan.", -0.2, False), ("Time.", -0.6, False)],
)
def test_an_improbable_sentence_is_doubtful_and_gets_a_warning(odds, text, logprob, is_doubtful):
    segments = decode(voice(2), emitted((text, 0, 2), logprob=logprob))[0]
    assert [one.doubtful for one in segments] == [is_doubtful]
    warned = [*recognizer().warnings_about(segments)]
    assert ["none of its 25 languages, try turbo" in one for one in warned] == [True] * is_doubtful


def test_greek_gets_a_warning_of_its_missing_letter(odds):
    (warning,) = recognizer().warnings_about(decode(voice(2), emitted(("πω", 0, 2)))[0])
    assert "final sigma" in warning
