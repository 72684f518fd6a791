"""Seam repair, on made-up segments."""

import random
import re

import pytest

from stapes.pipeline.checks.seams import Overlaps, SeamRepair
from stapes.results import Segment, Word
from tests.support.scripted import TOKENIZER

WORD_S = 0.4
CUT_S = 10.0


def segment(text, start=None, end=None, timed=True):
    """Make a segment whose words take the same time each."""
    spelled = re.findall(r" \S+|[^ ][，。]?", text)
    start = end - WORD_S * len(spelled) if start is None else start
    words = [
        Word(word=word, start=start + WORD_S * at, end=start + WORD_S * (at + 1), probability=1)
        for at, word in enumerate(spelled)
    ]
    return Segment(
        id=0,
        start=start,
        end=words[-1].end,
        text=text,
        tokens=tuple(text.encode()),
        avg_logprob=-0.1,
        no_speech_prob=0,
        compression_ratio=1,
        temperature=0,
        doubtful=False,
        language="en",
        words=tuple(words) if timed else None,
    )


def repaired(earlier, later, shared, keep_words=True):
    """Join two windows' texts, of which the later has `shared` words before the cut."""
    repair, start = SeamRepair(TOKENIZER, keep_words), CUT_S - WORD_S * shared
    segments = repair.add([segment(earlier, end=CUT_S, timed=keep_words)], Overlaps(next_start_s=start))
    segments += repair.add([segment(later, start)] if later else [], Overlaps(CUT_S, CUT_S))
    for one in segments:
        assert TOKENIZER.decode(one.tokens) == one.text
        assert "".join(word.word for word in one.words) == one.text if keep_words else one.words is None
    times = [time for one in segments for time in (one.start, one.end)]
    assert times == sorted(times)
    return "".join(one.text for one in segments)


@pytest.mark.parametrize("keep_words", [True, False])
@pytest.mark.parametrize(
    ("earlier", "later", "shared", "expected"),
    [
        (" We sat by the fire.", " by the fire and talked.", 3, " We sat by the fire and talked."),
        (" We sat by the fire,", " the fire. It was late.", 2, " We sat by the fire. It was late."),
        (" We sat by the fire and to the", " the fire, too cold.", 2, " We sat by the fire, too cold."),
        (" She met Mr. Bergson.", " Mr. Bergsson, at last.", 2, " She met Mr. Bergson, at last."),
        (" No, no, no.", " No, no, no, no more.", 2, " No, no, no, no, no more."),
        (" We sat by the fire.", " hire. It was late.", 1, " We sat by the fire. It was late."),
        (" We sat by the fire.", " It was late.", 0, " We sat by the fire. It was late."),
        (" We sat by the fire.", "", 2, " We sat by the fire."),
        ("我们坐在火边。", "在火边，聊天。", 3, "我们坐在火边，聊天。"),
    ],
    ids=["stop", "comma", "invented", "name", "repeats", "misheard", "passed over", "nothing", "unspaced"],
)
def test_two_texts_become_one(earlier, later, shared, expected, keep_words):
    assert repaired(earlier, later, shared, keep_words) == expected


@pytest.mark.parametrize(
    ("earlier", "later", "shared", "expected"),
    [
        (" Said with a half-lap.", " with a half laugh. He left.", 4, " Said with a half laugh. He left."),
        (" It lay deep within.", " deep with in. He left.", 3, " It lay deep with in. He left."),
        (" He told it to every one.", " to everyone. He left.", 2, " He told it to everyone. He left."),
    ],
)
def test_a_compound_that_one_window_divides_is_neither_doubled_nor_halved(earlier, later, shared, expected):
    assert repaired(earlier, later, shared) == expected


def test_every_word_comes_once_wherever_the_cut_is():
    choose = random.Random(0)
    for _ in range(300):
        words = choose.choices([" no", " the", " fire", " again", " seven"], k=14)
        cut, shared = choose.randint(6, 11), choose.randint(1, 6)
        earlier, later = "".join(words[:cut]) + ".", "".join(words[cut - shared :])
        assert repaired(earlier, later, shared) == "".join(words)


def test_only_what_the_next_window_overlaps_is_held_back():
    repair = SeamRepair(TOKENIZER, keep_words=True)
    first, last = segment(" It was late.", 1), segment(" We sat by the fire.", end=CUT_S)
    assert repair.add([first, last], Overlaps(next_start_s=9)) == [first]
    assert repair.held_from_s == last.start
