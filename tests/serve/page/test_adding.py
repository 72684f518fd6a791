"""Folders, files that move, and saved transcripts."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    as_file,
    button,
    download,
    events,
    expect_lines,
    press,
    retype,
    script,
    scripted,
    wait_for,
    wait_for_sound,
    word,
)
from tests.support.serving import wav

pytestmark = pytest.mark.slow

SILENCE = wav(np.zeros(9 * 16000))
SRT = "1\n00:00:01,000 --> 00:00:03,000\nUn café,\nbien noir.\n\n2\n00:00:05,000 --> 00:00:07,000\nMerci.\n\n"


def drop(page, *paths):
    """As from a file manager, which no event that a script makes can imitate."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 200, "data": data})


@pytest.mark.parametrize("how", ["drop", "choose"])
def test_a_folders_recordings_are_taken(page, tmp_path, how):
    (tmp_path / "more").mkdir()
    for name in ("part 10.wav", "part 2.WAV", "more/deep.wav", "._part 2.WAV", "notes.txt", "part 2.json"):
        (tmp_path / name).write_bytes(SILENCE)
    page.route("**/page/transcribe", lambda route: route.fulfill(body=events(script("one"), 9)))
    drop(page, tmp_path) if how == "drop" else page.set_input_files("#folder", tmp_path)
    expect(page.locator("#recordings b")).to_have_text(["part 10.wav", "part 2.WAV", "deep.wav"])
    expect(page.locator("#recordings small")).to_have_text(["0:09 · English"] * 3)
    expect(page.locator("#problem")).to_contain_text("part 2.json")


def test_a_folder_without_recordings_is_told_of(page, tmp_path):
    (tmp_path / "notes.txt").write_text("none", "utf-8")
    drop(page, tmp_path)
    expect(page.get_by_text("holds no recordings")).to_be_in_viewport()


def test_a_file_that_moves_while_it_waits_is_not_blamed_on_the_server(page, tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(4)]
    for path in paths:
        path.write_bytes(SILENCE)
    held = []
    page.route("**/page/transcribe", lambda route: held.append(route))
    # As with a file that is too large for the browser to keep.
    page.evaluate("() => { Object.defineProperty(File.prototype, 'size', { get: () => 6e8 }) }")
    page.evaluate("async () => { (await import('./static/server.js')).offered.max_upload_bytes = 1e9 }")
    drop(page, *paths)
    while len(held) < 3:
        page.wait_for_timeout(50)
    paths[-1].rename(tmp_path / "elsewhere.wav")
    held.pop().fulfill(body=events(script("one"), 9))
    expect(page.get_by_text("3.wav failed. The file was moved, changed or deleted")).to_be_in_viewport()
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("other name.srt", SRT.replace("\n", "\r\n").encode("utf-16")),
        ("talk.fr.vtt", f"WEBVTT\n\n{SRT.replace(',000', '.000')}".encode()),
    ],
    ids=["srt", "vtt"],
)
def test_subtitles_open_beside_their_recording_and_keep_their_cues(page, tmp_path, name, content):
    page.set_input_files("#files", [as_file(name, content), as_file("talk.wav", SILENCE)])
    expect_lines(page, "Un café, bien noir.", "Merci.")
    wait_for_sound(page)
    word(page, "Merci.").click()
    wait_for(page, "audio.currentTime > 5")
    retype(page, 0, "Un thé, bien noir.")
    press(page, "End", "}")
    expected = SRT.replace("café", "thé").replace("07,000", "07,100")
    assert download(page, "SRT", tmp_path).read_text("utf-8") == expected
    assert "café" not in download(page, "JSON", tmp_path).read_text("utf-8")
    page.route("**/*", lambda route: route.abort())
    assert "café" not in download(page, "JSON", tmp_path).read_text("utf-8")


def test_saved_json_opens_as_it_was_left_and_is_given_its_recording(page, tmp_path):
    scripted(page, script("Ann: ~one two", "Bob: ~three ~four"))
    retype(page, 1, "tree four")
    saved = download(page, "JSON", tmp_path).rename(tmp_path / "saved.json")
    page.set_input_files("#files", saved)
    expect(page.locator("#title")).to_have_text("saved.json")
    expect(page.locator("mark.word")).to_have_text(["one", "four"])
    assert download(page, "JSON", tmp_path / "again").read_bytes() == saved.read_bytes()
    with page.expect_file_chooser() as chooser:
        button(page, "Choose the recording, to hear it").click()
    chooser.value.set_files(as_file("talk.wav", SILENCE))
    wait_for_sound(page)

    page.get_by_role("button", name="talk.wav").first.click()
    page.set_input_files("#files", as_file("talk.srt", SRT.encode()))  # it is named after the open one
    expect_lines(page, "Un café, bien noir.", "Merci.")
    wait_for_sound(page)


def test_a_saved_transcript_that_cannot_be_read_names_its_line(page):
    page.set_input_files("#files", as_file("<b>é.json", b'{"segments": [\n\noops'))
    expect(page.locator("#problem")).to_contain_text(re.compile("<b>é.json.*line 3"))
    expect(page.locator("#problem")).to_be_in_viewport()
