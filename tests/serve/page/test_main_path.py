"""From a recording to its files, with a real model."""

import json
import shutil

import docx
import numpy as np
import pytest
import soxr
from playwright.sync_api import expect

import stapes
from stapes.audio import read_audio
from stapes.checkpoints.speaker_models import SEGMENTATION
from stapes.datasets.loading import read_rows
from stapes.writers import FORMATS
from tests.support.browser import (
    MARKUP,
    button,
    choose,
    download,
    enter_key,
    press,
    saved_segments,
    tab_to,
    visit,
    wait_for_sound,
    wait_until_saved,
    word,
)
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, Server, wav
from tests.support.waiting import PATIENCE_S


def written(page):
    return " ".join(page.locator(".text").all_text_contents())


def test_dropping_hearing_and_downloading(page, model, sample, tmp_path):
    dropped = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(text, (sign) => sign.charCodeAt(0))], "hello.wav"));
            return transfer;
        }""",
        sample.read_bytes().decode("latin-1"),
    )
    page.dispatch_event("#welcome", "drop", {"dataTransfer": dropped})
    expect(page.locator("#facts")).to_have_text("0:06 · English")
    expected = model.transcribe(sample, word_timestamps=True)
    assert written(page) == expected.text

    wait_for_sound(page)
    page.evaluate("() => { audio.addEventListener('seeking', () => (window.sought = audio.currentTime)) }")
    word(page, "hear.").click()
    expect(page.locator("#clock")).to_have_text("0:06 / 0:06")  # it has played to the end
    assert page.evaluate("sought") == pytest.approx(expected.segments[-1].words[-1].start, abs=0.1)

    for format in (one for one in FORMATS if one != "rttm"):  # which needs speakers
        path = download(page, format.upper(), tmp_path)
        assert path.name == f"hello.{format}"
        if format == "json":
            assert json.loads(path.read_bytes())["segments"] == expected.to_dict()["segments"]
        elif format == "docx":
            texts = [one.text for one in docx.Document(path).paragraphs]
            assert (texts[0], expected.text in texts[-1]) == ("hello", True)
        else:
            assert path.read_text("utf-8") == stapes.render(expected, format, title="hello")


@pytest.mark.slow
def test_correcting_by_keyboard(page, model, sample, tmp_path):
    choose(page, "hello.wav", sample.read_bytes())
    tab_to(page, ".text")
    press(page, "ArrowRight", "ArrowRight", "e")
    page.keyboard.type("very tiny")
    press(page, "Enter", "e")
    corrected = SENTENCE.replace("smallest", "very tiny")
    page.keyboard.type("oops")
    press(page, "Escape")
    assert plain(written(page)) == corrected

    wait_until_saved(page)
    page.reload()
    expect(page.locator("#facts")).to_contain_text("1 line corrected")
    expect(page.locator("#clock")).to_have_text("0:00 / 0:06")
    for format in ("TXT", "VTT", "TSV"):
        assert "very tiny" in download(page, format, tmp_path).read_text("utf-8")
    first, very, tiny, *rest = saved_segments(page, tmp_path)[0]["words"]
    _, smallest, *others = model.transcribe(sample, word_timestamps=True).segments[0].words
    assert (very["start"], tiny["end"]) == pytest.approx((smallest.start, smallest.end), abs=0.001)
    assert first["end"] <= very["start"] < very["end"] == tiny["start"] < tiny["end"]
    assert [one["start"] for one in rest] == pytest.approx([one.start for one in others], abs=0.001)

    (data := tmp_path / "data").mkdir()
    download(page, "SRT", data)
    shutil.copy(sample, data)
    assert plain(" ".join(row.text for row in read_rows(data))) == corrected

    page.get_by_role("button", name="Correct the line").first.click()
    button(page, "Restore the original").click()
    button(page, "Done").click()
    assert plain(written(page)) == SENTENCE
    expect(page.locator("#facts")).to_have_text("0:06 · English")


@pytest.mark.slow
def test_recording_with_live_captions(page, tmp_path):
    button(page, "Record").click()
    expect(page.locator("#said")).to_contain_text("you hear")
    button(page, "Stop and transcribe").click()
    expect(page.locator("#facts")).to_contain_text("English")
    # The browser's own noise suppression and gain stand between the file and the page.
    assert "inside your ear" in plain(written(page))
    assert len(read_audio(download(page, "Audio", tmp_path))) > 6 * 16000


@pytest.mark.slow
def test_failures_say_why(page, server):
    choose(page, f"{MARKUP}.mp3", b"no recording", until="Failed")
    expect(page.locator("#failure")).to_contain_text(f"{MARKUP}.mp3: is ")
    choose(page, "large.wav", bytes(20_000_001), until="Failed")
    expect(page.locator("#failure")).to_contain_text("limit of 20 MB")
    other = page.context.new_page()
    other.goto(server.url)
    enter_key(other, "wrong")
    expect(other.get_by_text("does not know that key")).to_be_visible()


@pytest.mark.slow
def test_speakers_on_one_microphone(browser, speaker_model, samples, tmp_path):
    def rttm_speakers():
        return {line.split()[7] for line in download(page, "RTTM", tmp_path).read_text("utf-8").splitlines()}

    SEGMENTATION.file()
    flags = ("--speaker-model", speaker_model, "--beam-size", 1, "--language", "en", "--threads", 1)
    with Server(*flags) as server, browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        page = visit(context.new_page(), server)
        page.get_by_text("More options").click()
        page.get_by_label("Tell speakers apart").select_option("voices")
        page.get_by_label("How many people speak").fill("2")
        choose(page, "talk.wav", wav(np.concatenate([samples, soxr.resample(samples, 16_000, 21_600)])))
        expect(page.locator(".speaker:visible")).to_have_text(["Speaker 1", "Speaker 2"])
        page.get_by_label("Name of Speaker 2").fill("Guest")
        assert rttm_speakers() == {"Speaker_1", "Guest"}
        button(page, "Merge two").click()
        button(page, "Merge").click()
        assert rttm_speakers() == {"Guest"}
