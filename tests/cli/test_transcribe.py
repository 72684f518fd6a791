"""The command as a user runs it: in its own process, with the tiny model."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import wave
from pathlib import Path

import pytest

from stapes.checkpoints import locate

WORDS = "smallest bone in your body"
STAPES = [sys.executable, "-m", "stapes"]
TINY = ["--model", "tiny", "--language", "en", "--beam-size", "1"]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes, limits or signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices and file names")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample, "a.wav")
    return tmp_path


def run(*arguments, model=TINY, env=None, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | settings
    command = [*STAPES, *model, *arguments]
    return subprocess.run(command, encoding="utf-8", env=os.environ | (env or {}), **settings)


def complaints(done):
    """Standard error, less the warning of a build that has no kernels."""
    return [line for line in done.stderr.splitlines() if "NumPy" not in line]


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def repeat_sample(path, times):
    with wave.open("a.wav") as short, wave.open(path, "wb") as long:
        long.setparams(short.getparams())
        long.writeframes(short.readframes(short.getnframes()) * times)


def test_prints_the_words_and_imports_no_bar():
    done = run("transcribe", "a.wav", "--model", "tiny", model=[], env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert WORDS in done.stdout
    assert [line for line in complaints(done) if not line.startswith("import time:")] == []
    assert " rich" not in done.stderr


def test_reads_standard_input_and_reports_when_verbose():
    with Path("a.wav").open("rb") as audio:
        done = run("--verbose", "-", "--format", "srt", "--threads", "1", stdin=audio)
    assert done.stdout.startswith("1\n00:00:0")
    assert WORDS in done.stdout
    for fact in (
        "engine native",
        "kernels",
        "precision",
        "threads 1",
        "loaded in",
        "encode",
        "real-time factor",
    ):
        assert fact in done.stderr


def test_a_warning_is_one_plain_line():
    Path("cut.wav").write_bytes(Path("a.wav").read_bytes()[:-20_000])
    done = run("cut.wav")
    (line,) = complaints(done)
    assert line.startswith("stapes: warning: cut.wav")
    assert done.returncode == 0
    assert WORDS in done.stdout


def test_bad_files_do_not_stop_the_others():
    Path("text.wav").write_text("not a recording")
    Path("empty.wav").touch()
    shutil.copy("a.wav", "z.wav")
    done = run("gone.wav", "*.wav")
    assert done.returncode == 1
    assert [line.split(": ")[2] for line in complaints(done)] == ["gone.wav", "empty.wav", "text.wav"]
    first, second = done.stdout.split("\n\n")
    assert first.startswith("==> a.wav <==\n")
    assert second.startswith("==> z.wav <==\n")
    assert WORDS in first
    assert WORDS in second


@linux_only
def test_several_json_transcripts_are_utf8_json_lines_whatever_the_names():
    odd = os.fsdecode(b"caf\xe9\x1b.wav")
    shutil.copy("a.wav", odd)
    shutil.copy("a.wav", "耳.wav")
    done = run(odd, "耳.wav", "鼻.wav", "-f", "json", env={"PYTHONIOENCODING": "cp1252"})
    documents = [json.loads(line) for line in done.stdout.splitlines()]
    assert [document["file"] for document in documents] == ["caf\\xe9\\x1b.wav", "耳.wav"]
    assert all(WORDS in document["text"] for document in documents)
    assert "鼻.wav" in done.stderr


def test_output_dir_gets_each_format_of_each_input():
    shutil.copy("a.wav", "A.flac")
    done = run("a.wav", "A.flac", "--output-dir", "out/new", "--format", "srt,json")
    assert (done.returncode, done.stdout) == (0, "")
    assert names("out/new") == ["A.flac.json", "A.flac.srt", "a.wav.json", "a.wav.srt"]
    assert WORDS in Path("out/new/a.wav.srt").read_text()
    assert WORDS in json.loads(Path("out/new/A.flac.json").read_text())["text"]


def test_a_file_to_load_is_never_taken_for_a_models_name():
    done = run("--load", "tiny", "--audio", "a.wav", model=[])
    assert (done.returncode, done.stdout) == (1, "")
    assert complaints(done) == ["stapes: error: tiny: no such file or folder"]


def test_qoras_flags_leave_french_as_french(speech):
    french = next(
        row for row in speech("multilingual") if (row["language"], row["corpus"]) == ("fr", "fleurs")
    )
    flags = ["--model-path", locate("tiny").path, "--beam-size", "1", "--format", "json"]
    assert json.loads(run("--audio", french["audio"], model=flags).stdout)["language"] == "fr"


def test_a_saved_model_runs_alone():
    assert run("--save", "model.qora-stt", model=["--model", "tiny"]).returncode == 0
    assert Path("model.qora-stt").read_bytes()[:4] == b"GGUF"
    line = "--load model.qora-stt --audio a.wav --output t.out --save copy.bin"
    done = run(*line.split(), model=[], env={"HF_HOME": "nowhere", "HF_HUB_OFFLINE": "1"})
    assert (done.returncode, done.stdout) == (0, "")
    assert WORDS in Path("t.out").read_text()
    # The headers differ in the model's name.
    copy, saved = (Path(name).read_bytes()[-76_000_000:] for name in ("copy.bin", "model.qora-stt"))
    assert hash(copy) == hash(saved)


@posix_only
def test_dev_stdout_appends_to_a_redirected_file():
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        assert run("a.wav", "--output", "/dev/stdout", stdout=log).returncode == 0
    assert Path("log").read_text().startswith("before\nThe " + WORDS)


@posix_only
def test_writes_into_a_fifo():
    os.mkfifo("pipe.vtt")
    with os.fdopen(os.open("pipe.vtt", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert run("a.wav", "--output", "pipe.vtt").returncode == 0
        text = reader.read()
    assert text.startswith("WEBVTT")
    assert WORDS in text


@posix_only
def test_a_file_that_cannot_be_written_is_printed_instead(folder):
    import resource

    assert run("a.wav", "--output", "t.txt").returncode == 0  # also fills the cache, which the limit forbids
    Path("t.txt").write_text("old")
    done = run(
        "a.wav", "--output", "t.txt", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))
    )
    assert done.returncode == 1
    assert WORDS in done.stdout
    assert "t.txt: cannot write" in done.stderr
    assert Path("t.txt").read_text() == "old"
    assert names(folder) == ["a.wav", "t.txt"]


@linux_only
def test_a_full_standard_output_sends_the_words_to_standard_error():
    with Path("/dev/full").open("w") as full:
        done = run("a.wav", stdout=full)
    assert done.returncode == 1
    assert "standard output: cannot write" in complaints(done)[0]
    assert WORDS in complaints(done)[1]
    assert "Exception" not in done.stderr


@posix_only
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = run("a.wav", stdout=pipe)
    assert (done.returncode, complaints(done)) == (1, [])


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_leaves_no_file(number, folder):
    repeat_sample("long.wav", 300)
    with subprocess.Popen(
        [*STAPES, *TINY, "long.wav", "--output", "t.srt", "--verbose"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a shell's background jobs ignore SIGINT
    ) as process:
        next(line for line in process.stderr if line.startswith("device"))
        time.sleep(0.3)
        process.send_signal(number)
        assert process.stderr.read() == ""
    assert process.returncode in (-number, 128 + number)
    assert set(names(folder)) - {".stapes-resume"} == {"a.wav", "long.wav"}


@posix_only
def test_a_killed_run_continues_where_it_stopped(folder):
    # The copies lie far apart, so that the model is not tempted to loop.
    with wave.open("a.wav") as short, wave.open("long.wav", "wb") as long:
        long.setparams(short.getparams())
        clip = short.readframes(short.getnframes())
        long.writeframes(clip.ljust(25 * short.getframerate() * 2, b"\0") * 8)
    # Conditioning makes the windows finish one by one, which leaves time for the kill.
    line = [
        "long.wav",
        "--output",
        "t.json",
        "--vad",
        "off",
        "--condition-on-previous-text",
        "--threads",
        "1",
    ]
    with subprocess.Popen([*STAPES, *TINY, *line]) as process:
        while process.poll() is None and not any(p.stat().st_size for p in folder.glob(".stapes-resume/*")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    done = run(*line)
    assert done.returncode == 0
    assert "long.wav: continuing from" in done.stderr
    segments = json.loads(Path("t.json").read_text())["segments"]
    assert [segment["id"] for segment in segments] == list(range(len(segments)))
    assert sum(WORDS in segment["text"] for segment in segments) == 8
    assert names(folder) == ["a.wav", "long.wav", "t.json"]


@linux_only
def test_a_terminal_gets_a_bar_that_makes_way_for_the_words():
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*STAPES, *TINY, "-"],
        stdin=subprocess.PIPE,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        while b"0:00" not in shown:  # the recording is held back until the bar is up
            shown += os.read(screen, 4096)
        process.stdin.write(Path("a.wav").read_bytes())
        process.stdin.close()
        while WORDS.encode() not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert b"\x1b[2KThe " + WORDS.encode() in shown  # on a line that was just erased
