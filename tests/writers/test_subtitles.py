"""Cues that a viewer can read."""

import dataclasses
import json
import random
import re
import unicodedata
from itertools import accumulate, pairwise

import pytest

from stapes.errors import OptionError
from stapes.results import Result, Segment, Word
from stapes.writers import new_writer, render, write

ENGLISH = (
    " He hoped there would be stew for dinner, turnips and carrots and bruised potatoes and fat mutton"
    " pieces to be ladled out in thick peppered flour-fattened sauce. Stuff it into you, his belly"
    ' counselled him. "Is Mr. Quilter here?" Nobody knew (or nobody said).'
)
FRENCH = " Il a demandé : « Où est donc la gare la plus proche ? » Personne ne le savait ; quel dommage !"
CHINESE = (
    "今天天气很好，我们打算去公园散步，然后在湖边的小餐馆吃午饭。"
    "他说：“太好了！”下午如果不下雨的话我们还想去博物馆看看新的展览。"
)
JAPANESE = "今日は天気がいいので、「コンピューター」をちょっと持って公園へ散歩に行きたいと思っています。"
THAI = "วันนี้อากาศดีมากเราจึงตั้งใจจะไปเดินเล่นที่สวนสาธารณะแล้วไปกินข้าวกลางวันที่ร้านเล็กๆริมน้ำ"


def segment(text, start, end, words=None):
    scores = {"avg_logprob": 0.0, "no_speech_prob": 0.0, "compression_ratio": 1.0, "temperature": 0.0}
    return Segment(id=0, start=start, end=end, text=text, tokens=(), words=words, **scores)


def spoken(text, start=0.0, word_s=0.3, pauses=None):
    """A segment with words. `pauses` has the silence before some of them, by their number."""
    words = []
    for number, word in enumerate(re.findall(r" ?\S+" if " " in text else "..?", text)):
        start += (pauses or {}).get(number, 0)
        words.append(Word(word=word, start=start, end=start + word_s, probability=0.5))
        start += word_s
    return segment(text, words[0].start, start, tuple(words))


def result(*segments, duration=1000.0):
    return Result(segments=segments, language=None, language_probability=None, duration=duration)


def cues(*segments, duration=1000.0, **limits):
    """(start, end, lines) of each cue, in milliseconds."""
    found = []
    for block in render(result(*segments, duration=duration), "srt", **limits).split("\n\n")[:-1]:
        _, times, *lines = block.split("\n")
        clocks = re.findall(r"(\d+):(\d+):(\d+),(\d+)", times)
        start, end = (((int(h) * 60 + int(m)) * 60 + int(s)) * 1000 + int(ms) for h, m, s, ms in clocks)
        found.append((start, end, lines))
    return found


def texts(*segments, **limits):
    return ["\n".join(lines) for _, _, lines in cues(*segments, **limits)]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("limits", [{}, {"max_line_width": 14, "max_line_count": 3, "max_cue_duration": 2.5}])
@pytest.mark.parametrize(
    ("text", "width"),
    [(ENGLISH, 42), (FRENCH, 42), (CHINESE, 16), (JAPANESE, 16), (THAI, 42)],
    ids=["en", "fr", "zh", "ja", "th"],
)
def test_every_limit_holds_and_no_text_is_lost(text, width, limits, timed):
    chance, segments = random.Random(0), []
    for _ in range(4):
        pauses = {number: chance.choice([0, 0, 0, 0, 0.2, 0.6, 4]) for number in range(60)}
        one = spoken(text, segments[-1].end if segments else 0, chance.uniform(0.1, 0.7), pauses)
        segments.append(one if timed else dataclasses.replace(one, words=None))
    found = cues(*segments, **limits)
    lines = [line for _, _, lines in found for line in lines]
    assert "".join(lines).replace(" ", "") == text.replace(" ", "") * 4
    assert max(map(len, lines)) <= limits.get("max_line_width", width)
    assert max(len(lines) for _, _, lines in found) <= limits.get("max_line_count", 2)
    assert all(0 < end - start <= 1000 * limits.get("max_cue_duration", 7) for start, end, _ in found)
    assert all(one[1] <= following[0] for one, following in pairwise(found))
    assert not [line for line in lines if line[0] in " ,.?!:;)»，。、！”」ーっょๆ"]
    assert not [line for line in lines if unicodedata.category(line[0]) == "Mn"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" It fits on one line, so it gets one.", ["It fits on one line, so it gets one."]),
        (
            " The smallest bone in your body sits inside your ear.",
            ["The smallest bone in your body\nsits inside your ear."],
        ),
        (
            " When the rain stopped, we all walked slowly back home.",
            ["When the rain stopped,\nwe all walked slowly back home."],
        ),
        (
            " We never found out what he had wanted. Then came the winter.",
            ["We never found out what he had wanted.", "Then came the winter."],
        ),
        (
            "今天天气很好，我们打算去公园散步，然后在湖边的小餐馆吃午饭。",
            ["今天天气很好，\n我们打算去公园散步，", "然后在湖边的小餐馆吃午饭。"],
        ),
        (" He wrote 北京 on the board for all of us.", ["He wrote 北京 on the board for all of us."]),
    ],
)
def test_breaks_follow_the_sense(text, expected):
    assert texts(spoken(text)) == expected


def test_a_pause_is_a_place_to_break():
    assert texts(spoken(" red green blue black white brown pink grey gold teal", pauses={4: 0.5})) == [
        "red green blue black\nwhite brown pink grey gold teal"
    ]


def test_a_last_word_is_not_left_alone_even_by_its_segment():
    first = spoken(" We are very glad to welcome his")
    assert texts(first, spoken(" gospel.", first.end)) == ["We are very glad to welcome his gospel."]
    assert min(len(line) for _, _, lines in cues(spoken(" word" * 17)) for line in lines) > 15


def test_no_cue_stays_through_a_silence():
    assert cues(spoken(" Wait for it now", word_s=0.5, pauses={3: 4})) == [
        (0, 1500, ["Wait for it"]),
        (5500, 6500, ["now"]),
    ]
    assert texts(spoken(" Wait for it now", pauses={3: 4}), max_cue_pause=5) == ["Wait for it now"]


def test_a_brief_cue_stays_as_long_as_there_is_room():
    assert cues(spoken(" Yes.", 2)) == [(2000, 3000, ["Yes."])]
    assert cues(spoken(" Yes.", 2), duration=2.5) == [(2000, 2500, ["Yes."])]
    assert cues(spoken(" Yes."), spoken(" No.", 0.9))[0] == (0, 900, ["Yes."])
    assert texts(spoken(" Yes."), spoken(" No.", 0.3)) == ["Yes. No."]


def test_without_words_time_is_shared_by_characters():
    first, second = cues(segment(" Aaaa bbbb cccc. Dddd eeee ffff gggg hhhh iiii jjjj.", 10, 15.1))
    assert (first[0], second[0], second[1]) == (10_000, 11_600, 15_100)


def test_edited_text_wins_over_its_old_words():
    assert texts(dataclasses.replace(spoken(" Call Shivon."), text=" Call Siobhan.")) == ["Call Siobhan."]


def test_overlapping_and_instant_segments_give_cues_in_order():
    found = cues(segment(ENGLISH, 0, 10), segment(ENGLISH, 5, 5), segment(" Done.", 9, 30))
    assert all(start < end <= start + 7000 for start, end, _ in found)
    assert all(one[1] <= following[0] for one, following in pairwise(found))


@pytest.mark.parametrize(
    "sign", ["e\u0301", "👨\u200d👩\u200d👧", "👍🏽", "🇫🇷", "क्षि", "น้ำ", "\u1112\u1161\u11ab"]
)
@pytest.mark.parametrize("width", [1, 7])
def test_an_overlong_word_is_cut_between_graphemes(sign, width):
    lines = [line for _, _, lines in cues(segment(sign * 9, 0, 5), max_line_width=width) for line in lines]
    assert "".join(lines) == sign * 9
    assert all(not line.replace(sign, "") and len(line) <= max(width, len(sign)) for line in lines)


@pytest.mark.parametrize(
    ("gap", "words"), [(" ", ["A", "well-known", "3.5", "oui ?"]), ("", ["我们", "已经", "放弃。"])]
)
def test_whole_words_may_overrun_a_line(gap, words):
    said = segment(gap.join(words), 0, 5)
    assert texts(said, max_line_width=1, max_line_count=1, whole_words=True) == words


def test_markup_is_spoiled_across_lines():
    assert texts(segment("{one two}", 0, 1), max_line_width=5) == ["｛one\ntwo｝"]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_all_but_the_latest_cue_is_written_at_once(format, tmp_path):
    whole = result(spoken(ENGLISH), spoken(" The end.", 60))
    writer = new_writer(format, max_line_count=1)
    early = writer.begin() + "".join(map(writer.add, whole.segments))
    late = writer.end(whole)
    assert late.count("-->") == 1
    write(whole, tmp_path / f"a.{format}", max_line_count=1)
    assert (tmp_path / f"a.{format}").read_text() == early + late != render(whole, format)


@pytest.mark.parametrize("limit", [{"max_line_width": 0}, {"max_line_count": 1.5}, {"max_cue_duration": 0}])
def test_impossible_limits_are_refused(limit):
    with pytest.raises(OptionError, match=next(iter(limit))):
        render(result(), "srt", **limit)


def test_json_has_the_words_and_the_doubt():
    doubtful = dataclasses.replace(spoken(" Hi.", 1.00049), doubtful=True)
    (fields,) = json.loads(render(result(doubtful), "json"))["segments"]
    assert fields["doubtful"] is True
    assert fields["words"] == [{"word": " Hi.", "start": 1.0, "end": 1.3, "probability": 0.5}]


@pytest.mark.parametrize("language", ["de", None])
@pytest.mark.parametrize("width", [None, 28, 32, 37, 50])
@pytest.mark.parametrize(
    "text",
    [
        " Wir sehen uns alle am 3. Mai im Rathaus und sprechen dort über den Haushalt.",
        " Das neue Museum wird am 21. Juni feierlich eröffnet.",
        " Die Brücke wurde zu Beginn des 18. Jahrhunderts von den Bauern des Dorfes gebaut.",
        " Dazu gehören viele Länder, z. B. Frankreich bzw. Spanien und auch Italien.",
    ],
)
def test_no_line_ends_at_an_ordinal_or_an_abbreviation(text, width, language):
    said = dataclasses.replace(segment(text, 0, len(text) / 15), language=language)
    *lines, _ = (line for _, _, lines in cues(said, max_line_width=width) for line in lines)
    assert lines
    assert not [line for line in lines if line.endswith(".")]


@pytest.mark.parametrize(
    ("words", "widths"),
    [
        ("我们 已经 放弃 了 专业 钢琴 比赛 虽然 没有 得到 老师 的 同意", range(6, 14)),
        ("我們 已經 放棄 了 專業 鋼琴 比賽 雖然 沒有 得到 老師 的 同意", range(6, 14)),
        ("วัน นี้ เด็ก ของ เรา กลาย เป็น คน ที่ ชอบ เดิน เล่น ริม น้ำ มาก", range(16, 30)),
    ],
    ids=["simplified", "traditional", "Thai"],
)
def test_lines_break_between_words_that_have_no_spaces(words, widths):
    text, ends = words.replace(" ", ""), set(accumulate(map(len, words.split())))
    for width in widths:
        lines = [line for *_, lines in cues(spoken(text), max_line_width=width) for line in lines]
        assert set(accumulate(map(len, lines))) <= ends, lines
