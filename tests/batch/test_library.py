"""`stapes.transcribe_folder`, with a real model."""

import json
import shutil
import threading
import wave
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes.cli import main
from tests.support.media import encode

QUICK = {"language": "en", "beam_size": 1}


@pytest.fixture(autouse=True)
def talks(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    Path("in/2024").mkdir(parents=True)
    shutil.copy(sample, "in/2024/a.wav")


def paths(*names):
    return tuple(str(Path(name)) for name in names)


def test_a_second_call_does_only_what_failed(model, sample):
    Path("in/b.wav").write_bytes(b"not audio" * 99)
    Path("in/empty.wav").touch()
    settings = {"format": ["srt", "txt"], "max_line_width": 20, **QUICK}
    report = stapes.transcribe_folder(model, "in", "out", **settings)
    assert (report.written, report.skipped) == (paths("out/2024/a.srt", "out/2024/a.txt"), ())
    assert sorted(report.failed) == [*paths("in/b.wav", "in/empty.wav")]
    assert all(isinstance(error, stapes.AudioError) for error in report.failed.values())
    alone = model.transcribe(sample, word_timestamps=True, **QUICK)
    assert Path("out/2024/a.srt").read_text("utf-8") == stapes.render(alone, "srt", max_line_width=20)

    shutil.copy(sample, "in/b.wav")
    Path("in/empty.wav").unlink()
    report = stapes.transcribe_folder(model, Path("in"), Path("out"), **settings)
    assert (report.written, report.skipped) == (paths("out/b.srt", "out/b.txt"), paths("in/2024/a.wav"))
    assert not report.failed and not Path("out/.stapes-resume").exists()


def test_a_cancelled_recording_is_continued(model, samples):
    with wave.open("in/2024/a.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((np.tile(np.pad(samples, (0, 3 * 16000)), 16) * 32767).astype("<i2").tobytes())
    stapes.transcribe_folder(model, "in", "whole", format="json", **QUICK)
    cancel, reports = threading.Event(), []

    def cancel_once_saved(*_):
        if Path("out/.stapes-resume").exists():
            cancel.set()

    with pytest.raises(stapes.CancelledError):
        stapes.transcribe_folder(
            model, "in", "out", format="json", progress=cancel_once_saved, cancel=cancel, **QUICK
        )
    assert not Path("out/2024/a.json").exists()
    stapes.transcribe_folder(
        model, "in", "out", format="json", progress=lambda *report: reports.append(report), **QUICK
    )
    assert {recording for recording, _ in reports} == {*paths("in/2024/a.wav")}
    assert min(progress.done_s for _, progress in reports) > 0
    whole, joined = (json.loads(Path(one, "2024/a.json").read_bytes()) for one in ("whole", "out"))
    assert joined["text"].count("smallest") == whole["text"].count("smallest") == 16


@pytest.mark.parametrize(
    ("folder", "settings", "error", "message"),
    [
        ("nowhere", {}, stapes.AudioError, "nowhere: no such folder"),
        ("in", {"format": "doc"}, stapes.OptionError, "format must be one of"),
        ("in", {"format": []}, stapes.OptionError, "at least one"),
        ("in", {"max_line_count": 1}, stapes.OptionError, "`max_line_count` shapes only subtitles"),
        ("in", {"suppress_tokens": [99999]}, stapes.OptionError, "suppress_tokens"),
        ("in", {"beam": 1}, TypeError, "unknown option 'beam'"),
    ],
)
def test_a_wrong_call_raises_before_anything_is_made(model, folder, settings, error, message):
    with pytest.raises(error, match=message):
        stapes.transcribe_folder(model, folder, "out", **settings)
    assert not Path("out").exists()


def test_a_video_with_no_sound_is_skipped_in_a_folder_and_fails_when_named(model, monkeypatch, capsys):
    mute = str(encode(Path("in/mute.mp4"), None, codec=None, video_s=1))
    report = stapes.transcribe_folder(model, "in", "out", **QUICK)
    assert (report.written, report.skipped, report.failed) == (paths("out/2024/a.txt"), (mute,), {})
    assert not Path("out/.stapes-resume").exists()

    Path("in/2024/a.wav").unlink()
    monkeypatch.setattr(stapes, "load", lambda *_, **__: model)
    for flags in ([], ["-o", "out"], ["--dialogue"], ["--start", "1"]):
        assert main(["in", *flags]) == 0
        summary = "0 done, 1 skipped, 0 failed, 0 with no speech"
        assert capsys.readouterr() == ("", f"skipping {mute}: is a video with no sound\n{summary}\n")
    assert main([mute]) == main(["in", mute, "-o", "out"]) == 1
