"""What is heard and seen is the place that was asked for."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    button,
    choose,
    events,
    press,
    retype,
    script,
    scripted,
    segment,
    wait_for,
    wait_for_sound,
    word,
)
from tests.support.media import encode, variable_mp3
from tests.support.sweeps import HAS_HEARD, LEAD_IN_S, LISTEN, sweep, time_in_sweep, uneven_then_sweep

pytestmark = pytest.mark.slow


def heard_after_clicking(page, text):
    page.evaluate(LISTEN)
    word(page, text).click()
    wait_for(page, HAS_HEARD)
    return time_in_sweep(page.evaluate("heard")) + LEAD_IN_S


def seek(page, seconds):
    page.get_by_label("Position").fill(str(seconds))


def test_a_word_late_in_a_variable_bit_rate_mp3_plays(page, tmp_path):
    recording = variable_mp3(tmp_path / "long.mp3", uneven_then_sweep(600))
    scripted(page, [segment("early", 1), segment("late", 611.3)], "long.mp3", recording.read_bytes())
    assert heard_after_clicking(page, "late") == pytest.approx(11.3, abs=0.05)


def test_the_track_that_was_transcribed_plays_though_it_is_ac3(page, tmp_path):
    tracks = [np.repeat(one, 2) for one in (np.roll(sweep(), 80_000), sweep())]
    film = encode(tmp_path / "film.mkv", tracks[0], 32000, codec="ac3", more_tracks=tracks[1:], default=1)
    scripted(page, [segment("here", 7)], "film.mkv", film.read_bytes())
    page.route("**/page/playback", lambda route: route.abort())
    page.reload()  # the browser has kept the copy
    wait_for_sound(page)
    assert heard_after_clicking(page, "here") == pytest.approx(7, abs=0.05)


def test_a_copy_that_fails_is_told_of_and_made_at_the_next_click(page, tmp_path):
    film = encode(tmp_path / "film.mkv", np.repeat(sweep(), 2), 32000, codec="ac3")
    page.route("**/page/playback", lambda route: route.abort(), times=1)
    page.route("**/page/transcribe", lambda route: route.fulfill(body=events([segment("here", 7)], 20)))
    choose(page, "film.mkv", film.read_bytes())
    expect(page.get_by_text("The server cannot be reached")).to_be_in_viewport()
    assert heard_after_clicking(page, "here") == pytest.approx(7, abs=0.05)
    expect(page.locator("#sound-problem")).to_be_hidden()


@pytest.mark.parametrize(("gesture", "width"), [("click", 1280), ("tap", 340)])
def test_the_next_doubt_is_shown_and_marked(page, gesture, width):
    page.set_viewport_size({"width": width, "height": 700})
    scripted(page, script("a ~near b", *["c d"] * 150, "e ~far", *["c d"] * 30))
    for text in ("near", "far", "near"):
        expect(button(page, "Next of 2 doubtful words")).to_be_in_viewport()
        getattr(button(page, "Next of 2 doubtful words"), gesture)()
        expect(word(page, text)).to_have_css("outline-style", "solid")
        wait_for(page, "(await import('./static/lines.js')).isInView(document.querySelector('.cursor'))")
    press(page, "Shift+N")
    expect(word(page, "far")).to_be_in_viewport()
    assert page.locator("#lines [tabindex='0']").count() == 2


def test_the_text_follows_a_seek_while_paused(page):
    scripted(page, script("first word", *["c d"] * 99, "sought word", *["c d"] * 30))
    for seconds, text in ((80, "sought"), (0, "first")):
        seek(page, seconds)
        expect(page.locator(".playing .spoken")).to_have_text(text)
        expect(page.locator(".spoken")).to_be_in_viewport()
    assert page.evaluate("audio.paused")


def test_a_pause_keeps_the_mark_and_brings_the_cursor_to_it(page):
    scripted(page, [segment("one", 0), segment("two", 0.4), segment("three", 200)])
    word(page, "one").click()
    expect(page.locator(".spoken")).to_have_text("two")
    press(page, " ")
    wait_for(page, "audio.paused")
    expect(page.locator(".playing .spoken.cursor")).to_have_text("two")


def test_speed_and_the_keys_that_work_while_typing(page):
    scripted(page, [segment("one two", 10), segment("three", 200)])
    page.get_by_label("Speed").select_option("0.5")
    word(page, "two").dblclick()
    seek(page, 10)
    page.get_by_label("Corrected text").focus()
    press(page, "Control+j")
    assert page.evaluate("[audio.currentTime, audio.paused, audio.playbackRate]") == [7, True, 0.5]
    press(page, "Control+k")
    wait_for(page, "audio.currentTime > 7")
    page.keyboard.type("too")
    press(page, "Control+k")
    assert page.evaluate("audio.paused")
    expect(page.get_by_label("Corrected text")).to_be_focused()
    expect(page.get_by_label("Corrected text")).to_have_value("one too")


def test_a_videos_picture_follows_with_its_subtitles(page, tmp_path):
    film = encode(
        tmp_path / "film.mkv", np.zeros(32000 * 30), 32000, codec="ac3", video_s=30, video_codec="libvpx"
    )
    long = "These words will never fit in the two lines of one cue. So the writer of subtitles makes two."
    scripted(page, [segment("One two.", 2), segment(long, 20)], "film.mkv", film.read_bytes())
    expect(page.locator("#video")).to_be_visible()

    def expect_cue(text):
        cues = "[...video.textTracks[0]?.activeCues ?? []].map((cue) => cue.getCueAsHTML().textContent)"
        wait_for(page, f"{cues}.join().replaceAll('\\n', ' ') === {text!r}")

    seek(page, 21)
    expect_cue(long.partition(" So")[0])
    assert page.evaluate("[video.currentTime, video.muted]") == [21, True]
    seek(page, 2)
    expect_cue("One two.")
    retype(page, 0, "<b>Hi</b> &")
    expect_cue("<b>Hi</b> &")
    page.route("**/page/render/**", lambda route: route.abort())
    retype(page, 0, "<i>Ho</i> &")
    expect_cue("<i>Ho</i> &")
    button(page, "Play").click()
    wait_for(page, "!video.paused")
    button(page, "Picture").click()
    expect(page.locator("#video")).to_be_hidden()
    scripted(page, script("sound alone"))
    expect(button(page, "Picture")).to_be_hidden()


def test_using_the_bars_does_not_lose_the_place(page):
    scripted(page, script(*["c d"] * 60, "~here", *["c d"] * 60))
    button(page, "Next of 1 doubtful word").click()
    for selector in ("#download", "#open-find", "#speed"):
        page.locator(selector).focus()
        press(page, "Enter", "Escape")
        expect(word(page, "here")).to_be_in_viewport()
    top = page.evaluate("scrollY")
    for selector in ("#download", "#play"):
        page.locator(selector).focus()
    assert page.evaluate("scrollY") == top
