"""Words that the model adds after the last sound, on a scripted engine."""

from itertools import pairwise

import pytest

from stapes.pipeline.checks import Checks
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


def test_words_that_the_model_only_timed_late_stay():
    aligned = spans(REAL, 0, 80) + spans(INVENTED, 80, 150)
    assert transcribed(said(0, REAL, 3, 3, INVENTED, 5), aligned) == [REAL, INVENTED]


def test_a_last_word_that_the_alignment_squeezed_stays():
    aligned = spans(REAL[:-6], 0, 150) + spans(REAL[-6:], 160, 165)
    assert transcribed(said(0, REAL, 5), aligned) == [REAL]


def test_it_goes_off_with_the_hallucination_filter():
    result, off = said(0, REAL, 3, 3, INVENTED, 5), Checks(hallucination_filter=False)
    assert transcribed(result, spans(REAL, 0, 150) + spans(INVENTED, 150, 165), off) == [REAL, INVENTED]
