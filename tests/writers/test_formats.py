import csv
import dataclasses
import io
import json
import math
import os
import re
import stat
import unicodedata
import zlib

import av
import pytest

from stapes.errors import OptionError, OutputError
from stapes.results import Result, Segment, Turn
from stapes.writers import ALL_FORMATS, FORMATS, new_writer, render, write


def transcript(*texts, **changes):
    fields = {"tokens": (1, 2), "avg_logprob": -0.25, "no_speech_prob": 0.01, "compression_ratio": 1.2}
    segments = (
        Segment(id=i, start=2.0 * i, end=2.0 * i + 1.5, text=text, temperature=0.0, **fields)
        for i, text in enumerate(texts)
    )
    return Result(
        segments=tuple(dataclasses.replace(segment, **changes) for segment in segments),
        language="en",
        language_probability=0.98,
        duration=2.0 * len(texts),
    )


def cues_by_ffmpeg(path):
    """(start, end, text) of each cue, as a player built on FFmpeg would show it."""
    cues = []
    with av.open(str(path)) as container:
        for packet in container.demux():
            for cue in packet.decode() if packet.size else ():
                text = cue.ass.decode().split(",", 8)[8]
                text = (
                    re.sub(r"(?<!\\)\{[^}]*\}", "", text)
                    .replace("\\{{}", "{")
                    .replace("\\{", "{")
                    .replace("\u2060", "")
                )
                start, length = (float(ticks * packet.time_base) for ticks in (packet.pts, packet.duration))
                cues.append((start, start + length, text))
    return cues


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("txt", "One.\nTwo.\n"),
        ("srt", "1\n00:00:00,000 --> 00:00:01,500\nOne.\n\n2\n00:00:04,000 --> 00:00:05,500\nTwo.\n\n"),
        ("vtt", "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nOne.\n\n00:00:04.000 --> 00:00:05.500\nTwo.\n\n"),
        ("tsv", "start\tend\ttext\n0\t1500\tOne.\n4000\t5500\tTwo.\n"),
    ],
)
def test_layout_skips_segments_without_text(format, expected):
    assert render(transcript(" One.", " \n", " Two."), format) == expected


def test_json_is_a_superset_of_openai_whispers():
    document = json.loads(render(transcript(" 你好.", " Two."), "json"))
    segments = document.pop("segments")
    assert document == {
        "format_version": 1,
        "text": "你好. Two.",
        "language": "en",
        "language_probability": 0.98,
        "task": "transcribe",
        "text_language": "en",
        "duration": 4.0,
        "checksums": " ".join(f"{zlib.crc32(one.encode()):08x}" for one in ("你好. Two.", "你好.", "Two.")),
    }
    assert segments[1] == {
        "id": 1,
        "seek": 200,
        "start": 2.0,
        "end": 3.5,
        "text": " Two.",
        "tokens": [1, 2],
        "temperature": 0.0,
        "avg_logprob": -0.25,
        "compression_ratio": 1.2,
        "no_speech_prob": 0.01,
        "doubtful": False,
        "language": None,
    }


def test_json_has_null_for_numbers_that_are_not_finite():
    text = render(transcript(" One.", avg_logprob=-math.inf, no_speech_prob=math.nan), "json")
    (segment,) = json.loads(text, parse_constant=pytest.fail)["segments"]
    assert segment["avg_logprob"] is None
    assert segment["no_speech_prob"] is None


def test_empty_transcripts_are_valid():
    empty = Result(segments=(), language=None, language_probability=None, duration=0.0)
    texts = {format: render(empty, format) for format in ALL_FORMATS}
    assert json.loads(texts.pop("json"))["segments"] == []
    assert texts == {"txt": "", "srt": "", "vtt": "WEBVTT\n\n", "tsv": "start\tend\ttext\n"}


@pytest.mark.parametrize(
    ("start", "end", "times"),
    [
        (59.9996, 62.9999, "00:01:00,000 --> 00:01:03,000"),
        (360_000.0, 360_001.25, "100:00:00,000 --> 100:00:01,250"),
        (2.0, 2.0, "00:00:02,000 --> 00:00:02,001"),
    ],
)
def test_cue_times(start, end, times):
    assert render(transcript("x", start=start, end=end), "srt").splitlines()[1] == times


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_ffmpeg_reads_back_text_that_looks_like_markup(format, tmp_path):
    arrow = "-->" if format == "vtt" else "->"
    same = ["a <b> c </i>", "a < b > c", "x <5", "R&D &amp; co", "42", "NOTE this", "日本語"]
    shown = {text: text for text in same} | {
        "{x}": "{x}" if format == "vtt" else "｛x｝",
        "one\n\ntwo\r\nthree": "one two three",
        "00:00:09,000 --> 00:00:10,000": f"00:00:09,000 {arrow} 00:00:10,000",
    }
    path = tmp_path / f"talk.{format}"
    write(transcript(*shown), path, max_cue_pause=0)
    assert cues_by_ffmpeg(path) == [(2.0 * i, 2.0 * i + 1.5, text) for i, text in enumerate(shown.values())]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_only_times_hold_an_arrow(format):
    assert render(transcript("a --> b ---> c -\x00-> d"), format).count("-->") == 1


def test_tsv_cells_are_text_in_a_spreadsheet():
    cells = {
        "a\tb": "a b",
        '"Open quote': '"Open quote',
        'say "hi"': 'say "hi"',
        " =1+1": "'=1+1",
        "\t+1": "'+1",
        "- Yes.": "'- Yes.",
        '\x00@SUM("a")': '\'@SUM("a")',
        "1-1=0": "1-1=0",
    }
    rows = list(csv.DictReader(io.StringIO(render(transcript(*cells), "tsv")), dialect="excel-tab"))
    assert [row["text"] for row in rows] == list(cells.values())


@pytest.mark.parametrize("format", [format for format in FORMATS if format != "docx"])
def test_no_control_character_or_lone_surrogate_gets_through(format):
    result = transcript(odd := "a" + "".join(map(chr, range(0xA0))) + "\u2028\ud800z")
    if format == "rttm":  # its only text is the names
        result = dataclasses.replace(result, turns=(Turn(start=0, end=1, speaker=odd),))
    text = render(result, format)
    unsafe = {char for char in text if unicodedata.category(char) in ("Cc", "Cs", "Zl")}
    assert unsafe == ({"\n", "\t"} if format == "tsv" else {"\n"})
    assert "\ufffdz" in text


def test_json_keeps_control_characters_as_escapes():
    assert json.loads(render(transcript("a\x1b\x9b\x7fz"), "json"))["text"] == "a\x1b\x9b\x7fz"


@pytest.mark.parametrize("format", ["txt", "tsv"])
def test_a_segment_is_written_as_soon_as_it_is_added(format):
    result = transcript(" One.")
    writer = new_writer(format)
    assert writer.begin() + writer.add(result.segments[0]) == render(result, format)


@pytest.mark.parametrize(
    ("name", "given", "format"), [("a.SRT", None, "srt"), ("a.log", None, "txt"), ("a.txt", "vtt", "vtt")]
)
def test_write_chooses_the_format(name, given, format, tmp_path):
    result = transcript(" Ça va.")
    write(result, tmp_path / name, given)
    assert (tmp_path / name).read_bytes() == render(result, format).encode()
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_write_names_the_problem(tmp_path):
    with pytest.raises(OptionError, match="odt"):
        write(transcript("x"), tmp_path / "a.txt", "odt")
    with pytest.raises(OutputError, match=r"a\.txt: cannot write"):
        write(transcript("x"), tmp_path / "missing" / "a.txt")


@pytest.mark.skipif(os.name != "posix", reason="needs FIFOs")
def test_write_does_not_replace_a_pipe(tmp_path):
    fifo = tmp_path / "pipe"
    os.mkfifo(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(transcript(" One."), fifo)
        assert reader.read() == b"One.\n"
    assert stat.S_ISFIFO(fifo.stat().st_mode)
