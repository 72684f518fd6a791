"""Which live pass comes next, and how its words are timed. No model is needed."""

from dataclasses import replace

import numpy as np
import pytest

from stapes.live.endpointer import Utterance
from stapes.live.incremental_decoder import CommittedContext, IncrementalDecoder
from stapes.live.local_agreement import LocalAgreement
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.whisper.language_id import LanguageTracker
from stapes.pipeline.whisper.setup import WhisperSetup
from tests.live.test_stream import hypothesis
from tests.support.scripted import RATE, START_S, ScriptedEngine, said, spec_of, voice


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


def test_a_late_full_stop_does_not_move_the_start_of_the_next_word():
    setup = WhisperSetup.of(spec_of(), Options(language="en"), Checks())
    engine, context = ScriptedEngine(), CommittedContext(" Go", 75, "en")
    engine.decoder = IncrementalDecoder(setup, LanguageTracker(setup), context, ends_in_pause=False)
    # Each of the seven tokens is aligned to half a second, and so the full stop to 1.5 to 2 s.
    (segment,) = engine.transcribe(voice(3.5), said(". No"))
    assert [(word.word, word.start - START_S) for word in segment.words] == [(". No", pytest.approx(2.0))]
