"""A saved transcript through the command."""

import json
import re
from dataclasses import replace
from pathlib import Path

import docx
import fsspec
import numpy as np
import pytest

import stapes
from stapes.cli import main
from tests.support.command_lines import documented
from tests.support.folders import Echo, kept, names, write
from tests.support.media import wav_bytes
from tests.writers.test_subtitles import result, spoken

TALK = replace(
    result(replace(spoken(" Hello, Shivon."), speaker="Left"), replace(spoken(" Hi.", 2), speaker="Right")),
    speakers=("Left", "Right"),
    language="en",
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stapes, "load", lambda *_, **__: pytest.fail("a model was loaded"))
    stapes.write(TALK, "talk.json")
    write("fix.txt", "Shivon => Siobhán\n")

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def test_an_interview_becomes_a_word_file_with_a_name_corrected_and_no_second_transcription(
    samples, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    quiet = np.zeros(len(samples) + 8000, np.float32)
    write("interview.wav", wav_bytes(np.stack([np.r_[samples, quiet], np.r_[quiet, samples]])))
    quick = ["--model", "tiny", "--language", "en", "--beam-size", "1"]
    assert main([*documented("correcting.md", "interview.wav"), *quick]) == 0

    Path("interview.wav").unlink()
    monkeypatch.setattr(stapes, "load", lambda *_, **__: pytest.fail("a model was loaded"))
    write("corrections.txt", "your body => Siobhán's body\n")
    assert main(documented("correcting.md", "interview.docx")) == 0
    title, _, first, second = (one.text for one in docx.Document("interview.docx").paragraphs)
    assert title == "interview"
    assert first.startswith("00:00:00\tAnn: The smallest bone in Siobhán's body")
    assert re.match("00:00:0[67]\tSiobhán: The smallest bone in Siobhán's body", second)


def test_it_is_printed_or_written_in_any_format(run):
    assert run("talk.json --glossary fix.txt --speakers Ann,Bob") == ("Ann: Hello, Siobhán.\nBob: Hi.\n", "")
    assert run("talk.json --format md --time-offset 1:00").out.startswith(
        "# talk\n\n00:16:40 · Left, Right\n"
    )
    run("talk.json -o out --format all,docx --output-name {name}.{language}")
    assert names("out") == [f"talk.en.{format}" for format in ("docx", "json", "srt", "tsv", "txt", "vtt")]
    assert Path("out/talk.en.json").read_bytes() == Path("talk.json").read_bytes()
    run("out/talk.en.srt --output back.json --language de --speakers Ann,Ann")
    back = json.loads(Path("back.json").read_bytes())
    assert (back["text"], back["language"], back["speakers"]) == (TALK.text, "de", ["Ann"])


def test_the_subtitles_of_a_silence_are_read_too(run):
    stapes.write(result(), "silence.srt")
    assert run("silence.srt --format vtt") == ("WEBVTT\n\n", "")


def test_it_is_read_from_a_store(run):
    with fsspec.open("memory://saved/talk.json", "wb") as file:
        file.write(Path("talk.json").read_bytes())
    assert run("memory://saved/talk.json").out == "Left: Hello, Shivon.\nRight: Hi.\n"


def test_correcting_it_in_place_keeps_each_old_version(run):
    versions = []
    for flags in ("--glossary fix.txt --output talk.json", "--speakers Ann,Bob -o . --format json"):
        versions.append(Path("talk.json").read_bytes())
        assert "is kept as" in run(f"talk.json {flags}").err
    assert kept() == sorted(versions)
    assert run("talk.json").out == "Ann: Hello, Siobhán.\nBob: Hi.\n"


def test_recordings_and_transcripts_share_a_run_and_a_bad_one_stops_no_other(run, monkeypatch):
    monkeypatch.setattr(stapes, "load", lambda *_, **__: Echo())
    write("a.wav", "one")
    write("bad.json", '{\n"segments": [}')
    assert "bad.json: line 2" in run("a.wav bad.json talk.json -o out", 1).err
    assert [name for name in names("out") if name[0] != "."] == ["a.txt", "talk.txt"]


def test_taking_up_a_run_does_not_correct_a_file_in_place_twice(run):
    cue = "1\n00:00:0{},000 --> 00:00:0{},000\nHello\n\n".format
    write("a.srt", cue(1, 2))
    write("b.srt", cue(1, "x"))
    line = "a.srt b.srt -o . --format srt --time-offset 1"
    run(line, 1)
    write("b.srt", cue(1, 2))
    assert "skipping a.srt" in run(line).err
    assert Path("a.srt").read_text() == Path("b.srt").read_text() == cue(2, 3)


def test_one_with_no_speakers_stops_no_other_rttm(run):
    stapes.write(result(spoken(" Hello.")), "alone.json")
    assert "alone.json: it has no speakers" in run("alone.json talk.json -o out --format rttm", 1).err
    assert [line.split()[7] for line in Path("out/talk.rttm").read_text().splitlines()] == ["Left", "Right"]


def test_other_names_are_not_taken_for_finished_work(run):
    write("bad.json", "{")
    for speakers in ("Ann,Bob", "Cy,Di"):
        run(f"talk.json bad.json -o out --speakers {speakers}", 1)
    assert Path("out/talk.txt").read_text().startswith("Cy: ")


@pytest.mark.parametrize(
    ("flags", "status", "told"),
    [
        ("--task translate", 2, "--task needs the recording"),
        ("--start 5", 2, "--start needs the recording"),
        ("--speakers Ann", 1, "a name for each of its 2 speakers, in this order: Left, Right"),
        ("--beam-size 1", 0, "--beam-size can have no effect"),
        ("--language de", 0, "it stays in en"),
        ("--glossary terms.txt", 0, "'Siobhán' guides only a model"),
        ("--glossary other.txt", 0, "has no 'SHIVON' to replace; in small letters"),
        ("--glossary fix.txt --output fix.txt", 2, "would overwrite the glossary"),
    ],
)
def test_what_cannot_be_done_is_said(run, flags, status, told):
    write("terms.txt", "Siobhán")
    write("other.txt", "SHIVON => Siobhán")
    assert told in run(f"talk.json {flags}", status).err
