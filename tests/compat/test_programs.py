"""Programs from PyPI that are built on faster-whisper, with only its import redirected."""

import asyncio
import json
import subprocess
import sys

import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info

from tests.support.s3_server import answers, unused_port
from tests.support.sample_text import SAMPLE_WORDS, words
from tests.support.waiting import wait_until


def redirected(program, *arguments):
    """The command's own entry point, in a process where faster-whisper's engine cannot be imported."""
    code = f"""
import sys, stapes.compat
from importlib.metadata import entry_points
sys.modules["ctranslate2"] = None
stapes.compat.redirect()
entry_points(group="console_scripts")[{program!r}].load()()
"""
    return [sys.executable, "-c", code, *map(str, arguments)]


@pytest.mark.parametrize(
    "flags", [(), ("--batched", "True", "--word_timestamps", "True")], ids=["plain", "batched"]
)
def test_whisper_ctranslate2(sample, tmp_path, flags):
    command = redirected("whisper-ctranslate2", sample, "--model", "tiny", "--output_dir", tmp_path, *flags)
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stderr) == (0, "")
    assert "Detected language 'English'" in run.stdout
    assert words((tmp_path / "hello.txt").read_text()) == SAMPLE_WORDS
    assert "-->" in (tmp_path / "hello.srt").read_text()
    segments = json.loads((tmp_path / "hello.json").read_text())["segments"]
    timed = [word["word"] for segment in segments for word in segment["words"] or ()]
    assert words("".join(timed)) == (SAMPLE_WORDS if flags else [])


async def converse(port, pcm):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Describe().event())
        info = Info.from_event(await client.read_event())
        shape = {"rate": 16000, "width": 2, "channels": 1}
        for event in (
            Transcribe(language="en"),
            AudioStart(**shape),
            AudioChunk(audio=pcm, **shape),
            AudioStop(),
        ):
            await client.write_event(event.event())
        return info, Transcript.from_event(await client.read_event())


def test_wyoming_faster_whisper(samples, tmp_path):
    port = unused_port()
    flags = ["--model", "tiny", "--uri", f"tcp://127.0.0.1:{port}", "--data-dir", tmp_path]
    pcm = (samples * 32767).astype("<i2").tobytes()
    with subprocess.Popen(
        redirected("wyoming-faster-whisper", *flags, "--stt-library", "faster-whisper")
    ) as server:
        try:
            wait_until(lambda: server.poll() is not None or answers(port))
            info, transcript = asyncio.run(asyncio.wait_for(converse(port, pcm), 300))
        finally:
            server.kill()
    assert {"en", "fr", "zh"} <= set(info.asr[0].models[0].languages)
    assert words(transcript.text) == SAMPLE_WORDS
