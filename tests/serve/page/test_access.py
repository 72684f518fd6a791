"""The page by keyboard alone, at a phone's width, and as axe-core judges it."""

import json

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import (
    MARKUP,
    button,
    choose,
    download,
    expect_lines,
    press,
    retype,
    script,
    scripted,
    tab_to,
    word,
)
from tests.support.media import encode
from tests.support.serving import call

pytestmark = pytest.mark.slow

PHONE = {"width": 320, "height": 640}


def test_a_dialogue_at_a_phones_width_with_markup_everywhere(page, samples, tmp_path):
    page.set_viewport_size(PHONE)
    page.get_by_text("More options").click()
    page.get_by_label("Tell speakers apart").select_option("channels")
    choose(page, f"{MARKUP}{'w' * 80}.wav", call(samples))
    expect(page.locator(".speaker:visible")).to_have_text(["Speaker 1", "Speaker 2"])
    page.get_by_label("Name of Speaker 2").fill(MARKUP)
    retype(page, 0, MARKUP + "w" * 80)
    expect(page.locator(".text").first).to_have_text(MARKUP + "w" * 80)
    expect(page.locator(".speaker:visible").last).to_have_text(MARKUP)
    assert json.loads(download(page, "JSON", tmp_path).read_bytes())["speakers"] == ["Speaker 1", MARKUP]
    assert "<img" not in download(page, "VTT", tmp_path).read_text("utf-8")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("button", name="Remove <img").click()
    page.get_by_text("Removed, and kept").click()
    assert page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_by_keyboard_alone(page):
    scripted(page, script("Ann: one ~two", "Bob: three ~four", "Cy: five"))
    tab_to(page, "#next-doubt")
    press(page, "Enter", "a", "e")
    page.keyboard.type("for")
    tab_to(page, "[name=join]")
    press(page, "Enter", "Enter", "Control+f")
    page.keyboard.type("one")
    tab_to(page, "[name=replacement]")
    page.keyboard.type("won")
    press(page, "Enter", "Escape", "?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    press(page, "Escape")
    expect(page.locator(".text").first).to_be_focused()
    expect_lines(page, "won two", "three for five")
    tab_to(page, "#merge")
    press(page, "Enter", "ArrowUp", "Tab", "Tab", "Enter")  # Bob into Ann
    tab_to(page, "#download")
    with page.expect_download() as started:
        press(page, "Enter", "Enter")
    assert started.value.path().read_text("utf-8") == "Ann: won two\nAnn: three for five\n"
    press(page, "Escape")
    expect(page.locator("#download")).to_be_focused()


@pytest.mark.parametrize(("scheme", "size"), [("light", {"width": 1280, "height": 900}), ("dark", PHONE)])
def test_axe_finds_no_serious_fault_and_nothing_overflows(page, tmp_path, scheme, size):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    axe = Axe()

    def check():
        faults = [
            one for one in axe.run(page).response["violations"] if one["impact"] in ("serious", "critical")
        ]
        assert [(one["id"], [node["target"] for node in one["nodes"]]) for one in faults] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    page.get_by_text("More options").click()
    check()
    choose(page, "broken.wav", b"no recording", until="Failed")
    check()
    button(page, "Remove broken.wav").click()
    page.get_by_text("Removed, and kept").click()
    film = encode(
        tmp_path / "film.mkv", np.zeros(128000), 32000, codec="ac3", video_s=4, video_codec="libvpx"
    )
    scripted(page, script(*(f"S{n}: one ~two" for n in range(6))), "film.mkv", film.read_bytes())
    press(page, "Control+f", "o")
    word(page, "two").first.dblclick()
    page.keyboard.type("too")
    check()
    press(page, "Enter")
    for opener in ("#download", "#merge"):
        page.locator(opener).click()
        check()
        press(page, "Escape")
    tab_to(page, ".text")
    press(page, "?")
    check()
    press(page, "Escape")
    button(page, "Record").click()
    expect(page.locator("#live")).to_be_visible()
    check()
