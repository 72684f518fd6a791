"""ASS, highlighted words, pacing, offsets and speakers' names, as pysubs2 reads them."""

import json
import random
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pysubs2
import pytest

from stapes.errors import OptionError, StapesWarning
from stapes.writers import SUBTITLE_FORMATS, new_writer, render, write
from tests.writers.test_subtitles import CHINESE, ENGLISH, result, segment, spoken

each_format = pytest.mark.parametrize("format", SUBTITLE_FORMATS)


def events(transcript, format, **options):
    return pysubs2.SSAFile.from_string(render(transcript, format, **options), format).events


def spans(transcript, format, **options):
    return [(one.start, one.end) for one in events(transcript, format, **options)]


def talk(seed, word_s=(0.1, 0.6)):
    chance, segments = random.Random(seed), []
    for text in (ENGLISH, " Yes.", CHINESE, " No.", ENGLISH):
        pauses = {number: chance.choice([0, 0, 0, 0, 0.013, 0.2, 0.6, 3]) for number in range(60)}
        one = spoken(text, segments[-1].end if segments else 1, chance.uniform(*word_s), pauses)
        segments.append(replace(one, speaker=chance.choice(["Ann", "Bob"])))
    return result(*segments)


def test_ass_has_the_cues_of_srt_and_each_speaker():
    ass, srt = (events(talk(0), format) for format in ("ass", "srt"))
    assert [one.plaintext for one in ass] == [one.plaintext for one in srt]
    assert [(one.start, one.end) for one in ass] == [
        (one.start // 10 * 10, one.end // 10 * 10) for one in srt
    ]
    assert all(one.plaintext.startswith(f"{one.name}: ") for one in ass)


def test_text_stays_text_in_ass():
    said = replace(segment(r"{\i1}a\Nb\h, <i>c\ }" + "\nDialogue: d\\", 36_000, 36_002), speaker="Lee, Ann")
    (event,) = events(result(said), "ass", max_line_width=99)
    assert (
        event.plaintext.replace("\u2060", "") == "Lee, Ann: " + r"｛\i1｝a\Nb\h, <i>c\ ｝ Dialogue: d" + "\\"
    )
    assert (event.start, event.name) == (36_000_000, "Lee， Ann")


def test_an_arabic_line_that_begins_with_a_latin_name_runs_from_the_right_in_ass():
    (event,) = events(result(replace(segment(" هي شركة كبيرة.", 0, 2), speaker="Omar")), "ass")
    assert event.text == "\u200fOmar: هي شركة كبيرة."


def ink(path, at_s):
    """The rows and the columns in which libass draws anything, at this time."""
    source = f"color=black:640x360:rate=1,setpts=PTS+{at_s}/TB,ass={path.name}"
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, "-frames:v", "1", "-pix_fmt", "gray"]
    done = subprocess.run([*command, "-f", "rawvideo", "-"], cwd=path.parent, capture_output=True, check=True)
    frame = np.frombuffer(done.stdout, np.uint8).reshape(360, 640) > 128
    return np.flatnonzero(frame.any(axis=1)), np.flatnonzero(frame.any(axis=0))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_libass_draws_what_looks_like_its_commands(tmp_path):
    write(result(segment("ab", 0, 2), segment(r"{\an8\fs200}a\Nb", 4, 6)), tmp_path / "a.ass")
    (rows, columns), (odd_rows, odd_columns) = ink(tmp_path / "a.ass", 1), ink(tmp_path / "a.ass", 5)
    assert odd_rows.min() > 300 and np.ptp(odd_rows) < 2 * np.ptp(rows)  # one line, at the bottom
    assert np.ptp(odd_columns) > 5 * np.ptp(columns)
    assert not ink(tmp_path / "a.ass", 3)[0].size


@each_format
def test_each_word_is_underlined_while_it_is_spoken(format):
    found = events(result(spoken(" Wait for it.", 1, 0.5, {2: 0.2})), format, highlight_words=True)
    assert [(one.start, one.end, one.text) for one in found] == [
        (1000, 1500, r"{\u1}Wait{\u0} for it."),
        (1500, 2000, r"Wait {\u1}for{\u0} it."),
        (2000, 2200, "Wait for it."),
        (2200, 2700, r"Wait for {\u1}it.{\u0}"),
    ]


@each_format
@pytest.mark.parametrize("seed", range(3))
def test_highlighting_changes_neither_the_cues_nor_their_times(format, seed):
    lit, plain = (events(talk(seed), format, highlight_words=on) for on in (True, False))
    runs = [[*run] for _, run in groupby(lit, lambda one: one.plaintext)]
    assert [(run[0].start, run[0].plaintext) for run in runs] == [(one.start, one.plaintext) for one in plain]
    assert all(abs(run[-1].end - one.end) <= 10 for run, one in zip(runs, plain, strict=True))
    assert all(one.start < one.end <= other.start for one, other in pairwise(lit))
    underlined = "".join(word for one in lit for word in re.findall(r"\{\\u1\}(.*)\{\\u0\}", one.text))
    assert underlined.replace(r"\N", "").replace(" ", "") == talk(seed).text.replace(" ", "")


@pytest.mark.parametrize(
    ("format", "text"), [("srt", "<\u20605 <u>x</u>"), ("ass", "\\\u2060 {\\u1}x{\\u0}")]
)
def test_text_cannot_swallow_the_underlining(format, text):
    assert text in render(
        result(spoken(f" {text[0]}{'5' * (format == 'srt')} x")), format, highlight_words=True
    )


def test_highlighting_without_word_times_says_that_it_estimates():
    with pytest.warns(StapesWarning, match="no word times"):
        assert len(events(result(segment(" One two", 0, 2)), "srt", highlight_words=True)) == 2


@each_format
@pytest.mark.parametrize("seed", range(4))
def test_the_gap_holds_and_every_cue_that_is_too_quick_is_counted(format, seed):
    plain = events(talk(seed), format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        paced = events(talk(seed), format, min_cue_gap=0.083, max_reading_speed=15)
    assert [one.text for one in paced] == [one.text for one in plain]
    assert all(other.start - one.end >= 83 and one.start < one.end for one, other in pairwise(paced))
    assert all(abs(one.start - other.start) <= 510 for one, other in zip(paced, plain, strict=True))

    def too_quick(found):
        return sum(1000 * len(one.plaintext) > 15 * one.duration for one in found)

    assert too_quick(paced) == sum(int(str(one.message).split()[0]) for one in caught) <= too_quick(plain)


def test_a_quick_cue_takes_the_silence_after_it_then_before_it_and_then_delays_the_next():
    quick = segment(" " + "x" * 39 + ".", 2, 3)
    assert spans(result(quick), "srt", max_reading_speed=10) == [(2000, 6000)]
    for next_s, expected in [(5.7, [(1700, 5700), (5700, 8000)]), (5.2, [(1500, 5500), (5500, 8000)])]:
        assert spans(result(quick, segment(" Yes.", next_s, 8)), "srt", max_reading_speed=10) == expected
    with pytest.warns(StapesWarning, match="1 of 2 cues have over 10 characters a second"):
        render(result(quick, segment(" Yes.", 4.2, 8)), "srt", max_reading_speed=10)


@each_format
def test_an_offset_moves_every_cue(format):
    moved = [(start - 500, end - 500) for start, end in spans(talk(1), format)]
    assert spans(talk(1), format, time_offset=-0.5) == moved
    with pytest.warns(StapesWarning, match="1 cue before 0"):
        assert spans(result(spoken(" Yes.", 1, 2)), format, time_offset=-2) == [(0, 1000)]


def test_an_offset_moves_segments_and_words():
    transcript = result(spoken(" Yes.", 1), duration=2)
    assert render(transcript, "tsv", time_offset=60).endswith("61000\t61300\tYes.\n")
    document = json.loads(render(transcript, "json", time_offset=60))
    assert (document["duration"], document["segments"][0]["words"][0]["end"]) == (62, 61.3)


@each_format
def test_a_name_can_be_shown_only_where_the_speaker_changes(format):
    turns = [("Ann", ENGLISH, 0), ("Ann", " Well.", 20), ("Bob", ENGLISH, 25), ("Ann", " Yes.", 50)]
    transcript = result(*(replace(spoken(text, start), speaker=name) for name, text, start in turns))
    names = {
        choice: re.findall(r"(?:<v |,,|\n)(Ann|Bob)[:>]", render(transcript, format, speaker_names=choice))
        for choice in ("always", "on-change", "never")
    }
    assert len(names.pop("always")) == len(events(transcript, format)) > 6
    assert names == {"on-change": ["Ann", "Bob", "Ann"], "never": []}
    found = events(transcript, format, speaker_names="on-change")
    assert max(len(line) for one in found for line in one.plaintext.splitlines()) <= 42


@pytest.mark.parametrize(
    "option",
    [
        {"max_reading_speed": 0},
        {"min_cue_gap": 80},
        {"time_offset": float("nan")},
        {"speaker_names": "once"},
        {"highlight_words": "no"},
        {"title": 1},
    ],
    ids=str,
)
def test_impossible_options_are_refused(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        new_writer("srt", **option)
