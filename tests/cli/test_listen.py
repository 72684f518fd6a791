"""`stapes listen` on a pipe and a terminal, and what needs no sound server of `dictate` and `record`."""

import json
import os
import re
import signal
import struct
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from stapes import AudioError, OptionError, OutputError
from stapes.cli import main
from stapes.cli.commands import listen as listen_command
from stapes.cli.commands.record import read_sentences
from stapes.cli.live.captions import Captions
from stapes.datasets.recorder import Takes, judge
from stapes.desktop import microphone
from stapes.desktop.devices import InputDevice, find_device
from stapes.desktop.programs import type_text
from stapes.live.multi_speaker import Conversation, LiveSpeaker
from tests.support.desktop import FIRST_CLAUSE_S, Command, pcm
from tests.support.folders import kept
from tests.support.sample_text import SAMPLE_WORDS, words

TINY = ("--model", "tiny", "--language", "en")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and permissions")


@pytest.fixture
def listen(model, tmp_path, capfd):
    """Run the command here, with these bytes as its standard input."""

    def run(data, *flags):
        (tmp_path / "in").write_bytes(data)
        before = os.dup(0)
        with (tmp_path / "in").open("rb") as file:
            os.dup2(file.fileno(), 0)
        try:
            return main(["listen", *TINY, *map(str, flags)]), *capfd.readouterr()
        finally:
            os.dup2(before, 0)
            os.close(before)

    return run


@posix
def test_a_pipe_gets_words_while_it_is_open_and_ctrl_c_finishes_the_last(model, samples, tmp_path):
    command = Command("listen", *TINY, "--output", tmp_path / "talk.srt", stdin=subprocess.PIPE)
    with command.process.stdin as pipe:
        pipe.write(pcm(samples[: round(FIRST_CLAUSE_S * 16000)]))
        command.says("smallest")
        assert "ear" not in command.out
        command.process.send_signal(signal.SIGINT)
        assert (command.end(), command.err) == (0, "")
    assert words(command.out)[:3] == SAMPLE_WORDS[:3]
    assert re.fullmatch(r"[\w ,.]+\n", command.out)
    cues = re.sub(r"^\d.*", "", (tmp_path / "talk.srt").read_text(encoding="utf-8"), flags=re.M)
    assert words(cues) == words(command.out)


def test_a_microphone_that_the_model_cannot_keep_up_with_loses_nothing(samples, monkeypatch, capfd):
    class Burst(list):
        rate = 16000

    sound = Burst([pcm(np.pad(samples, (0, 16000)))] * 22)  # three minutes, all at once
    monkeypatch.setattr(listen_command, "_open_microphones", lambda *_: [(sound, [None], False)])
    status = main(["listen", *TINY, "--microphone", "any", "--beam-size", "1", "--threads", "1"])
    out, err = capfd.readouterr()
    assert (status, words(out).count("smallest")) == (0, 22)
    assert err.count("cannot keep up") == 1


def test_a_second_call_keeps_the_first_ones_transcript_and_no_stage_of_its_own(
    listen, samples, tmp_path, monkeypatch
):
    monkeypatch.setattr("stapes.cli.live.output._SAVE_EVERY_S", 0)
    monkeypatch.setattr("stapes.cli.live.output._SAVING_SHARE", 1e9)
    call, clause = tmp_path / "call.srt", np.pad(samples[: round(FIRST_CLAUSE_S * 16000)], (0, 32000))
    assert listen(pcm(np.tile(clause, 2)), "--output", call)[::2] == (0, "")
    first = call.read_bytes()
    assert first.count(b"smallest") == 2 and kept(tmp_path) == []
    status, _, err = listen(b"", "--output", call)
    assert (status, call.read_bytes(), kept(tmp_path)) == (0, b"", [first]) and "is kept as" in err


def test_a_wav_stream_with_a_speaker_on_each_channel(listen, samples):
    cut = round(FIRST_CLAUSE_S * 16000)
    both = np.zeros((len(samples), 2), np.float32)
    both[:cut, 1], both[cut:, 0] = samples[:cut], samples[cut:]
    header = b"RIFF\xff\xff\xff\xffWAVEfmt " + struct.pack("<IHHIIHH", 16, 3, 2, 22050, 0, 8, 32)
    data = header + b"data\xff\xff\xff\xff" + soxr.resample(both, 16000, 22050).tobytes()
    status, out, err = listen(data, "--speakers", "Ann,Bob", "--format", "json")
    turns = [(one["speaker"], words(one["text"])) for one in json.loads(out)["segments"]]
    assert (status, err, turns) == (0, "", [("Bob", SAMPLE_WORDS[:10]), ("Ann", SAMPLE_WORDS[10:])])


@pytest.mark.parametrize(
    ("data", "flags", "status", "said"),
    [
        (b"", [], 0, ""),
        (b"OggS" + bytes(99), [], 1, "is compressed"),
        (b"RIFF0000WAVEfmt ", [], 1, "cut off"),
        (b"", ["--speakers", "a,b"], 2, "2 names"),
        (b"", ["--sample-rate", "5"], 2, "sample_rate"),
        (b"", ["--pause", "9"], 2, "pause"),
        (b"", ["talk.wav"], 2, "try stapes talk.wav"),
        (b"", ["--output", "no/such/folder.txt"], 1, "folder does not exist"),
    ],
)
def test_bad_input_gets_one_line(listen, data, flags, status, said):
    found, out, err = listen(data, *flags)
    assert (found, out, err.count("\n")) == (status, "", bool(said)) and said in err


def test_a_terminal_shows_provisional_words_and_keeps_only_committed_words(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr("stapes.cli.live.captions._is_terminal", lambda stream: True)
    with Captions(sys.stdout.write) as captions:
        captions.show_provisional(" The small list")
        captions.add_words([" The", " smallest", " bone", " in", " your\x1b[2J"])
        captions.show_provisional(" body sits inside your ear")
    out = capsys.readouterr().out
    assert "\x1b[2mThe small list" in out and "\x1b[2J" not in out
    assert all(len(re.sub(r"\x1b\[\d?[mK]", "", drawn)) < 20 for drawn in re.split("[\r\n]", out))
    assert [line.rpartition("\r\x1b[K")[2] for line in out.split("\n")] == [
        "The smallest bone",
        "in your[2J",
        "",
    ]


def test_what_the_microphone_picks_up_from_the_loudspeakers_is_left_out(model, samples):
    speakers = [
        LiveSpeaker("Me", model.listen(language="en")),
        LiveSpeaker("Others", model.listen(language="en"), True),
    ]
    speakers[0].live.feed(np.concatenate([0.2 * samples, np.zeros(32000, np.float32), samples[:20400]]))
    speakers[1].live.feed(samples)
    for speaker in speakers:
        speaker.live.result()
        speaker.poll()
    said = [
        (one.speaker, word) for one in Conversation(speakers).take_sentences() for word in words(one.text)
    ]
    assert said == [("Others", word) for word in SAMPLE_WORDS] + [("Me", word) for word in SAMPLE_WORDS[:3]]


@pytest.fixture
def portaudio(monkeypatch):
    """Stands in for the failures that a virtual source cannot show."""
    library = SimpleNamespace(
        PortAudioError=LookupError, query_devices=lambda *one: {"default_samplerate": 8000} if one else []
    )
    library.default = SimpleNamespace(device=[-1, -1])
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return library


def test_no_microphone_and_no_permission(portaudio):
    with pytest.raises(AudioError, match="no microphone was found"):
        find_device(None)
    portaudio.RawInputStream = lambda *_, **__: {}["Error opening RawInputStream: Permission denied"]
    with pytest.raises(AudioError, match=r"^Desk: cannot record \(Permission denied\).*permission"):
        microphone.Microphone(InputDevice("Desk", 0)).__enter__()


def test_a_device_that_stops_gives_its_sound_and_then_an_error(portaudio, monkeypatch):
    monkeypatch.setattr(microphone, "_CHECK_EVERY_S", 0.01)
    monkeypatch.setattr(microphone, "_STALL_S", 0.02)
    portaudio.RawInputStream = lambda *_, callback: SimpleNamespace(
        start=lambda: callback(b"ab", 1, None, SimpleNamespace(input_overflow=False)),
        close=lambda: None,
        active=True,
    )
    blocks = []
    with microphone.Microphone(InputDevice("Desk", 0)) as one, pytest.raises(AudioError, match="unplugged"):
        for block in one:
            blocks.append(block)
    assert blocks == [b"ab"]


def test_takes_are_judged(samples):
    noise = np.random.default_rng(0).standard_normal(48000)
    sentence = " ".join(SAMPLE_WORDS)
    takes = {
        None: np.concatenate([1e-4 * noise, samples, 1e-4 * noise]),
        "silent": 0.01 * noise,
        "clipped": 8 * samples,
        "very quiet": 0.03 * samples,
        "too short": samples[:20000],
        "30 s at most": np.tile(samples, 5),
    }
    for problem, sound in takes.items():
        take = judge(pcm(sound), 16000, sentence)
        assert problem in take.problem if problem else take.problem is None
        assert (take.samples is None) == (problem in ("silent", "30 s at most"))
    assert len(judge(pcm(takes[None]), 16000, sentence).samples) < len(samples) + 16000


def test_a_folder_keeps_what_the_user_added_and_has_one_writer(tmp_path, samples):
    own = {"audio": "mine.flac", "text": "Mine.", "split": "test"}
    (tmp_path / "manifest.jsonl").write_text(json.dumps(own), encoding="utf-8")
    (tmp_path / "0002.wav").write_bytes(b"not ours")
    with Takes(tmp_path, None) as takes:
        takes.add("New.", samples)
        takes.add("New.", samples[:16000])
        assert takes.has("New.") and not takes.has("Mine.")
        with pytest.raises(OutputError, match="another stapes record"):
            Takes(tmp_path, None).__enter__()
    rows = list(map(json.loads, takes.manifest.read_text(encoding="utf-8").splitlines()))
    assert rows == [own, {"audio": "0003.wav", "text": "New.", "duration": 1.0}]
    assert (tmp_path / "0002.wav").read_bytes() == b"not ours"


def test_sentences_as_people_save_them(tmp_path):
    path = tmp_path / "sentences.txt"
    path.write_bytes("\ufeff# Mine\r\n  One,  two. \r\n\r\n#1 is best.\r\nOne, two.\r\n".encode())
    assert read_sentences(path) == ["One, two.", "#1 is best."]
    path.write_text("word " * 200, encoding="utf-8")
    with pytest.raises(OptionError, match="line 1 is too long"):
        read_sentences(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_where_wtype_is_refused_ydotool_types_only_what_it_can(tmp_path, monkeypatch):
    for name, script in (("wtype", "echo no such protocol >&2; exit 1"), ("ydotool", '/bin/cat > "$0.got"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WAYLAND_DISPLAY", "none")
    type_text("plain")
    with pytest.raises(OutputError, match=r"wtype failed \(no such protocol\)$"):
        type_text("déjà")
    assert (tmp_path / "ydotool.got").read_text(encoding="utf-8") == "plain"


@posix
@pytest.mark.parametrize(
    ("where", "settings", "text", "layout"),
    [
        ("gsettings", "[('xkb', 'us'), ('ibus', 'anthy')]", "lazy", None),
        ("gsettings", "[('xkb', 'us'), ('xkb', 'de')]", "lazy", "de"),
        ("gsettings", "[('xkb', 'gb')]", "lazy", None),
        ("gsettings", "[('xkb', 'gb')]", "a@b", "gb"),
        ("kxkbrc", "[Layout]\nLayoutList=us,us\nUse=true\nVariantList=,dvorak\n", "lazy", "us+dvorak"),
        ("kxkbrc", "[Layout]\nLayoutList=de\nUse=false\n", "lazy", None),
        ("localectl", "  VC Keymap: fr\n  X11 Layout: fr\n  X11 Model: pc105\n", "lazy", "fr"),
        ("localectl", "  X11 Layout: n/a\n", "lazy", None),
    ],
)
def test_ydotool_does_not_type_on_a_layout_that_would_garble(
    tmp_path, monkeypatch, where, settings, text, layout
):
    (tmp_path / "kxkbrc").write_text(settings, encoding="utf-8")
    for name, script in ((where, '/bin/cat "$XDG_CONFIG_HOME/kxkbrc"'), ("ydotool", '/bin/cat > "$0.got"')):
        if name != "kxkbrc":
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
            (tmp_path / name).chmod(0o700)
    for name in ("PATH", "XDG_CONFIG_HOME", "WAYLAND_DISPLAY"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("XDG_CURRENT_DESKTOP", "KDE" if where == "kxkbrc" else "GNOME")
    with pytest.raises(OutputError, match=f"layout {re.escape(layout)}$") if layout else nullcontext():
        type_text(text)
    assert (tmp_path / "ydotool.got").exists() == (layout is None)
