"""Dialogues from the library and the command, with the tiny model."""

import json
import threading
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.batch.journal import Journal
from stapes.cli import main
from tests.support.media import through_a_room, wav_bytes
from tests.support.sample_text import words

QUICK = {"dialogue": True, "language": "en", "beam_size": 1}
FLAGS = ["--model", "tiny", "--dialogue", "--language", "en", "--beam-size", "1", "--threads", "1"]


@pytest.fixture(scope="module")
def model():
    return stapes.load("tiny", threads=1)


@pytest.fixture(scope="module")
def voice(sample):
    """A function from a length and the times at which the sample is said to a track."""
    samples = read_audio(sample)

    def track(seconds, *starts):
        size = seconds * 16000
        return sum((np.pad(samples, (at * 16000, size))[:size] for at in starts), np.zeros(size, np.float32))

    return track


@pytest.fixture
def folder(tmp_path, monkeypatch, voice):
    monkeypatch.chdir(tmp_path)
    Path("calls").mkdir()
    ann, bob = voice(16, 0), voice(16, 8)
    for name, samples in {"ann": ann, "bob": bob, "calls/1": [ann, bob], "calls/2": [bob, ann]}.items():
        Path(f"{name}.wav").write_bytes(wav_bytes(samples))


def turns(segments):
    return [
        (speaker, "".join(one.text for one in run))
        for speaker, run in groupby(segments, lambda one: one.speaker)
    ]


def speakers_in(text):
    return [speaker for speaker, _ in groupby(line.partition(":")[0] for line in text.splitlines())]


def test_a_leaked_voice_is_written_once_for_its_speaker(model, voice):
    ann, bob = voice(26, 0, 17), voice(26, 8)
    tracks = [ann + through_a_room(bob, -10, 0.15), bob + through_a_room(ann, -10, 0.05)]
    result = model.transcribe(tracks, speakers=["Ann", "Bob"], **QUICK)
    counts = [(speaker, words(text).count("smallest")) for speaker, text in turns(result.segments)]
    assert counts == [("Ann", 1), ("Bob", 1), ("Ann", 1)]
    assert (result.speakers, result.duration, result.language) == (("Ann", "Bob"), 26, "en")
    assert [(one.id, one.words) for one in result.segments] == [
        (n, None) for n in range(len(result.segments))
    ]


def test_a_silent_speaker_is_named_in_a_warning(model, voice):
    with pytest.warns(stapes.StapesWarning, match="no speech was heard from 'Speaker 2'"):
        result = model.transcribe(np.stack([voice(8, 0), voice(8)]), **QUICK)
    assert {segment.speaker for segment in result.segments} == {"Speaker 1"}


def test_turns_come_before_the_end_although_one_speaker_says_little(model, voice):
    reports, cancel = [], threading.Event()
    tracks = [voice(200, 1), voice(200, 10, 190)]
    stream = model.stream(tracks, progress=reports.append, cancel=cancel, word_timestamps=True, **QUICK)
    first = next(stream)
    assert (first.speaker, round(first.words[0].start)) == ("Speaker 1", 1)
    assert first.end <= reports[-1].done_s < 190
    assert reports[-1].total_s == 200
    cancel.set()
    with pytest.raises(stapes.CancelledError):
        stream.result()


def test_a_recorded_call_has_its_turns_in_order(model, speech):
    call = speech("calls")[0]
    result = model.transcribe(call["audio"], speakers=call["channels"], **QUICK)
    expected = [speaker for speaker, _ in groupby(turn["speaker"] for turn in call["turns"] if turn["text"])]
    assert [speaker for speaker, _ in turns(result.segments)] == expected


def test_a_turn_is_placed_by_its_first_word_and_not_by_a_click_before_it(model, speech):
    """The corpus puts the agent's "okay" first, as its turn starts at a click at 35.85 s."""
    path = next(call["audio"] for call in speech("calls") if call["audio"].stem == "02e41649e7c441fd")
    channels = (read_audio(path, channel=channel, start=36.05, end=37) for channel in (1, 2))
    agent_s, caller_s = (36.05 + np.argmax(np.abs(one) > 0.01) / 16000 for one in channels)
    assert 36.25 < caller_s < agent_s < 36.4
    result = model.transcribe(path, speakers=["agent", "caller"], start=35.5, end=38, **QUICK)
    assert [speaker for speaker, _ in turns(result.segments)] == ["caller", "agent"]


@pytest.mark.usefixtures("folder")
class TestCommand:
    def test_several_files_are_one_dialogue(self, capsys):
        assert main([*FLAGS, "bob.wav", "ann.wav"]) == 0
        assert speakers_in(capsys.readouterr().out) == ["ann", "bob"]

    def test_mono_files_are_one_dialogue_in_an_output_folder_too(self, capsys):
        assert main([*FLAGS, "ann.wav", "bob.wav", "-o", "out", "--start", "7"]) == 0
        assert "one dialogue" in capsys.readouterr().err
        assert speakers_in(Path("out/ann+bob.txt").read_text()) == ["bob"]

    @pytest.mark.parametrize("inputs", ["calls", "calls/*.wav"])
    def test_an_archive_gets_a_transcript_for_each_call(self, inputs):
        assert main([*FLAGS, inputs, "-o", "out", "--speakers", "left, right", "--end", "3"]) == 0
        assert [speakers_in(Path(f"out/{n}.txt").read_text()) for n in (1, 2)] == [["left"], ["right"]]

    @pytest.mark.parametrize(
        ("arguments", "status", "message"),
        [
            (["ann.wav"], 1, "ann.wav: is mono"),
            (["calls/1.wav", "calls/2.wav"], 1, "one at a time, or add --output-dir DIR"),
            (["ann.wav", "nobody.wav"], 1, "nobody.wav: No such file"),
            (["ann.wav", "bob.wav", "--speakers", "a,b,c"], 2, "3 names for 2 files"),
            (["ann.wav", "bob.wav", "--output", "bob.wav"], 2, "would overwrite"),
        ],
    )
    def test_bad_input_gets_one_line(self, capsys, arguments, status, message):
        assert main([*FLAGS, *arguments]) == status
        (line,) = [line for line in capsys.readouterr().err.splitlines() if "NumPy" not in line]
        assert message in line

    def test_an_interrupted_dialogue_is_continued(self, voice, monkeypatch, capsys):
        Path("ann.wav").write_bytes(wav_bytes(voice(150, 1, 140)))
        Path("bob.wav").write_bytes(wav_bytes(voice(150, 70)))
        command, record = [*FLAGS, "ann.wav", "bob.wav", "--output", "t.json"], Journal.add_span

        def record_and_die(*arguments):
            record(*arguments)
            raise SystemExit

        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Journal, "add_span", record_and_die)
            main(command)
        assert main(command) == 0
        assert "continuing from" in capsys.readouterr().err
        segments = json.loads(Path("t.json").read_text())["segments"]
        openings = [
            (one["speaker"], one["language"], round(one["start"]))
            for one in segments
            if "smallest" in one["text"]
        ]
        assert openings == [("ann", "en", 1), ("bob", "en", 70), ("ann", "en", 140)]
