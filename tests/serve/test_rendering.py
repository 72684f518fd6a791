"""Writing a transcript that a client sent: it stops when the client leaves, and no input is dear."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.requests import Request

import stapes
from stapes.errors import CancelledError
from stapes.serve import rendering
from stapes.serve.errors import ApiError
from stapes.writers.subtitles import SrtWriter
from tests.support.waiting import PATIENCE_S

SCORES = {"avg_logprob": 0, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0}


def document(count=1, **fields):
    segment = {"id": 0, "start": 0, "end": 2, "text": " Hello there.", "tokens": [], **SCORES} | fields
    summary = {"language": "en", "language_probability": None, "duration": 2}
    return json.dumps({"segments": [segment] * count, **summary}).encode()


@pytest.mark.parametrize("format", ["txt", "srt", "json", "html", "docx"])
def test_it_is_written_as_the_library_writes_it(format):
    result = rendering.parse_transcript(document(3, speaker="Ann"))
    assert rendering.render(result, format, threading.Event()) == stapes.render(result, format)


@pytest.mark.parametrize("format", ["srt", "docx"])
def test_the_work_stops_when_the_client_leaves(format):
    result = rendering.parse_transcript(document(3))

    async def receive():
        return {"type": "http.disconnect"}

    def work(cancel):
        assert cancel.wait(PATIENCE_S)
        return rendering.render(result, format, cancel)

    with ThreadPoolExecutor(1) as threads, pytest.raises(CancelledError):
        service, request = SimpleNamespace(threads=threads), Request({"type": "http"}, receive)
        asyncio.run(rendering.while_connected(service, request, work))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"speaker": "n" * 201}, "200 characters"),
        ({"end": 1e10}, "a time that no recording"),
        ({"words": [{}] * 1000}, "segments.0.words.0.word"),
    ],
)
def test_what_is_refused(fields, words):
    with pytest.raises(ApiError, match=words):
        rendering.parse_transcript(document(**fields))


@pytest.mark.parametrize("timed", [False, True])
def test_a_very_long_line_is_laid_out_in_pieces(monkeypatch, timed):
    said = [f" word{n}" for n in range(500)]
    words = [{"word": word, "start": n, "end": n + 1, "probability": 1} for n, word in enumerate(said)]
    result = rendering.parse_transcript(document(text="".join(said), end=500, words=words if timed else None))
    lengths, add = [], SrtWriter.add
    monkeypatch.setattr(SrtWriter, "add", lambda self, one: lengths.append(len(one.text)) or add(self, one))
    subtitles = rendering.render(result, "srt", threading.Event())
    assert re.findall(r"word\d+", subtitles) == result.text.split()
    assert re.findall(r"--> (.*)", subtitles)[-1] == "00:08:20,000"
    assert len(lengths) == 3 and max(lengths) <= 1500
