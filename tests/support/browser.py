"""Using the web page in a browser, with a real transcription or a scripted one."""

import json
import shutil

import numpy as np
from playwright.sync_api import expect

from tests.support.serving import wav
from tests.support.waiting import PATIENCE_S

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
KEY = "c2VjcmV0/+=%41"  # not a valid WebSocket subprotocol as it stands
MARKUP = "<img src=x onerror='alert(1)'> & <b>co"
WORD_S = 0.4

expect.set_options(timeout=1000 * PATIENCE_S)


def segment(text, start, speaker=None):
    """As the server sends one. A word that is written with a ~ is doubtful."""
    words = [
        {"word": f" {word.lstrip('~')}", "probability": 0.2 if word.startswith("~") else 0.9}
        | {"start": round(start + WORD_S * place, 3), "end": round(start + WORD_S * (place + 1), 3)}
        for place, word in enumerate(text.split())
    ]
    scores = dict.fromkeys(["avg_logprob", "no_speech_prob", "compression_ratio", "temperature"], 0.0)
    return scores | {
        "id": 0,
        "start": start,
        "end": words[-1]["end"],
        "text": "".join(word["word"] for word in words),
        "tokens": [1, 2],
        "doubtful": False,
        "language": "en",
        "speaker": speaker,
        "words": words,
    }


def script(*texts):
    """Segments that follow each other with no pause. "Ann: text" has a speaker."""
    segments = []
    for speaker, _, text in (one.rpartition(": ") for one in texts):
        segments.append(segment(text, segments[-1]["end"] if segments else 0.0, speaker or None))
    return segments


def events(segments, duration=None):
    """The server's answer to a recording, which is cut off unless it has a duration."""
    speakers = list(dict.fromkeys(one["speaker"] for one in segments if one["speaker"]))
    summary = {"language": "en", "language_probability": None, "duration": duration, "speakers": speakers}
    sent = [{"type": "segment", "segment": one} for one in segments]
    sent += [{"type": "done", "summary": summary, "warnings": []}] if duration else []
    return "".join(f"data: {json.dumps(event)}\n\n" for event in sent)


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def visit(page, server):
    page.goto(server.url)
    if server.key:
        enter_key(page, server.key)
    expect(page.locator("#choose")).to_be_enabled()
    return page


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def choose(page, name, audio, until="English"):
    page.set_input_files("#files", as_file(name, audio))
    expect(page.locator("#title")).to_have_text(name)
    expect(page.locator("#facts")).to_contain_text(until)


def scripted(page, segments, name="talk.wav", audio=None):
    """Add a recording, silent by default, for which the server seems to give these segments."""
    duration = segments[-1]["end"] + 2
    page.route("**/page/transcribe", lambda route: route.fulfill(body=events(segments, duration)), times=1)
    choose(page, name, audio or wav(np.zeros(round(16000 * duration))))
    wait_for_sound(page)


def wait_for_sound(page):
    expect(page.locator("#audio")).to_have_attribute("data-exact", "true")
    wait_for(page, "audio.readyState > 0")


def wait_for(page, expression):
    """Playwright's own `wait_for_function` needs `eval`, which the page's policy forbids."""
    for _ in range(20 * PATIENCE_S):
        if page.evaluate(f"async () => {expression}"):
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"{expression} never came true")


def wait_until_saved(page):
    wait_for(page, "!(await import('./static/library.js')).hasUnsaved()")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def word(page, text):
    return page.locator("#lines").get_by_text(text, exact=True)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, selector):
    for _ in range(60):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {selector}")


def retype(page, index, text):
    page.locator(".line .edit").nth(index).click()
    page.get_by_label("Corrected text").fill(text)
    page.keyboard.press("Enter")


def expect_lines(page, *texts):
    expect(page.locator(".text")).to_have_text(list(texts))


def download(page, format, folder):
    button(page, "Download").click()
    with page.expect_download() as started:
        page.get_by_role("dialog").get_by_text(format, exact=True).click()
    page.keyboard.press("Escape")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def saved_segments(page, folder):
    return json.loads(download(page, "JSON", folder).read_bytes())["segments"]


def stored_count(page, name):
    """The number of records in one of the stores of the browser's database."""
    return page.evaluate(
        """name => new Promise((resolve) => {
            indexedDB.open("stapes").onsuccess = ({ target: { result: database } }) => {
                database.transaction(name).objectStore(name).count().onsuccess = (event) => {
                    database.close();
                    resolve(event.target.result);
                };
            };
        })""",
        name,
    )
