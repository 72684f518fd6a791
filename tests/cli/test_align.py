"""`stapes align` on scripts and subtitles as people have them, with a transcript whose times are known."""

import json
import random
import re
from itertools import pairwise
from types import SimpleNamespace

import pytest

from stapes.cli import main
from stapes.pipeline.text_alignment import script_lines, time_script
from tests.support.timed_lines import transcript

SAID = ["who is there at the door", "only the postman with a parcel", "please come inside and rest"]
TIMES = re.compile(r"([\d:]+[.,]\d{3}) --> ([\d:]+[.,]\d{3})")
VTT = """WEBVTT - A visit

STYLE
::cue(v[voice="Ann"]) { color: red }

first
01:00.000 --> 01:05.000 line:0 align:start
<v Ann>Who is <i>there</i>
at the door?

NOTE checked to here

01:07.000 --> 01:08.500
[door slams]

01:10.000 --> 01:15.000
<v.loud Bob>Only the postman &amp; with a parcel.</v>

01:11.000 --> 01:13.000
♪

01:20.000 --> 01:25.000
<c.soft>Please</c> come inside\u200b and re\u0301st.
"""
SRT = """7
00:01:00,000 --> 00:01:05,000 X1:10 X2:20
{\\an8}<i>Who is there
at the door?</i>

8
00:01:07,000 --> 00:01:08,500
[door slams]

9
00:01:10,000 --> 00:01:15,000
- <font color="red">Only the postman</font> & with a parcel.

10
00:01:11,000 --> 00:01:13,000
♪

11
00:01:20,000 --> 00:01:25,000
Please come inside and rest.
"""
NEW_TIMES = [(0, 5), (7, 8.5), (10, 15), (11, 13), (20, 25)]


@pytest.fixture
def align(tmp_path, sample, monkeypatch, capfd):
    def timed(audio, text, **options):
        return time_script(script_lines(text), transcript(SAID), "talk", lambda text: [])

    def run(content, name, format, *flags, status=0):
        (script := tmp_path / name).write_bytes(content.encode())
        assert main(["align", str(sample), str(script), "--format", format, *flags]) == status
        return capfd.readouterr()

    monkeypatch.setattr("stapes.cli.commands.align.load_model", lambda request: SimpleNamespace(align=timed))
    return run


def times(text):
    def seconds(stamp):
        return sum(float(one) * 60**at for at, one in enumerate(stamp.replace(",", ".").split(":")[::-1]))

    return [(seconds(start), seconds(end)) for start, end in TIMES.findall(text)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("content", "format"), [(VTT, "vtt"), (SRT, "srt")], ids=["vtt", "srt"])
def test_only_the_times_of_subtitles_change(align, tmp_path, content, format, newline):
    content = content.replace("\n", newline)
    _, warnings = align(content, f"old.{format}", format, "--output", str(new := tmp_path / "new"))
    written = new.read_bytes().decode()
    assert TIMES.sub("", written) == TIMES.sub("", content)
    assert times(written) == NEW_TIMES
    assert not warnings


def test_cues_keep_their_speakers_and_styles_in_the_other_format(align):
    srt, vtt = align(VTT, "old.vtt", "srt").out, align(SRT, "old.srt", "vtt").out
    assert times(srt) == times(vtt) == NEW_TIMES
    assert srt.startswith("1\n00:00:00,000 --> 00:00:05,000\nAnn: Who is <i>there</i>\nat the door?\n\n")
    assert "\nBob: Only the postman & with a parcel.\n" in srt
    assert "\n<i>Who is there\nat the door?</i>\n" in vtt
    assert "\n- Only the postman &amp; with a parcel.\n" in vtt


def test_other_formats_and_limits_take_the_words_and_the_speakers(align):
    assert json.loads(align(VTT, "old.vtt", "json").out)["speakers"] == ["Ann", "Bob"]
    assert "<v Bob>Only the\npostman" in align(VTT, "old.vtt", "vtt", "--max-line-width", "9").out


@pytest.mark.parametrize("name", ["MAX_LINE_WIDTH", "MAX_READING_SPEED"])
def test_a_remembered_limit_leaves_the_cues_as_they_are(align, monkeypatch, name):
    monkeypatch.setenv(f"STAPES_{name}", "9")
    assert TIMES.sub("", align(VTT, "old.vtt", "vtt").out) == TIMES.sub("", VTT)
    assert "<v Bob>Only the\npostman" in align(VTT, "old.vtt", "vtt", "--max-line-width", "9").out


def test_an_offset_and_a_documents_title_leave_the_cues_as_they_are(align, tmp_path):
    align(SRT, "old.srt", "srt,md", "--time-offset", "2", "--title", "A visit", "-o", str(tmp_path / "out"))
    (written,) = (path.read_text(encoding="utf-8") for path in tmp_path.glob("out/*.srt"))
    assert TIMES.sub("", written) == TIMES.sub("", SRT)
    assert times(written) == [(start + 2, end + 2) for start, end in NEW_TIMES]


def test_times_within_a_cue_move_with_it(align):
    old = f"WEBVTT\n\n01:00.000 --> 01:10.000\n{SAID[0].replace('at', '<01:05.000>at')}\n"
    assert "there <00:00:02.500>at" in align(old, "old.vtt", "vtt").out


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_old_times_cues_take_turns_and_speech_gets_its_own(align, seed):
    pick, texts = random.Random(seed), [*SAID]
    for _ in range(pick.choice([1, 4, 40])):
        texts.insert(pick.randint(0, len(texts)), pick.choice(["[bell]", "♪", "Zwölf Boxkämpfer", ""]))
    step = pick.choice([0, 1, 20])
    stamps = [f"00:{n * step // 60:02}:{n * step % 60:02},000" for n in range(len(texts) + 1)]
    old = "".join(f"{n + 1}\n{stamps[n]} --> {stamps[n + 1]}\n{text}\n\n" for n, text in enumerate(texts))
    new = align(old, "old.srt", "srt").out
    assert TIMES.sub("", new) == TIMES.sub("", old)
    assert all(start < end <= following for (start, end), (following, _) in pairwise(times(new)))
    starts = [start for (start, _), text in zip(times(new), texts, strict=True) if text in SAID]
    assert starts == pytest.approx([0, 10, 20], abs=0.51)


@pytest.mark.parametrize("line", ["00:00:05,000 --> 00:00:07,000", "10:30 --> 11:45 Lunch", "12:30"])
def test_a_plain_script_loses_nothing(align, line):
    lines = [SAID[0], "2", line, *SAID[1:]]
    assert align("\n".join(lines), "script.txt", "txt").out.splitlines() == lines


@pytest.mark.parametrize(
    "form",
    [
        "{0}\n\n1\n00:00:01,000 --> 00:00:02,000\n<i>{1}</i>\n\n2\n00:00:03,000 --> 00:00:04,000\n{2}",
        "[00:00.000 --> 00:04.000]  {}\n[00:04.000 --> 00:08.000]  {}\n[00:08.000 --> 00:09.000]  {}",
        "0:00\n{}\n0:04\n{}\n0:08\n{}",
        "00:01 {}\n00:04 {}\n00:08 {}",
        "0:00:01.000,0:00:02.000\n{}\n\n0:00:03.000,0:00:04.000\n{}\n\n0:00:05.000,0:00:06.000\n{}",
        "{} #00:00:04-2#\n{} #00:00:08-0#\n{}",
        "0.000000\t1.500000\t{}\n2.000000\t3.500000\t{}\n4.000000\t5.000000\t{}",
        "start\tend\ttext\n0\t1500\t{}\n2000\t3500\t{}\n4000\t5000\t{}",
    ],
)
def test_the_timestamps_of_an_exported_transcript_are_not_words(align, form):
    out, err = align(form.format(*SAID), "script.txt", "txt")
    assert out.splitlines() == SAID
    assert "timestamps are not taken for words" in err


def test_a_name_beside_a_timestamp_is_the_speaker(align):
    script = f"Ann Lee  0:03\n{SAID[0]}\n\nSpeaker 2 (00:09):\n{SAID[1]}"
    assert align(script, "script.txt", "txt").out == f"Ann Lee: {SAID[0]}\nSpeaker 2: {SAID[1]}\n"


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("[Script Info]\nTitle: x", "old.ass", "markup"),
        ('<?xml version="1.0"?><tt><p>Hello</p></tt>', "old.ttml", "markup"),
        ('{"text": "Hello"}', "old.json", "structured"),
        ("Speaker,Start,Text\nAnn,0,Hello", "old.csv", "a table"),
        (SRT.replace("♪", "00:01:11,000 is the time"), "old.srt", "line 16"),
    ],
)
def test_what_would_be_misread_is_refused(align, content, name, cause):
    assert cause in align(content, name, "srt", status=2).err
