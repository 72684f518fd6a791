"""The times of an edited text."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from stapes.writers.word_times import divided_like, retimed
from tests.writers.test_subtitles import CHINESE, ENGLISH, THAI, cues, spoken


def timed(old, new):
    return [(word.word, word.start, word.end) for word in retimed(spoken(old, word_s=1).words, new)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" Call Shivon now.", " Call Siobhán now!", [(" Call", 0, 1), (" Siobhán", 1, 2), (" now!", 2, 3)]),
        (" Run cube control now", " Run kubectl now", [(" Run", 0, 1), (" kubectl", 1, 3), (" now", 3, 4)]),
        (" I wanna go", " I aaa bbb go", [(" I", 0, 1), (" aaa", 1, 1.5), (" bbb", 1.5, 2), (" go", 2, 3)]),
        (" So um yes", " So yes", [(" So", 0, 1), (" yes", 2, 3)]),
        (" a b", " x a y b z", [(" x", 0, 0), (" a", 0, 1), (" y", 1, 1), (" b", 1, 2), (" z", 2, 2)]),
        (" Oui non", " Oui ! non", [(" Oui !", 0, 1), (" non", 1, 2)]),
        ("今天天气很好", "今天天汽很好。", [("今天", 0, 1), ("天汽", 1, 2), ("很好。", 2, 3)]),
    ],
)
def test_words_that_stay_keep_their_times(old, new, expected):
    assert timed(old, new) == expected


@pytest.mark.parametrize("text", [ENGLISH, CHINESE, THAI], ids=["en", "zh", "th"])
def test_any_edit_gives_words_in_order_that_join_into_the_text(text):
    chance, words = random.Random(0), spoken(text).words
    for _ in range(150):
        edited = text
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(edited) + 1)
            edited = (
                edited[:at]
                + chance.choice(["", " new", ",", " - ", "字"])
                + edited[at + chance.randrange(9) :]
            )
        found = retimed(words, edited)
        assert "".join(word.word for word in found) == edited.rstrip()
        times = [0, *(time for word in found for time in (word.start, word.end)), words[-1].end]
        assert all(one <= other + 0.001 for one, other in pairwise(times)), edited
        assert "".join(divided_like([word.word for word in words], edited)) == edited
    assert retimed(words, text) == words


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" One too. Three for.", [" One too.", " Three for."]),
        (" One two. Yes. Well, three four.", [" One two. Yes.", " Well, three four."]),
        (" One two and more. Three four.", [" One two and more.", " Three four."]),
        (" Three four.", ["", " Three four."]),
        (" One two.", [" One two.", ""]),
        (" One a b c d four.", [" One a b", " c d four."]),
    ],
)
def test_an_edited_text_is_divided_where_it_was(text, parts):
    assert divided_like([" One two.", " Three four."], text) == parts


def test_cues_keep_the_silence_in_a_segment_whose_text_a_program_changed():
    edited = replace(spoken(" Call Shivon now", word_s=1, pauses={2: 9}), text=" Call Siobhán now")
    assert cues(edited) == [(0, 2000, ["Call Siobhán"]), (11_000, 12_000, ["now"])]
