"""Which live pass comes next, and how its words are timed. No model is needed."""

from dataclasses import replace

import numpy as np
import pytest

from stapes.live.endpointer import Utterance
from stapes.live.local_agreement import LocalAgreement
from stapes.options import Options
from stapes.pipeline.checks import NO_CHECKS, Checks
from stapes.pipeline.recognizer import CommittedContext
from stapes.pipeline.whisper.incremental_decoder import IncrementalDecoder
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.setup import WhisperSetup
from tests.live.test_stream import hypothesis
from tests.support.scripted import RATE, START_S, ScriptedEngine, joined, pause, said, spec_of, texts, voice


def first_final_pass_s(words_at):
    """Return the length of an utterance when it is first decoded as a file, given each pass's words."""
    utterance = Utterance(0, 0)
    agreement = LocalAgreement(utterance, 30 * RATE, translating=False)
    for seconds in range(1, 31):
        utterance.add(np.zeros(RATE, np.float32))
        if (decode_pass := agreement.next_pass(())).is_final:
            return seconds
        assert not agreement.update(decode_pass, words_at(seconds))
    return None


def test_a_number_that_still_grows_is_not_cut_until_it_is_very_long():
    assert first_final_pass_s(lambda seconds: hypothesis((" " + "7" * seconds, seconds))) == 16


@pytest.mark.parametrize("doubtful", [False, True], ids=["no words", "doubtful words"])
def test_a_model_that_is_stuck_is_not_waited_for(doubtful):
    def words_at(seconds):
        (word,) = hypothesis((" so", seconds))
        return [word._replace(source=replace(word.source, doubtful=True))] if doubtful else []

    assert first_final_pass_s(words_at) == 7


@pytest.mark.parametrize("is_on", [True, False])
@pytest.mark.parametrize(
    ("switch", "text"), [("hallucination_filter", " ..."), ("loop_recovery", " No, no, no, no, no, no, no.")]
)
def test_a_pass_drops_text_only_while_that_check_is_on(switch, text, is_on):
    setup = WhisperSetup.of(spec_of(), Options(language="en"), replace(NO_CHECKS, **{switch: is_on}))
    engine = ScriptedEngine()
    engine.decoder = IncrementalDecoder(
        setup, LanguageTracker(setup), CommittedContext(), ends_in_pause=False
    )
    assert texts(engine.transcribe(voice(3), said(text))) == ([] if is_on else [text])


@pytest.mark.parametrize("is_on", [True, False])
def test_a_last_pass_recovers_skipped_speech_only_while_that_check_is_on(is_on):
    checks = replace(NO_CHECKS, skipped_speech_recovery=is_on)
    setup, engine = WhisperSetup.of(spec_of(), Options(language="en"), checks), ScriptedEngine()
    engine.decoder = IncrementalDecoder(
        setup, LanguageTracker(setup), CommittedContext(" Go", 25, "en"), True
    )
    answers = [said(" on."), *[said(0, " And here is the rest of what was said.", 2)] * is_on]
    segments = engine.transcribe(joined(voice(1), pause(1), voice(2)), *answers, spoken_s=(0, 1))
    assert texts(segments) == [" on.", *[" And here is the rest of what was said."] * is_on]


def test_a_pass_over_plain_noise_encodes_nothing():
    setup, engine = WhisperSetup.of(spec_of("turbo"), Options(), Checks()), ScriptedEngine()
    engine.decoder = IncrementalDecoder(setup, LanguageTracker(setup), CommittedContext(), False)
    assert (engine.transcribe(1000 * pause(2)), engine.encodes) == ([], [])


def test_a_late_full_stop_does_not_move_the_start_of_the_next_word():
    setup = WhisperSetup.of(spec_of(), Options(language="en"), Checks())
    engine, context = ScriptedEngine(), CommittedContext(" Go", 75, "en")
    engine.decoder = IncrementalDecoder(setup, LanguageTracker(setup), context, ends_in_pause=False)
    # Each of the seven tokens is aligned to half a second, and so the full stop to 1.5 to 2 s.
    (segment,) = engine.transcribe(voice(3.5), said(". No"))
    assert [(word.word, word.start - START_S) for word in segment.words] == [(". No", pytest.approx(2.0))]
