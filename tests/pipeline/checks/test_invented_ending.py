"""Words that the model adds after the last sound, on a scripted engine."""

from itertools import pairwise

import pytest

from stapes.pipeline.checks import Checks
from stapes.pipeline.checks.invented_ending import count_spoken
from stapes.pipeline.windows import Piece, Window
from tests.support.scripted import ScriptedEngine, joined, pause, said, texts, voice

SOUND = joined(voice(3), pause(0.3))
REAL, INVENTED = " This is my substitute for pistol and ball.", " We'll be back in a few days."


def spans(text, begin, end):
    edges = [begin + (end - begin) * at // len(text) for at in range(len(text) + 1)]
    return list(pairwise(edges))


def transcribed(result, aligned, checks=None):
    return texts(ScriptedEngine(checks, language="en").transcribe(SOUND, result, spans=aligned))


@pytest.mark.parametrize("parts", [(0, REAL, 3, 3, INVENTED, 5), (0, REAL + INVENTED, 5)])
def test_words_on_no_sound_are_dropped(parts):
    assert transcribed(said(*parts), spans(REAL, 0, 150) + spans(INVENTED, 150, 165)) == [REAL]


def test_a_click_after_the_speech_does_not_hide_them():
    sound = joined(voice(3), pause(0.6), voice(0.04), pause(0.4))
    aligned = spans(REAL, 0, 150) + spans(INVENTED, 200, 202)
    engine = ScriptedEngine(language="en")
    assert texts(engine.transcribe(sound, said(0, REAL, 3, 3, INVENTED, 4.5), spans=aligned)) == [REAL]


def test_words_that_the_model_only_timed_late_stay():
    aligned = spans(REAL, 0, 80) + spans(INVENTED, 80, 150)
    assert transcribed(said(0, REAL, 3, 3, INVENTED, 5), aligned) == [REAL, INVENTED]


def test_a_last_word_that_the_alignment_squeezed_stays():
    aligned = spans(REAL[:-6], 0, 150) + spans(REAL[-6:], 160, 165)
    assert transcribed(said(0, REAL, 5), aligned) == [REAL]


@pytest.mark.parametrize("softer_db", [28, 35, 40])
def test_a_last_speaker_who_is_far_softer_stays(softer_db):
    sound = joined(voice(3), pause(0.2), voice(1.5) * 10 ** (-softer_db / 20), pause(0.3))
    aligned = spans(REAL, 0, 150) + spans(INVENTED, 160, 235)
    engine = ScriptedEngine(Checks(level=False), language="en")
    assert texts(engine.transcribe(sound, said(0, REAL, 3, 3.2, INVENTED, 7), spans=aligned)) == [
        REAL,
        INVENTED,
    ]


def test_an_opening_mark_on_a_click_does_not_save_the_words_after_it():
    tokens = [b" el", b" jarabe", b"?", " ¿".encode(), "Qué".encode(), b" tos", b"?"]
    aligned = [(0, 60), (60, 150), (150, 155), (155, 174), (174, 174), (174, 175), (175, 175)]
    window = Window(joined(voice(3), pause(0.2), voice(0.1), pause(0.2)), (Piece(0, 0),))
    assert count_spoken(tokens, aligned, window) == 3


def test_it_goes_off_with_the_hallucination_filter():
    result, off = said(0, REAL, 3, 3, INVENTED, 5), Checks(hallucination_filter=False)
    assert transcribed(result, spans(REAL, 0, 150) + spans(INVENTED, 150, 165), off) == [REAL, INVENTED]
