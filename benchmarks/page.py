"""How quickly the web page opens a long transcript, and takes each keystroke, in headless Chromium.

The transcript has LibriSpeech's words at 170 a minute, in lines of 12, with three speakers and a tenth of the
words doubtful. Each time is given as it passed, and as the CPU time of all the browser's
processes, which a busy machine does not lengthen. The status is 1 if, by both measures, opening takes 2 s
or a keystroke 50 ms.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import psutil
from common import argument_parser
from playwright.sync_api import Page, sync_playwright
from server import KEY, serving

MOST_OPENING_MS, MOST_KEYSTROKE_MS = 2000, 50
WORD_S, LINE_WORDS = 60 / 170, 12
PAINTED = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
HAS_LINES = """new Promise(function look(resolve) {
    document.querySelector(".line") ? resolve() : setTimeout(look, 10, resolve);
})"""


def transcript(hours: float, speech: Path) -> dict[str, Any]:
    rows = (speech / "librispeech" / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
    texts = cycle(word for row in rows for word in json.loads(row)["text"].lower().split())
    chance, segments = random.Random(0), []
    for line in range(int(3600 * hours / WORD_S / LINE_WORDS)):
        words = [
            {"word": f" {text}", "start": place * WORD_S, "end": (place + 1) * WORD_S}
            | {"probability": 0.3 if chance.random() < 0.1 else 0.9}
            for place, text in enumerate(islice(texts, LINE_WORDS), line * LINE_WORDS)
        ]
        text, speaker = "".join(word["word"] for word in words), f"Speaker {chance.randint(1, 3)}"
        times = {"start": words[0]["start"], "end": words[-1]["end"]}
        segments.append(times | {"text": text, "speaker": speaker, "words": words})
    return {"language": "en", "duration": 3600 * hours, "segments": segments}


def write_silence(path: Path, hours: float) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("flac", rate=16000, layout="mono")
        for minute in range(round(60 * hours)):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 960_000), np.int16), layout="mono")
            frame.rate, frame.pts = 16000, 960_000 * minute
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def measure(page: Page) -> bool:
    def clocks() -> np.ndarray:
        """Return the time, and the CPU time of the browser's processes, in milliseconds."""
        browser = [one for one in psutil.Process().children(recursive=True) if "chrom" in one.name()]
        return 1000 * np.array([time.perf_counter(), sum(sum(one.cpu_times()[:4]) for one in browser)])

    def trial(name: str, act: Callable[[Any], object], inputs: Sequence[Any]) -> float:
        before = clocks()
        for one in inputs:
            act(one)
            page.evaluate(PAINTED)
        passed, cpu = (clocks() - before) / len(inputs)
        print(f"| {name} | {passed:.0f} | {cpu:.0f} |", flush=True)
        return float(passed)

    def reload(_: int) -> None:
        page.reload(wait_until="commit")
        page.evaluate(HAS_LINES)

    print("| Step | Mean time, ms | Mean CPU time, ms |\n| --- | --- | --- |")
    opening = trial("Loading the page, until the lines are painted", reload, range(5))
    page.locator(".line .edit").last.click()
    keystroke = trial("A keystroke in a line", page.keyboard.type, " and some more words that were left out")
    page.keyboard.press("Enter")
    trial("Going to the next doubtful word", page.keyboard.press, "n" * 20)
    page.keyboard.press("Control+f")
    trial("A keystroke in Find", page.keyboard.type, "the other")
    page.keyboard.press("Escape")
    page.get_by_label("Name of Speaker 1").focus()
    trial("A keystroke in a speaker's name", page.keyboard.type, "Interviewer")
    return opening < MOST_OPENING_MS and keystroke < MOST_KEYSTROKE_MS


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--hours", type=float, default=3, help="default: 3")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        serving("tiny", 1, Path(name)) as server,
        sync_playwright() as playwright,
    ):
        files = [Path(name, "talk.json"), Path(name, "talk.flac")]
        files[0].write_text(json.dumps(transcript(arguments.hours, arguments.speech)), encoding="utf-8")
        write_silence(files[1], arguments.hours)
        # With a profile, the browser's database is on the disk, as a user's is.
        browser = playwright.chromium.launch_persistent_context(
            Path(name, "profile"), executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        browser.set_extra_http_headers({"Authorization": f"Bearer {KEY}"})
        browser.set_default_timeout(600_000)
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{server.port}")
        page.locator("#choose:enabled").wait_for()
        page.set_input_files("#files", files)
        page.locator("#audio[data-exact=true]").wait_for(state="attached")
        return 0 if measure(page) else 1


if __name__ == "__main__":
    sys.exit(main())
