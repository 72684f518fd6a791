"""The main path in Firefox, which Playwright can drive only in a build of its own."""

import json
import shutil

import pytest
from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.support.desktop import sound_server
from tests.support.media import variable_mp3
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE
from tests.support.sweeps import HAS_HEARD, LEAD_IN_S, LISTEN, sweep, time_in_sweep
from tests.support.waiting import PATIENCE_S, wait_until

FIREFOX = next(filter(None, map(shutil.which, ["firefox-esr", "firefox"])), None)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FIREFOX, reason="needs Firefox")]


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    """With a sound server, as it plays nothing without one. Downloads go to `tmp_path`."""
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
        "browser.download.alwaysOpenPanel": False,
        "media.autoplay.default": 0,
    }
    with sound_server() as desktop:
        monkeypatch.setenv("PULSE_SERVER", desktop.env["PULSE_SERVER"])
        log = str(tmp_path / "firefox.log")
        firefox = Marionette(bin=FIREFOX, headless=True, port=0, gecko_log=log, prefs=preferences)
        try:
            firefox.start_session({"strictFileInteractability": False})
            firefox.timeout.script = firefox.timeout.implicit = PATIENCE_S
            yield firefox
        finally:
            firefox.cleanup()


def test_the_main_path(firefox, server, samples, tmp_path):
    def element(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def value(expression):
        return firefox.execute_script(f"return {expression}", sandbox=None)

    def wait_for(expression):
        wait_until(lambda: value(expression))

    recording = variable_mp3(tmp_path / "hello.mp3", samples)
    firefox.navigate(server.url)
    wait_for("document.querySelector('dialog[open]')")
    element("[name=key]").send_keys(server.key + Keys.ENTER)
    wait_for("!choose.disabled")
    element("#files").send_keys(str(recording))
    wait_for("facts.textContent === '0:06 · English'")
    assert plain(element("#lines .text").text) == SENTENCE

    element(".text").send_keys(Keys.ARROW_RIGHT * 2 + "e")
    element(".editor textarea").send_keys("tiniest" + Keys.ENTER)
    wait_for("(async () => !(await import('./static/library.js')).hasUnsaved())()")
    firefox.refresh()
    wait_for("facts.textContent.includes('1 line corrected') && !choose.disabled")
    element("#download").click()
    firefox.find_element(By.XPATH, "//b[.='JSON']").click()
    saved = tmp_path / "hello.json"
    wait_until(lambda: saved.exists() and saved.read_bytes().endswith(b"\n"))
    (segment,) = json.loads(saved.read_bytes())["segments"]
    assert plain(segment["text"]) == SENTENCE.replace("smallest", "tiniest")
    element("#download-dialog .cancel").click()

    # Subtitles beside a recording whose pitch tells the time: a click on a word plays from that word.
    (subtitles := tmp_path / "sweep.srt").write_text("1\n00:00:11,300 --> 00:00:13,000\nHere.\n", "utf-8")
    element("#files").send_keys(f"{subtitles}\n{variable_mp3(tmp_path / 'sweep.mp3', sweep())}")
    wait_for("audio.dataset.exact === 'true' && audio.duration > 19")
    value(f"({LISTEN})()")
    element(".word").click()
    wait_for(HAS_HEARD)
    assert time_in_sweep(value("heard")) + LEAD_IN_S == pytest.approx(11.3, abs=0.05)
