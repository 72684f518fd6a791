"""`listen`, `dictate` and `record` through a real sound server, and into a real window."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest

from stapes.audio import read_audio
from stapes.datasets.loading import read_rows
from stapes.desktop.programs import type_text
from tests.support.desktop import FIRST_CLAUSE_S, display, need, sound_server, window
from tests.support.sample_text import plain
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

TINY = ("--model", "tiny", "--language", "en", "--threads", "1")
BY_HAND = ("dictate", *TINY, "--pause", "none")
CLAUSE = "the smallest bone in your body sits inside your ear"


@pytest.fixture(scope="module")
def desktop(model):
    with sound_server() as desktop:
        yield desktop


@pytest.fixture(scope="module")
def screen():
    with display() as name:
        yield name


@pytest.fixture(scope="module")
def clause(samples):
    return np.pad(samples[: round(FIRST_CLAUSE_S * 16000)], (0, 4000))


@pytest.fixture(scope="module")
def words(clause):
    """The first three."""
    return np.pad(clause[:20400], (0, 4000))


def warm(desktop):
    (status := desktop.stapes("dictate", "--status")).end()
    return [int(number) for number in re.findall(r"process (\d+)", status.out)]


def dictate(desktop, samples, *flags, **settings):
    """Press the hotkey, speak, and press it again."""
    first = desktop.stapes(*BY_HAND, *flags, **settings)
    first.says("listening to")
    desktop.play(samples)
    second = desktop.stapes("dictate")
    assert (second.end(), second.out, second.err) == (0, "", "")
    return first.end(), first


def test_microphones_are_listed_and_a_wrong_name_is_told_them(desktop):
    listing, wrong = (
        desktop.stapes("listen", "--list-microphones"),
        desktop.stapes("listen", "--microphone", "x9"),
    )
    assert listing.end() == 0 and "Desk Microphone  (default)\n" in listing.out
    assert wrong.end() == 1 and re.fullmatch(r"stapes: error: .*'x9'.*'Desk Microphone'.*\n", wrong.err)


def test_two_speakers_and_ctrl_c(desktop, samples, words, tmp_path):
    listen = desktop.stapes("listen", *TINY, "--system-audio", "--output", tmp_path / "call.json")
    listen.says("listening to")
    desktop.play(words)
    desktop.play(samples[round(FIRST_CLAUSE_S * 16000) :], "speakers")
    listen.process.send_signal(signal.SIGINT)
    assert listen.end() == 0, listen.err
    saved = json.loads((tmp_path / "call.json").read_text(encoding="utf-8"))
    said = [f"{one['speaker']} {plain(one['text'])}" for one in saved["segments"]]
    assert said == ["Me the smallest bone", "Others and it carries every word that you hear"]
    assert sorted(map(plain, listen.out.splitlines())) == list(map(plain, said))


def test_an_unplugged_microphone_gets_one_line_and_the_words_are_kept(desktop, words, tmp_path):
    headset = desktop.plug("usb", "USB Headset")
    listen = desktop.stapes("listen", *TINY, "--microphone", "headset", "--output", tmp_path / "kept.txt")
    listen.says("listening to USB Headset")
    desktop.play(words)
    desktop.unplug(headset)
    assert listen.end() == 1
    assert listen.err.splitlines()[1:] == [
        "stapes: error: USB Headset: the device was unplugged, or has stopped"
    ]
    assert (
        plain(listen.out) == plain((tmp_path / "kept.txt").read_text(encoding="utf-8")) == "the smallest bone"
    )


def test_dictation_is_typed_into_a_window_by_a_private_process(desktop, screen, clause, tmp_path):
    need("xdotool")
    with window(screen, tmp_path) as held:
        status, first = dictate(desktop, clause, "--to", "type", env={"DISPLAY": screen})
        assert (status, first.out) == (0, ""), first.err
        wait_until(lambda: plain(held()) == CLAUSE)
    assert len(warm(desktop)) == 1
    assert (desktop.folder / "stapes").stat().st_mode & 0o777 == 0o700


def test_text_is_typed_as_text(screen, tmp_path, monkeypatch):
    need("xdotool")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("DISPLAY", screen)
    text = f"--help $(touch {tmp_path}/ran) `id`; \"a\" 'b' \\n key Return"
    with window(screen, tmp_path) as held:
        type_text(f"{text}\nend\x1b")
        assert wait_until(lambda: held().endswith("end") and held()) == f"{text} end"
    assert not (tmp_path / "ran").exists()


def test_with_no_typing_tool_the_text_is_not_lost(desktop, screen, words, tmp_path):
    need("xclip")
    for program in ("pactl", "xclip"):
        (tmp_path / program).symlink_to(shutil.which(program))
    status, first = dictate(desktop, words, "--to", "type", env={"DISPLAY": screen, "PATH": str(tmp_path)})
    (line,) = re.findall("stapes: error: .*", first.err)
    assert status == 1 and "xdotool is not installed" in line
    copied = desktop.run("xclip", "-display", screen, "-selection", "clipboard", "-out").stdout.decode()
    (kept,) = (desktop.folder / "stapes" / "dictation").glob("*.txt")
    assert str(kept) in line and plain(copied) == "the smallest bone"
    assert first.out == kept.read_text(encoding="utf-8") == f"{copied}\n"


def test_a_pause_ends_it_and_a_killed_process_loses_nothing(desktop, clause):
    first = desktop.stapes("dictate", *TINY, "--pause", "1")
    first.says("listening to")
    (process,) = wait_until(lambda: warm(desktop))
    killer = threading.Timer(2.0, os.kill, [process, signal.SIGKILL])
    killer.start()
    desktop.play(clause)
    killer.join()
    assert (first.end(), plain(first.out)) == (0, CLAUSE), first.err
    assert warm(desktop) not in ([], [process])


def test_presses_in_a_race_start_and_end_one_recording(desktop):
    presses = [desktop.stapes(*BY_HAND) for _ in range(2)]
    assert sorted(press.end() for press in presses) == [0, 1]  # with nothing to deliver
    assert sum(press.err.count("listening to") for press in presses) == 1


def test_other_options_get_another_process_which_ends_when_idle(desktop, words):
    first = desktop.stapes(*BY_HAND, "--adapter", desktop.folder / "missing")
    assert first.end() == 1 and "missing" in first.err.splitlines()[-1]
    status, first = dictate(desktop, words, "--idle", "0")
    assert (status, plain(first.out)) == (0, "the smallest bone")
    wait_until(lambda: not list((desktop.folder / "stapes").glob("*.card")))
    assert not warm(desktop)


def test_recording_with_a_retake_and_on_another_day(desktop, model, words, tmp_path):
    sentences, folder = tmp_path / "sentences.txt", tmp_path / "voice"
    sentences.write_text("The smallest bone.\r\n\r\nLe plus petit os, déjà.\r\n", encoding="utf-16")

    def record():
        return desktop.stapes(
            "record", sentences, "--output", folder, "--language", "english", stdin=subprocess.PIPE
        )

    def take(command, samples):
        before = command.err.count("speak now")
        command.process.stdin.write(b"\n")
        command.says("speak now", before + 1)
        desktop.play(samples)
        command.process.stdin.write(b"\n")

    today = record()
    take(today, np.zeros(1600))
    today.says("silence")
    take(today, 30 * words)
    today.says("clipped")
    today.process.stdin.write(b"r\n")
    take(today, words)
    today.process.stdin.close()
    assert today.end() == 0 and today.err.count("clipped") == 1 and "1 of 2" in today.err
    tomorrow = record()
    take(tomorrow, words)
    tomorrow.process.stdin.close()
    assert tomorrow.end() == 0 and "smallest" not in tomorrow.out
    rows = read_rows(folder / "manifest.jsonl")
    assert [(row.text, row.language) for row in rows] == [
        ("The smallest bone.", "en"),
        ("Le plus petit os, déjà.", "en"),
    ]
    assert np.abs(read_audio(rows[0].audio)).max() < 0.97
    assert plain(model.transcribe(rows[0].audio, language="en").text) == "the smallest bone"
