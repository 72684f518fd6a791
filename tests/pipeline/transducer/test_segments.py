"""From a transducer's tokens to timed words and segments."""

import math

import pytest

from stapes.engines.transducer import Emission
from stapes.pipeline.checks import NO_CHECKS
from stapes.pipeline.excerpts import excerpt
from stapes.pipeline.windows import Piece
from tests.support.scripted import RATE, texts, voice
from tests.support.scripted_transducer import TOKENIZER, ScriptedTransducer, emitted, recognizer


def decode(emissions, seconds=8, pieces=None, **options):
    decoder = recognizer(NO_CHECKS, **options).new_decoder()
    return ScriptedTransducer(emissions).run(decoder, voice(seconds), pieces)


def evenly(text, each_s=0.4):
    return emitted(*((word, at * each_s, (at + 1) * each_s) for at, word in enumerate(text.split())))


def test_words_have_their_tokens_times_and_probabilities():
    (segment,) = decode(emitted(("Hello,", 0.4, 0.8), ("world.", 1.2, 2.0), logprob=math.log(0.8)))
    assert [(one.word, one.start, one.end) for one in segment.words] == [
        (" Hello,", 100.4, 100.8),
        (" world.", 101.2, 102.0),
    ]
    assert [one.probability for one in segment.words] == pytest.approx([0.8, 0.8])
    assert (segment.start, segment.end, segment.language) == (100.4, 102.0, None)
    assert TOKENIZER.decode(segment.tokens) == segment.text == " Hello, world."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It is 25 %.", [" It", " is", " 25 %."]),
        ("Oui ? Non.", [" Oui ?", " Non."]),
        ("Bien. ¿ Y tu?", [" Bien.", " ¿ Y", " tu?"]),
        (". So", [" So"]),
        (". .", []),
    ],
)
def test_a_mark_is_never_a_word(text, words):
    assert [word.word for one in decode(evenly(text)) for word in one.words] == words


def test_a_token_with_no_text_leaves_no_trace():
    unknown, space = Emission(0, 5, 1, -1.0), Emission(TOKENIZER.pieces.index("▁"), 5, 0, -1.0)
    emissions = [unknown, *emitted(("So", 0.4, 0.8)), space, unknown, *emitted(("be", 1.2, 1.6)), space]
    assert texts(decode(emissions)) == [" So be"]


def test_times_stay_in_order_and_inside_the_window():
    (segment,) = decode(emitted(("a", 0.8, 0.8), ("b", 0.8, 0.88), ("c", 0.96, 1.28)), seconds=1)
    times = [time for word in segment.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[-1] == 101


def test_a_segment_ends_with_a_sentence_and_not_with_an_abbreviation():
    assert texts(decode(evenly("Ask Dr. Lee. Is it so? Yes"))) == [" Ask Dr. Lee.", " Is it so?", " Yes"]


def test_no_segment_or_word_runs_across_a_long_pause():
    pieces = (Piece(0, 0), Piece(RATE, 20 * RATE))
    segments = decode(emitted(("So", 0.4, 1.04), ("be", 1.2, 1.6), ("it", 3.2, 3.6)), pieces=pieces)
    assert [(one.start, one.end) for one in segments] == [(0.4, 1.0), (20.2, 20.6), (22.2, 22.6)]


def test_a_long_sentence_is_divided_at_a_comma():
    text = " ".join(["on"] * 12 + ["and,"] + ["on"] * 22)
    assert [len(one.words) for one in decode(evenly(text), seconds=14)] == [13, 22]


def test_without_timestamps_a_window_is_one_segment():
    assert texts(decode(evenly("Yes. No."), timestamps=False)) == [" Yes. No."]


@pytest.mark.parametrize(
    ("given", "label"), [("german", "de"), ("de,fr", None), ("auto,en", None), ("auto", None)]
)
def test_the_language_is_null_unless_one_was_given(given, label):
    assert [one.language for one in decode(evenly("Ja."), language=given)] == [label]


def test_an_excerpt_keeps_its_tokens_in_step():
    (segment,) = decode(evenly("So be it."))
    part = excerpt(segment, 3, 6, TOKENIZER, ",")
    assert TOKENIZER.decode(part.tokens) == part.text == " be,"
