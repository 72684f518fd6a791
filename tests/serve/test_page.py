"""The web page in headless Chromium, against a real server that needs a key."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import stapes
from stapes.audio import read_audio
from stapes.datasets.loading import read_rows
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, Server, call, wav
from tests.support.waiting import PATIENCE_S

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
KEY = "c2VjcmV0/+=%41"  # not a valid WebSocket subprotocol as it stands
MARKUP = "<img src=x onerror='alert(1)'> & <b>co"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]
expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")
def server():
    with Server("--max-upload", 5, key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def browser(samples, tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "speech.wav"
    microphone.write_bytes(wav(np.concatenate([np.zeros(16000), samples, np.zeros(16000)])))
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *flags])


@pytest.fixture
def page(browser, server):
    """With the key typed in. No test may leave an error, break the page's policy, or reach another site."""
    with browser.new_context(permissions=["microphone"]) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        page, errors, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: errors.append(line.text) if "Policy" in line.text else None)
        page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
        page.goto(server.url)
        enter_key(page, KEY)
        expect(page.get_by_role("button", name="Choose files")).to_be_enabled()
        yield page
    assert not errors
    assert all(address.startswith(server.url) for address in addresses)


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def choose(page, name, audio, until="English"):
    page.set_input_files("#files", {"name": name, "mimeType": "audio/wav", "buffer": audio})
    expect(page.locator("#title")).to_have_text(name)
    expect(page.locator("#facts")).to_contain_text(until)


def download(page, label, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=label, exact=True).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def written(page):
    return " ".join(page.locator(".text").all_text_contents())


def wait_until_saved(page):
    while page.evaluate("async () => (await import('./static/store.js')).hasUnsaved()"):
        page.wait_for_timeout(50)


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

    word = next(word for one in expected.segments for word in one.words if word.word == " carries")
    page.evaluate("() => { audio.addEventListener('seeking', () => (window.sought = audio.currentTime)) }")
    page.get_by_text("carries", exact=True).click()
    expect(page.locator("#clock")).to_have_text("0:06 / 0:06")  # it has played to the end
    assert page.evaluate("sought") == pytest.approx(word.start, abs=0.1)

    for format in ("txt", "srt", "vtt", "tsv", "json"):
        path = download(page, format.upper(), tmp_path)
        assert (path.name, path.read_text("utf-8")) == (f"hello.{format}", stapes.render(expected, format))


def test_correcting_by_keyboard(page, model, sample, tmp_path):
    choose(page, "hello.wav", sample.read_bytes())
    while not page.evaluate("document.activeElement.matches('.text')"):
        page.keyboard.press("Tab")
    for key in ("ArrowRight", "ArrowRight", "e"):
        page.keyboard.press(key)
    page.keyboard.type("very tiniest")
    page.keyboard.press("Enter")
    corrected = SENTENCE.replace("smallest", "very tiniest")
    page.keyboard.press("e")
    page.keyboard.type("oops")
    page.keyboard.press("Escape")
    assert plain(written(page)) == corrected

    wait_until_saved(page)
    page.reload()
    expect(page.locator("#facts")).to_contain_text("1 line corrected")
    expect(page.locator("#clock")).to_have_text("0:00 / 0:06")
    for label in ("TXT", "VTT", "TSV"):
        assert "very tiniest" in download(page, label, tmp_path).read_text("utf-8")
    first, very, tiniest, *rest = json.loads(download(page, "JSON", tmp_path).read_bytes())["segments"][0][
        "words"
    ]
    _, smallest, *others = model.transcribe(sample, word_timestamps=True).segments[0].words
    assert (very["start"], tiniest["end"]) == pytest.approx((smallest.start, smallest.end), abs=0.001)
    assert first["end"] <= very["start"] < very["end"] == tiniest["start"] < tiniest["end"]
    assert [word["start"] for word in rest] == pytest.approx([word.start for word in others], abs=0.001)

    (data := tmp_path / "data").mkdir()
    download(page, "SRT", data)
    shutil.copy(sample, data)
    assert plain(" ".join(row.text for row in read_rows(data))) == corrected

    with page.expect_event("dialog", lambda dialog: dialog.dismiss() or "corrections" in dialog.message):
        page.get_by_role("button", name="Remove hello.wav").click()
    page.get_by_role("button", name="Correct the line").first.click()
    page.get_by_role("button", name="Restore").click()
    page.get_by_role("button", name="Done").click()
    assert plain(written(page)) == SENTENCE
    page.get_by_role("button", name="Remove hello.wav").click()
    expect(page.locator("#welcome")).to_be_visible()


def test_a_dialogue_at_a_phones_width_with_markup_everywhere(page, samples, tmp_path):
    page.set_viewport_size({"width": 340, "height": 700})
    page.get_by_text("More options").click()
    page.get_by_label("A speaker on each channel").check()
    choose(page, f"{MARKUP}{'w' * 80}.wav", call(samples))
    expect(page.locator(".speaker:visible")).to_have_text(["Speaker 1", "Speaker 2"])
    page.get_by_label("Name of Speaker 2").fill(MARKUP)
    page.get_by_role("button", name="Correct the line").first.click()
    page.get_by_label("Corrected text").fill(MARKUP + "w" * 80)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.keyboard.press("Enter")
    expect(page.locator(".text").first).to_have_text(MARKUP + "w" * 80)
    expect(page.locator(".speaker:visible").last).to_have_text(MARKUP)
    assert page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert json.loads(download(page, "JSON", tmp_path).read_bytes())["speakers"] == ["Speaker 1", MARKUP]
    assert "<img" not in download(page, "VTT", tmp_path).read_text("utf-8")


def test_recording_with_live_captions(page, tmp_path):
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#said")).to_contain_text("you hear")
    page.get_by_role("button", name="Stop and transcribe").click()
    expect(page.locator("#facts")).to_contain_text("English")
    # The browser's own noise suppression and gain stand between the file and the page.
    assert "inside your ear" in plain(written(page))
    assert len(read_audio(download(page, "Audio", tmp_path))) > 6 * 16000


def test_failures_say_why(page, server):
    choose(page, f"{MARKUP}.mp3", b"no recording", until="Failed")
    expect(page.locator("#failure")).to_contain_text(f"{MARKUP}.mp3: is ")
    choose(page, "large.wav", bytes(5_000_001), until="Failed")
    expect(page.locator("#failure")).to_contain_text("limit of 5 MB")
    other = page.context.new_page()
    other.goto(server.url)
    enter_key(other, "wrong")
    expect(other.get_by_text("does not know that key")).to_be_visible()


def test_doubtful_words_in_a_long_transcript_that_is_cut_off(page):
    def segment(index):
        words = [
            {"word": f" w{index}.{place}", "start": 4 * index + place, "end": 4 * index + place + 1}
            | {"probability": 0.2 if (index, place) in ((3, 1), (899, 2)) else 0.9}
            for place in range(4)
        ]
        return {"start": 4 * index, "end": 4 * index + 4, "text": "", "speaker": None, "words": words}

    events = "".join(
        f"data: {json.dumps({'type': 'segment', 'segment': segment(n)})}\n\n" for n in range(900)
    )
    page.route("**/page/transcribe", lambda route: route.fulfill(body=events))
    choose(page, "hour.wav", wav([]), until="Failed")
    expect(page.locator("mark.word")).to_have_text(["w3.1", "w899.2"])
    page.get_by_role("button", name="Next of 2 doubtful words").click()
    expect(page.locator(".cursor")).to_have_text("w3.1")
    page.keyboard.press("n")
    expect(page.get_by_text("w899.2", exact=True)).to_be_in_viewport()
    assert page.locator("#lines [tabindex='0']").count() == 2


@pytest.mark.parametrize(
    ("before", "after", "starts"),
    [([" a", " b", " c"], " a c d", [0, 2, 3]), (["今日", "は", "晴れ。"], "今日は雨。", [0, 0.5, 1, 2])],
)
def test_a_correction_keeps_the_times_of_the_other_words(page, before, after, starts):
    words = [{"word": word, "start": index, "end": index + 1} for index, word in enumerate(before)]
    script = "async ([segment, text]) => (await import('./static/retime.js')).retime(segment, text)"
    retimed = page.evaluate(script, [{"start": 0, "end": 4, "words": words}, after])
    assert ("".join(word["word"] for word in retimed), [word["start"] for word in retimed]) == (after, starts)
