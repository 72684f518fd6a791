"""Reading SRT and WebVTT, and writing them again."""

import warnings

import pytest

import stapes
from stapes.errors import OptionError, StapesWarning
from stapes.writers import render
from tests.writers.test_subtitle_options import talk

pytestmark = pytest.mark.filterwarnings("error")
FILM = """\
1
00:00:01,000 --> 00:00:01,400
<i>Where is Jon
Smyth?</i> R&D.

2
00:00:01,200 --> 00:00:12,000
{\\an8}<font color="red">- In 1984.
- Remember: he left.</font>

"""


@pytest.fixture
def read(tmp_path):
    def read(text, name=None, encoding="utf-8", **keywords):
        path = tmp_path / (name or ("a.vtt" if text.startswith("WEBVTT") else "a.srt"))
        path.write_bytes(text.encode(encoding))
        return stapes.read(path, **keywords)

    return read


def srt(*texts):
    return "".join(
        f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{text}\n\n" for n, text in enumerate(texts, 1)
    )


def said(result):
    return [(one.speaker, one.text) for one in result.segments]


def test_a_cue_is_a_segment_and_stays_the_cue_that_it_was_even_by_way_of_json(read):
    found = read(FILM.replace("\n", "\r\n"), encoding="utf-16")
    assert [(one.start, one.end, one.speaker, one.text) for one in found.segments] == [
        (1, 1.4, None, " Where is Jon Smyth? R&D."),
        (1.2, 12, None, " - In 1984. - Remember: he left."),
    ]
    assert render(found, "srt") == render(read(render(found, "json"), "a.json"), "srt") == FILM
    assert render(found, "srt", time_offset=60) == FILM.replace("00:00:", "00:01:")


def test_another_format_keeps_lines_and_styles_and_names_what_it_cannot(read):
    with pytest.warns(StapesWarning, match="only italics.*an8"):
        assert "00:00:01.400\n<i>Where is Jon\nSmyth?</i> R&amp;D.\n" in render(read(FILM), "vtt")
    with pytest.warns(StapesWarning, match="<font"):
        ass = render(read(FILM), "ass")
    assert r",,{\i1}Where is Jon\NSmyth?{\i0} R&D." in ass and r",,{\an8}- In 1984.\N- Rem" in ass


def test_a_replacement_goes_into_the_old_lines_and_a_limit_makes_new_ones(read):
    found = read(FILM, glossary=["Jon Smyth => John Smith", "in 1984 => In <1985>"])
    assert render(found, "srt") == FILM.replace("Jon\nSmyth", "John\nSmith").replace("1984", "<\u20601985>")
    assert "\n<i>Where is Joe?\n</i>R&D.\n" in render(read(FILM, glossary=["Jon Smyth => Joe"]), "srt")
    assert render(found, "srt", max_line_count=1).split("\n")[2::4] == [
        "Where is John Smith? R&D. - In <\u20601985>.",
        "- Remember: he left.",
    ]


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("options", [{}, {"speaker_names": "on-change"}, {"highlight_words": True}], ids=str)
def test_stapes_reads_its_own_subtitles_with_their_speakers(read, format, options):
    whole = talk(1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*are taken as speakers")
        found = read(render(whole, format, **options))
    assert found.text.replace(" ", "") == whole.text.replace(" ", "") and "flour-fattened" in found.text
    speakers = [
        [one.speaker for one in r.segments for _ in one.text.replace(" ", "")] for r in (found, whole)
    ]
    assert speakers[0] == speakers[1]
    assert all(bool(one.words) == ("highlight_words" in options) for one in found.segments)
    assert render(found, format) == render(whole, format, **options | {"highlight_words": False})


def test_the_json_keeps_no_corrected_word_in_a_cue_and_an_edit_there_is_named(read):
    saved = render(read(FILM, glossary=["Smyth => Smith"]), "json")
    assert "Smyth" not in saved
    with pytest.warns(StapesWarning, match=r"segments\[0\].cue differs"):
        assert "Smith?</i>" in render(read(saved.replace("Smith?</i>", "Smit?</i>"), "a.json"), "srt")


def test_a_corrected_cue_keeps_its_marks_of_direction(read):
    text = srt("\u202bשלום דני,\u202c\n\u202bמה שלומך?\u202c")
    assert render(read(text, glossary=["דני => דנה"]), "srt") == text.replace("דני", "דנה")


def test_voices_in_webvtt(read):
    text = (
        "WEBVTT\nLanguage: de-DE\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v.loud Ann Lee>Ja &lt;3</v>\n\n"
        "00:03.000 --> 00:04.000\n<v Bob>Nein.\n<v Ann Lee>Doch.\n"
    )
    found = read(text, speakers=["Ann", "Rob"])
    assert (found.language, said(found)) == ("de", [("Ann", " Ja <3"), ("Rob", " Nein."), ("Ann", " Doch.")])
    assert "00:00:02.000 line:0\n<v Ann>Ja &lt;3\n" in render(found, "vtt")
    with pytest.warns(StapesWarning, match="NOTE blocks are left out"):
        assert read(text + "\nNOTE checked\nby Ann\n").text == found.text


def test_only_a_name_before_a_colon_is_a_speaker(read):
    assert said(read(srt("[SPEAKER_00]: Hi.", "<i>Dr. Ann Lee: Yes.</i>"))) == [
        ("SPEAKER_00", " Hi."),
        ("Dr. Ann Lee", " Yes."),
    ]
    for texts in (["Note: one."], ["Remember: one.", "Two.", "Warning: three."], ["One.", "Ann: two."]):
        assert said(read(srt(*texts))) == [(None, f" {text}") for text in texts]


def test_rolling_captions_say_each_line_once(read):
    text = (
        "WEBVTT\nKind: captions\n\n00:00.000 --> 00:02.000\n \nwe<00:00.500><c> met</c>\n\n"
        "00:02.000 --> 00:02.010\nwe met\n \n\n00:02.010 --> 00:04.000\nwe met\nat<00:03.000><c> noon</c>\n"
    )
    assert render(read(text), "srt").split("\n")[2::4] == ["we met", "at noon"]


def test_untidy_files_are_read_whole(read):
    text = "00:00:05.5 -> 0:0:6\n今天天气\n很好\n\n\n7\n00:00:01,000 --> 00:00:02,000\n\n42\n\nmore\n\n"
    found = read(text + "\ufeff1\n00:00:09,000 --> 00:00:10,000\n\u200fשלום.\n")
    assert [(one.start, one.text) for one in found.segments] == [
        (1, " 42 more"),
        (5.5, "今天天气很好"),
        (9, " שלום."),
    ]
    assert "\n42\nmore\n\n" in render(found, "srt") and "\u200fשלום." in render(found, "vtt")
    assert read("").segments == read("WEBVTT\n\n").segments == ()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("00:00:02,000 --> 00:00:02,900\n", "", "line 5 .*has no times"),
        ("00:00:02,000 -->", "00:00:02,000", "line 6 .*must be times"),
        ("00:00:02,000", "00:00:02:000", "line 6 .*must be times"),
        ("00:00:02,000", "00:00:01,1000", "line 6 .*must be times"),
        ("00:00:02,000", "00:02:500", "line 6 .*must be times"),
        ("00:00:02,000", "-00:00:02,000", "line 6 .*must be times"),
        ("00:00:02,900", "00:00:01,900", "line 6 .*ends before it starts"),
        ("Three.\n\n", "Three.\n\n4\n", "line 13 .*has no times"),
        (srt("One.", "Two.", "Three."), "Only text.\n", "line 1 .*has no times"),
        (
            srt("One.", "Two.", "Three."),
            "WEBVTT\n\n00:01.000 --> 00:02.000\nOne.\n\nTwo.\n",
            "line 6 .*no times",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_cue_is_an_error_that_names_the_line(read, old, new, cause):
    with pytest.raises(OptionError, match=cause):
        read(srt("One.", "Two.", "Three.").replace(old, new))
