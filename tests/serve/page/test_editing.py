"""Correcting words, lines, times and speakers."""

import json
from itertools import pairwise

import pysubs2
import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    MARKUP,
    button,
    download,
    expect_lines,
    press,
    retype,
    saved_segments,
    script,
    scripted,
    segment,
    tab_to,
    wait_until_saved,
    word,
)

pytestmark = pytest.mark.slow


def reload(page):
    wait_until_saved(page)
    page.reload()


def spans(page, folder):
    return [(one["start"], one["end"]) for one in saved_segments(page, folder)]


def test_a_correction_leaves_the_other_doubts_and_a_word_can_be_accepted(page):
    scripted(page, script("~won ~two and ~three ~paris", "~five"))
    retype(page, 0, "one two and three Paris")
    expect(page.locator("mark.word")).to_have_text(["two", "three", "five"])
    expect(button(page, "Accept the word")).to_be_disabled()
    press(page, "n", "a")
    expect(page.locator(".cursor")).to_have_text("three")
    button(page, "Accept the word").click()
    reload(page)
    expect(page.locator("mark.word")).to_have_text(["five"])
    expect_lines(page, "one two and three Paris", "five")


def test_words_of_a_doubtful_line_are_accepted_one_at_a_time(page):
    scripted(page, [segment("one two", 0) | {"doubtful": True}])
    button(page, "Next of 2 doubtful words").click()
    press(page, "a")
    expect(page.locator("mark.word")).to_have_text(["two"])


def test_added_words_have_time_to_be_read(page, tmp_path):
    added = "And here is a whole sentence that the model had left out of its transcript."
    texts = [f"This is line number {n} of them." for n in range(9)]
    lines = [*script(*texts), segment("Before a silence.", 40), segment("After it.", 60)]
    scripted(page, lines)
    retype(page, 0, f"{added} {texts[0]}")
    retype(page, 5, f"{texts[5]} {added}")
    retype(page, 9, f"Before a silence. {added}")
    cues = pysubs2.load(download(page, "SRT", tmp_path))
    assert " ".join(cue.plaintext for cue in cues).replace("\n", " ").count(added) == 3
    for cue in cues:
        assert cue.duration / 1000 >= max(0.8, len(cue.plaintext) / 25)
    assert all(one.end <= other.start for one, other in pairwise(cues))
    assert [start for start, _ in spans(page, tmp_path)[-2:]] == [40, 60]  # a silence has room enough


def test_undo_and_redo(page):
    scripted(page, script("one two", "three four"))
    word(page, "two").dblclick()
    page.keyboard.type("too")
    press(page, "Enter", "j")
    expect_lines(page, "one too three four")
    press(page, "Control+z")
    expect_lines(page, "one too", "three four")
    button(page, "Undo").click()
    expect_lines(page, "one two", "three four")
    expect(button(page, "Undo")).to_be_disabled()
    press(page, "Control+Shift+Z")
    expect_lines(page, "one too", "three four")
    retype(page, 1, "")
    expect(button(page, "Redo")).to_be_disabled()
    press(page, "Control+z")
    reload(page)
    expect_lines(page, "one too", "three four")


def test_find_and_replace(page, tmp_path):
    scripted(page, script("Ann met ~ann and Anna (a.k.a. ~Nan)", *["c d"] * 80, "then Ann left"))
    press(page, "Control+f")
    page.keyboard.type("ann")
    expect(page.locator("#found")).to_have_text("1 of 4")
    press(page, "Shift+Enter")
    expect(page.locator(".line").last.locator(".found")).to_be_in_viewport()
    page.get_by_label("Whole words").check()
    expect(page.locator(".match")).to_have_text(["Ann", "ann", "Ann"])
    page.get_by_label("Replace with").fill("Mary Ann")
    press(page, "Enter")
    expect(page.locator(".text").last).to_have_text("then Mary Ann left")
    expect(page.locator("#found")).to_have_text("1 of 3")
    page.get_by_label("Match case").check()
    page.get_by_label("Replace with").fill("$& <b>")
    button(page, "Replace all").click()
    expect(page.locator(".text").first).to_have_text("Ann met $& <b> and Anna (a.k.a. Nan)")
    expect(page.locator("mark.word")).to_have_text(["Nan)"])
    assert saved_segments(page, tmp_path)[0]["words"][-1]["start"] == 2.4

    page.get_by_label("Whole words").uncheck()
    for wanted, found in (("(a.k", "1 of 1"), ("A.n", "Not found"), ("met  $& <", "1 of 1")):
        page.get_by_label("Find", exact=True).fill(wanted)
        expect(page.locator("#found")).to_have_text(found)
    page.get_by_label("Find", exact=True).fill("d")
    page.get_by_label("Replace with").fill("")
    button(page, "Replace all").click()
    expect(page.locator("#found")).to_have_text("81 places replaced")
    press(page, "Escape", "Control+z")
    expect(page.locator(".corrected")).to_have_count(2)
    expect(page.locator(".match")).to_have_count(0)


def test_splitting_and_joining(page, tmp_path):
    scripted(page, script("one two three four", "five"))
    tab_to(page, ".text")
    press(page, "s")
    expect(page.get_by_text("To split a line")).to_be_in_viewport()
    press(page, "ArrowRight", "ArrowRight", "e")
    page.keyboard.type("too")
    press(page, "Shift+Enter", "Enter", "ArrowRight", "ArrowRight", "s")
    reload(page)
    expect_lines(page, "one too", "three", "four", "five")
    assert spans(page, tmp_path) == [(0, 0.8), (0.8, 1.2), (1.2, 1.6), (1.6, 2)]
    expect(page.locator(".corrected .text")).to_have_text(["one too"])

    page.locator(".line .edit").first.click()
    button(page, "Join with next").click()
    expect(page.get_by_label("Corrected text")).to_have_value("one too three")
    button(page, "Restore the original").click()
    press(page, "Enter")
    expect_lines(page, "one two three", "four", "five")
    assert spans(page, tmp_path) == [(0, 1.2), (1.2, 1.6), (1.6, 2)]


def test_a_line_can_be_split_any_number_of_times_in_any_script(page):
    words = [{"word": "今日", "start": n, "end": n + 1, "probability": 0.9} for n in range(35)]
    long = segment("x", 0) | {"text": "今日" * 35, "end": 35, "words": words}
    scripted(page, [long, segment("last", 36)])
    tab_to(page, ".text")
    press(page, "ArrowRight", *["ArrowRight", "s"] * 69)
    reload(page)
    expect(page.locator(".text")).to_have_text(["今日", *"今日" * 34, "last"])
    word(page, "今日").click()
    press(page, "j")
    expect(page.locator(".text").first).to_have_text("今日今")


def test_nudging_moves_a_line_its_cue_and_a_neighbour_that_is_in_the_way(page, tmp_path):
    scripted(page, [segment("One two.", 5), segment("Three four.", 5.8)])
    tab_to(page, ".text")
    press(page, "[", "[", "[", "]", "}")
    assert spans(page, tmp_path) == [(4.8, 5.9), (5.9, 6.6)]
    assert "00:00:04,800 -->" in download(page, "SRT", tmp_path).read_text("utf-8")
    page.locator(".line .edit").last.click()
    for _ in range(9):
        button(page, "End earlier").click()
    expect(page.locator("output[name=end]")).to_have_text("0:06.0")  # and no further
    press(page, "Control+z")
    expect(page.locator("output[name=end]")).to_have_text("0:06.6")


def test_renaming_reassigning_and_merging_speakers(page, tmp_path):
    scripted(page, script("S1: one", "S2: two", "S3: three", "S1: four"))
    labels = page.locator(".speaker")
    page.get_by_label("Name of S3").fill(MARKUP)
    tab_to(page, ".text")
    press(page, "End", "2")
    expect(labels).to_have_text(["S1", "S2", MARKUP, "S2"])
    press(page, "Home", "e")
    page.get_by_label("Speaker", exact=True).select_option(label="New speaker")
    expect(labels).to_have_text(["Speaker 4", "S2", MARKUP, "S2"])

    button(page, "Merge two").click()
    page.get_by_label("Give every line of").select_option("S3")
    page.locator("[name=into]").select_option("S2")
    button(page, "Merge").click()
    expect(labels).to_have_text(["Speaker 4", MARKUP, "", ""])
    button(page, "Undo").click()
    expect(labels).to_have_text(["Speaker 4", "S2", MARKUP, "S2"])
    button(page, "Redo").click()
    reload(page)
    saved = json.loads(download(page, "JSON", tmp_path).read_bytes())
    assert saved["speakers"] == ["S1", MARKUP, "Speaker 4"]
    for one, speaker in zip(saved["segments"], ["Speaker 4", MARKUP, MARKUP, MARKUP], strict=True):
        assert one["speaker"] == one["words"][0]["speaker"] == speaker


def test_a_correction_keeps_the_times_of_the_other_words(page):
    retime = "async ([segment, text]) => (await import('./static/retime.js')).retime(segment, text)"
    for before, after, starts in (
        ([" a", " b", " c"], " a c d", [0, 2, 3]),
        (["今日", "は", "晴れ。"], "今日は雨。", [0, 0.5, 1, 2]),
    ):
        words = [{"word": text, "start": index, "end": index + 1} for index, text in enumerate(before)]
        retimed = page.evaluate(retime, [{"start": 0, "end": 4, "words": words}, after])
        assert ("".join(one["word"] for one in retimed), [one["start"] for one in retimed]) == (after, starts)
