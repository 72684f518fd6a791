"""No work is lost: not by a click, a second tab, a reload, a stopped server or an upgrade."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from stapes.audio import read_audio
from tests.support.browser import (
    MARKUP,
    button,
    choose,
    download,
    events,
    expect_lines,
    press,
    retype,
    saved_segments,
    script,
    scripted,
    stored_count,
    visit,
    wait_for,
    wait_for_sound,
    wait_until_saved,
    word,
)
from tests.support.serving import wav

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "stored"
STORES = ("transcripts", "lines", "audio", "playback", "blocks")
SILENCE = wav(np.zeros(5 * 16000))


def test_a_removal_can_be_undone_at_once_or_after_a_reload(page):
    scripted(page, script("one two", "three four"))
    retype(page, 0, "won two")
    button(page, "Remove talk.wav").click()
    expect(page.locator("#welcome")).to_be_visible()
    press(page, "Enter")  # on Undo
    expect_lines(page, "won two", "three four")

    button(page, "Remove talk.wav").click()
    wait_until_saved(page)
    page.reload()
    page.get_by_text("Removed, and kept").click()
    button(page, "Restore talk.wav").click()
    expect_lines(page, "won two", "three four")
    wait_for_sound(page)


@pytest.mark.parametrize("days", [None, 8])
def test_what_was_removed_goes_whole_on_request_or_after_a_week(page, days):
    scripted(page, script("one two"))
    button(page, "Remove talk.wav").click()
    wait_until_saved(page)
    assert [stored_count(page, name) for name in STORES] == [1, 1, 1, 1, 0]
    if days:
        page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + days * 24 * 3600)
        page.reload()
        expect(page.locator("#choose")).to_be_enabled()
    else:
        page.get_by_text("Removed, and kept").click()
        page.once("dialog", lambda dialog: dialog.accept())
        button(page, "Delete talk.wav for good").click()
    expect(page.locator("#bin")).to_be_hidden()
    assert [stored_count(page, name) for name in STORES] == [0] * 5


def test_a_second_tab_shows_a_running_file_as_it_is(page, server):
    held = []
    page.route("**/page/transcribe", lambda route: held.append(route))
    choose(page, "talk.wav", SILENCE, until="…")
    other = visit(page.context.new_page(), server)
    expect(other.locator("#facts")).to_contain_text("in another tab")
    held.pop().fulfill(body=events(script("one two"), 5))
    expect(other.locator("#facts")).to_have_text("0:05 · English")
    expect_lines(other, "one two")

    choose(page, "stopped.wav", SILENCE, until="…")
    other.get_by_role("button", name="stopped.wav").first.click()
    button(other, "Stop").click()
    expect(page.locator("#facts")).to_have_text("Not transcribed")

    button(page, "Transcribe").click()
    expect(other.locator("#facts")).to_contain_text("in another tab")
    page.close()
    expect(other.locator("#facts")).to_have_text("Not transcribed")


def test_two_tabs_keep_each_others_corrections(page, server):
    scripted(page, script("Ann: one two", "Bob: three four", "Ann: five six"))
    other = visit(page.context.new_page(), server)
    other.locator(".line .edit").nth(1).click()
    retype(page, 0, "won two")
    other.get_by_label("Corrected text").fill("three for")
    expect_lines(page, "won two", "three for", "five six")

    retype(page, 1, "tree for")
    expect(other.get_by_label("Corrected text")).to_have_value("tree for")
    press(other, "Enter")
    expect(button(other, "Undo")).to_be_disabled()  # it would undo the first tab's work

    # Even a tab that has missed every message writes only what it changes.
    other.evaluate("async () => (await import('./static/tabs.js')).hear('saved', () => {})")
    retype(page, 0, "won too")
    page.get_by_label("Name of Bob").fill("Robert")
    wait_until_saved(page)
    retype(other, 2, "five sticks")
    wait_until_saved(other)
    other.reload()
    for tab in (page, other):
        expect_lines(tab, "won too", "tree for", "five sticks")
        expect(tab.locator(".speaker")).to_have_text(["Ann", "Robert", "Ann"])


def test_a_reload_keeps_what_was_recorded(page, tmp_path):
    button(page, "Record").click()
    expect(page.locator("#said")).to_contain_text("bone")
    seconds = int(page.locator("#live-clock").text_content().removeprefix("0:"))
    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()
    button(page, "Transcribe").click()
    expect(page.locator(".text").first).to_contain_text("bone")
    assert len(read_audio(download(page, "Audio", tmp_path))) >= seconds * 16000 > 0


def test_text_and_json_are_saved_with_the_server_gone(page, tmp_path):
    scripted(page, script("Ann: one ~two", *["Bob: three four"] * 40))
    retype(page, 0, f"one two {MARKUP}")
    page.get_by_label("Name of Bob").fill(MARKUP)
    text, document = (download(page, format, tmp_path).read_text("utf-8") for format in ("TXT", "JSON"))

    page.route("**/*", lambda route: route.abort("connectionrefused"))
    page.locator(".line").last.scroll_into_view_if_needed()
    assert download(page, "TXT", tmp_path).read_text("utf-8") == text
    expected = json.loads(document)
    del expected["checksums"]  # they only tell which copy of a text was edited by hand
    assert json.loads(download(page, "JSON", tmp_path).read_bytes()) == expected
    button(page, "Download").click()
    page.get_by_text("SRT", exact=True).click()
    expect(page.get_by_text("cannot be reached. TXT and JSON can still be saved")).to_be_in_viewport(ratio=1)


def test_a_correction_that_the_browser_refuses_is_told_of_and_stored_with_the_next(page):
    scripted(page, script("one two", *["three four"] * 40))
    page.evaluate(
        """() => {
            window.put = IDBObjectStore.prototype.put;
            IDBObjectStore.prototype.put = function (record) { record.counts && this.transaction.abort() };
        }"""
    )
    retype(page, 40, "three for")
    expect(page.get_by_text("cannot keep transcripts")).to_be_in_viewport(ratio=1)
    page.evaluate("() => { IDBObjectStore.prototype.put = window.put }")
    retype(page, 0, "won two")
    wait_until_saved(page)
    page.reload()
    expect_lines(page, "won two", *["three four"] * 39, "three for")


def test_a_reload_keeps_the_recording_the_place_and_the_options(page):
    scripted(page, script(*["one two"] * 40, "far down"), "first.wav")
    scripted(page, script("three four"), "second.wav")
    page.get_by_role("button", name="first.wav").first.click()
    word(page, "down").click()
    button(page, "Pause").click()
    page.get_by_label("Speed").select_option("1.5")
    page.get_by_label("Language").select_option("de")
    page.get_by_text("More options").click()
    page.get_by_label("Translate").check()
    page.get_by_label("Tell speakers apart").select_option("channels")
    page.get_by_label("Names and terms").fill("stapes\nincus")
    page.reload()
    expect(page.locator("#title")).to_have_text("first.wav")
    expect(page.locator(".cursor")).to_have_text("down")
    expect(page.locator(".cursor.spoken")).to_be_in_viewport()
    wait_for(page, "audio.currentTime > 32 && audio.playbackRate === 1.5")
    expect(page.get_by_label("Language")).to_have_value("de")
    expect(page.get_by_label("Translate")).to_be_checked()
    expect(page.get_by_label("Tell speakers apart")).to_have_value("channels")
    expect(page.get_by_label("Names and terms")).to_have_value("stapes\nincus")


def test_transcribing_again_costs_no_correction(page, sample):
    scripted(page, script("one two"), "hello.wav", sample.read_bytes())
    retype(page, 0, "won two")
    button(page, "Transcribe again").click()
    expect(page.locator(".text").first).to_contain_text("smallest bone")
    page.get_by_role("button", name="1 line corrected").click()
    expect_lines(page, "won two")


def test_what_the_first_release_stored_opens_whole(context, server, sample, tmp_path):
    stored = json.loads((STORED / "0.1.0" / "page.json").read_bytes())["transcripts"]
    old = context.new_page()
    old.goto(f"{server.url}/health")
    old.evaluate(
        """([transcripts, sound]) => new Promise((resolve) => {
            const bytes = Uint8Array.from(sound, (sign) => sign.charCodeAt(0));
            const opening = indexedDB.open("stapes", 1);
            opening.onupgradeneeded = ({ target: { result: database } }) => {
                const records = database.createObjectStore("transcripts", { keyPath: "id" });
                const audio = database.createObjectStore("audio");
                for (const one of transcripts) {
                    records.put(one);
                    audio.put(new File([bytes], one.name), one.id);
                }
            };
            opening.onsuccess = () => resolve(void (window.database = opening.result));
        })""",
        [stored, sample.read_bytes().decode("latin-1")],
    )
    page = context.new_page()
    page.goto(server.url)
    expect(page.get_by_text("An older version of this page is open")).to_be_visible()
    old.close()
    visit(page, server)

    failed, *finished = stored
    for transcript in finished:
        page.get_by_role("button", name=transcript["name"]).first.click()
        expect(page.locator("#title")).to_have_text(transcript["name"])
        expect(page.locator("#facts")).to_contain_text("English · 1 line corrected")
        wait_for_sound(page)
        names = dict(transcript["names"])
        for saved, segment in zip(saved_segments(page, tmp_path), transcript["segments"], strict=True):
            assert (saved["text"], saved.get("speaker")) == (segment["text"], names.get(segment["speaker"]))
            for field in ("word", "start", "end", "probability"):
                expected = [one[field] for one in segment["words"]]
                assert [one[field] for one in saved["words"]] == pytest.approx(expected, abs=0.001)
        page.locator(".corrected .edit").click()
        button(page, "Restore the original").click()
        restored, original = saved_segments(page, tmp_path)[0], transcript["originals"]["0"]
        assert (restored["text"], restored.get("speaker")) == (original["text"], original["speaker"])
    page.get_by_role("button", name=failed["name"]).first.click()
    expect(page.locator("#failure")).to_have_text(failed["error"])


def test_what_the_second_release_stored_opens_whole(context, server, tmp_path):
    stored = json.loads((STORED / "0.2.0" / "page.json").read_bytes())
    page = context.new_page()
    page.goto(f"{server.url}/health")
    page.evaluate(
        """({ version, transcript, lines }) => new Promise((resolve) => {
            const opening = indexedDB.open("stapes", version);
            opening.onupgradeneeded = ({ target: { result: database } }) => {
                database.createObjectStore("transcripts", { keyPath: "id" }).put(transcript);
                const store = database.createObjectStore("lines");
                for (const line of lines) store.put(line, [transcript.id, line.key]);
                for (const name of ["audio", "playback", "blocks"]) database.createObjectStore(name);
            };
            opening.onsuccess = () => resolve(opening.result.close());
        })""",
        stored,
    )
    visit(page, server)
    names = dict(stored["transcript"]["names"])
    expected = [(line["text"], names[line["speaker"]], len(line["words"])) for line in stored["lines"]]
    assert [
        (one["text"], one["speaker"], len(one["words"])) for one in saved_segments(page, tmp_path)
    ] == expected
    expect(page.locator(".corrected")).to_have_count(1)
