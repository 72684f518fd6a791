"""Long recordings, cut at their subtitles or by alignment."""

from itertools import pairwise

import numpy as np
import pytest

import stapes
from stapes import Result, Segment, StapesWarning
from stapes.datasets.cutting import cut_long_rows
from stapes.datasets.loading import BadRowsError, read_rows
from stapes.datasets.subtitles import parse_subtitles
from tests.support.media import wav_bytes
from tests.support.sample_text import SAMPLE_WORDS, words

SENTENCE = " ".join(SAMPLE_WORDS).capitalize() + "."


def srt(*cues):
    def stamp(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", ",")

    return "".join(
        f"{number}\n{stamp(start)} --> {stamp(end)}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )


def said(text):
    return [(cue.text, cue.speaker) for _, cue in parse_subtitles(text)]


@pytest.fixture
def rows_of(tmp_path):
    (tmp_path / "talk.wav").write_bytes(wav_bytes(np.zeros(100 * 1000), 1000))

    def read(text, name="talk.srt", **settings):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_rows(tmp_path, **settings)

    return read


@pytest.mark.parametrize(
    ("shown", "spoken"),
    [
        ('{\\an8}<font color="red"><i>Two</i></font>\nlines', "Two lines"),
        ("- Who is it?\n- Me. [door slams]", "Who is it? Me."),
        ("(laughs)\n♪ It was (I think) -5 ♪", "It was (I think) -5"),
        (">> Remember: a < b, R&D &amp; more", "Remember: a < b, R&D & more"),
        ("1984", "1984"),
        ("今天天气，\n很好", "今天天气，很好"),
    ],
)
def test_only_what_is_said_is_kept(shown, spoken):
    text = srt((0, 1, shown), (1, 2, "[music]"), (2, 3, "42"))
    for saved in (text, text.replace("\n\n", "\n"), text.replace("\n", "\r\r\n")):
        assert said(saved) == [(spoken, None), ("42", None)]


def test_webvtt():
    text = """WEBVTT - title

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.000 align:start
<v.loud Ann Lee>Fish &amp; <c.x>chips</c></v>

NOTE checked
up to here

1:00:02.5 --> 1:00:03.000
<ruby>漢<rt>かん</rt></ruby>字
"""
    assert [cue for _, cue in parse_subtitles(text)] == [
        (1, 2, "Fish & chips", "Ann Lee"),
        (3602.5, 3603, "漢字", None),
    ]


def test_rolling_captions_count_once():
    bodies = [" \none<00:00:00.500><c> two</c>", "one two\n ", "one two\nthree<00:00:02.500><c> four</c>"]
    text = "WEBVTT\n\n" + "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{b}\n\n" for n, b in enumerate(bodies))
    assert said(text) == [("one two", None), ("three four", None)]


def test_a_label_holds_until_the_next():
    text = srt((0, 1, "ANN: Hello."), (1, 2, "Note: this."), (2, 3, "More."), (3, 4, "DR. LEE:\nBye."))
    assert said(text) == [("Hello.", "ANN"), ("Note: this.", "ANN"), ("More.", "ANN"), ("Bye.", "DR. LEE")]


@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_our_own_subtitles_are_read_back(form):
    turns = [("Use <b> & go.", "agent"), ("Why: now?", "the caller")]
    scores = {"avg_logprob": 0, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0}
    segments = tuple(
        Segment(id=n, start=3 * n, end=3 * n + 2, text=" " + text, speaker=speaker, tokens=(), **scores)
        for n, (text, speaker) in enumerate(turns)
    )
    result = Result(segments=segments, language="en", language_probability=None, duration=9)
    assert said(stapes.render(result, form)) == turns


def test_cues_are_joined_into_windows_that_keep_their_times(rows_of):
    cues = [(1 + 4 * n, 4.9 + 4 * n, f"Cue {n}" + " too." * (n == 4)) for n in range(10)] + [
        (60, 101, "Last.")
    ]
    rows = rows_of(srt(*cues), "talk.fr.srt")
    assert [len(row.cues) for row in rows] == [5, 5, 1]  # at the full stop, and at the long gap
    assert [row.origin.rpartition(" ")[2] for row in rows] == ["2", "22", "42"]
    assert rows[0].text == "Cue 0 Cue 1 Cue 2 Cue 3 Cue 4 too."
    assert {row.language for row in rows} == {"fr"}
    times = [(row.start_s + cue.start_s, row.start_s + cue.end_s) for row in rows for cue in row.cues]
    np.testing.assert_allclose(times, [(start, min(end, 100)) for start, end, _ in cues])
    assert all(before.end_s <= after.start_s for before, after in pairwise(rows))


def test_overlaps_and_disorder(rows_of):
    cues = [(10, 14, "ANN: Three"), (1, 3.2, "ANN: One"), (3, 5, "ANN: two"), (11, 12, "BOB: four")]
    rows = rows_of(srt(*cues))
    assert [(row.text, row.speaker) for row in rows] == [("One two", "ANN"), ("Three four", None)]
    assert rows[0].cues[0].end_s == rows[0].cues[1].start_s


@pytest.mark.parametrize(
    ("times", "text", "cause"),
    [
        ("00:00:03,000 --> 00:00:02,000", "Back", "must run forward"),
        ("00:00:02,000 --> 00:0O:03,000", "Typo", "must run forward"),
        ("00:00:02,000 --> 00:00:02,500", "word " * 30, "cannot fit"),
    ],
)
def test_a_bad_cue_is_reported_and_no_row_spans_it(rows_of, times, text, cause):
    content = srt((0, 2, "One"), (2, 3, text), (3, 9, "Two")).replace("00:00:02,000 --> 00:00:03,000", times)
    with pytest.raises(BadRowsError, match=f"line 6: .*{cause}"):
        rows_of(content)
    with pytest.warns(StapesWarning):
        assert [row.text for row in rows_of(content, skip_bad=True)] == ["One", "Two"]


def test_cues_beyond_the_recording_are_reported(rows_of):
    with pytest.raises(BadRowsError, match=r"line 6: .* ends at 100.0 s"):
        rows_of(srt((0, 2, "One"), (200, 202, "Two")))


def test_long_silence_is_cut_without_a_model(rows_of):
    with pytest.warns(StapesWarning, match="silence"):
        rows = cut_long_rows(rows_of("", "talk.txt"), None)
    assert [(row.start_s, row.end_s) for row in rows] == [(0, 25), (25, 50), (50, 75), (75, 100)]


def test_plain_text_is_cut_where_it_is_spoken(tmp_path, model, samples):
    starts, audio = [1, 15, 29], np.zeros(40 * 16000)
    for start_s in starts:
        audio[start_s * 16000 :][: len(samples)] = samples
    (tmp_path / "talk.wav").write_bytes(wav_bytes(audio))
    (tmp_path / "talk.txt").write_text(f"{SENTENCE}\n" * 3 + "Copyright by Jaqueline Fuchs, Zurich.\n")
    with pytest.warns(StapesWarning, match="not heard and is left out, such as 'Copyright"):
        rows = cut_long_rows(read_rows(tmp_path / "talk.wav"), model)
    assert [(words(row.text), row.language) for row in rows] == [(SAMPLE_WORDS, "en")] * 3
    spans = [(start_s, start_s + len(samples) / 16000) for start_s in starts]
    np.testing.assert_allclose([(row.start_s, row.end_s) for row in rows], spans, atol=0.6)


def test_cutting_warns_of_damage_and_only_once_of_text_that_is_left_out(tmp_path, model, samples):
    (tmp_path / "talk.wav").write_bytes(wav_bytes(np.pad(samples, (0, 40 * 16000)))[:-32000])
    (tmp_path / "talk.txt").write_text(f"{SENTENCE}\nCopyright by Jaqueline Fuchs, Zurich.\n")
    with pytest.warns(StapesWarning) as caught:
        cut_long_rows(read_rows(tmp_path / "talk.wav"), model)
    damage, left_out = (str(warning.message) for warning in caught)
    assert "is cut off" in damage
    assert "is left out, such as 'Copyright" in left_out
