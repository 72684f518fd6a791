"""Aligning scripts with transcripts whose times are known."""

import random
import re
import tracemalloc
from pathlib import Path

import pytest

from stapes.pipeline.text_alignment import script_lines, time_script
from tests.support.timed_lines import transcript

pytestmark = pytest.mark.filterwarnings("ignore:.*lines were not heard")

WORDS = re.findall(r"\b[a-z]{2,}\b", (Path(__file__).parents[2] / "LICENSE").read_text())
REFRAIN = "and we all sing the same old song again"


def prose(count, seed):
    pick = random.Random(seed)
    return [" ".join(pick.choices(WORDS, k=pick.randint(6, 12))) for _ in range(count)]


def unclear(lines, share, seed):
    pick = random.Random(seed)
    return [
        " ".join(pick.choice(WORDS) if pick.random() < share else w for w in one.split()) for one in lines
    ]


def align(script, said):
    result = time_script(script_lines("\n".join(script)), transcript(said), "talk", lambda text: [])
    assert [segment.text.strip() for segment in result.segments] == script
    times = [time for one in result.segments for word in one.words for time in (word.start, word.end)]
    assert times == sorted(times)
    return result


def places(script, said):
    """The number of the spoken line at the middle of each written one; None if it was not heard."""
    segments = align(script, said).segments
    return [
        None if one.doubtful else round((one.words[len(one.words) // 2].start - 2.5) / 10) for one in segments
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_passage_that_comes_twice_is_timed_at_each_place(seed):
    passage = prose(12, seed)
    script = [*prose(1, 10), *passage, *prose(2, 11), *passage]
    said = [*script[:1], *unclear(passage[:6], 0.15, seed), *script[7:21], *unclear(passage[6:], 0.15, seed)]
    assert places(script, said) == [*range(len(script))]


def test_many_repeated_lines_keep_their_order():
    script = [REFRAIN] * 400
    assert places(script, prose(30, 0) + unclear(script, 0.1, 1)) == [*range(30, 430)]


def test_a_line_is_not_pieced_together_from_two_takes():
    line = "the quick brown fox jumps over the lazy dog by the river bank"
    takes = [line.replace("river", "rival"), *prose(1, 0), line.replace("quick", "thick")]
    timed = align([*prose(1, 1), line, *prose(1, 2)], [*prose(1, 1), *takes, *prose(1, 2)]).segments[1]
    assert timed.end - timed.start == pytest.approx(5)


def test_long_text_that_nobody_says_and_long_speech_that_nobody_wrote():
    script, unsaid = prose(30, 0), ["Zwölf Boxkämpfer jagen Viktor quer über den Deich"] * 200
    said = unclear([*script[:10], *prose(200, 1), *script[10:]], 0.05, 2)
    found = places([*unsaid, *script[:10], *unsaid, *script[10:20], *unsaid, *script[20:], *unsaid], said)
    assert [place for place in found if place is not None] == [*range(10), *range(210, 230)]


def test_words_that_nobody_says_do_not_stretch_a_line():
    said = ["the first thing is said", "and then we hear another"]
    script = [f"{said[0]} [door slams]", "(she sighs)", f"MRS GREGORY: {said[1]}"]
    first, _, second = (result := align(script, said)).segments
    assert (first.start, first.end, second.start, second.end) == pytest.approx((0, 5, 10, 15))
    assert not result.warnings


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("Добро јутро свима|Данас говоримо о времену", "Dobro jutro svima|Danas govorimo o vremenu"),
        ("這個問題很難|我們學習漢語", "这个 问题 很难|我们 学习 汉语"),
        (
            "हम पाकिस्तान की बात करते हैं|मेरी किताब मेज़ पर रखी है",
            "ہم پاکستان کی بات کرتے ہیں|میری کتاب میز پر رکھی ہے",
        ),
        ("kore wa watashi no desu|arigatou gozaimasu", "これは わたしの です|ありがとう ございます"),
    ],
)
def test_a_script_in_letters_that_the_model_does_not_write(script, said):
    assert places(script.split("|"), said.split("|")) == [0, 1]


def test_memory_grows_no_faster_than_the_script():
    def peak(count):
        tracemalloc.start()
        align([REFRAIN] * count, [REFRAIN] * count)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(180) < 3 * peak(60)
