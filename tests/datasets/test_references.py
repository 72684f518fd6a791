"""The text beside a recording: which one counts, and which of its words."""

import numpy as np
import pytest

from stapes import OptionError, StapesWarning
from stapes.datasets.loading import read_rows
from stapes.util.output_files import Provenance, write_bytes
from tests.support.media import wav_bytes

CUE = "1\n00:00:01,000 --> 00:00:08,000\n{}\n\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "talk.wav").write_bytes(wav_bytes(np.zeros(10_000), 1000))
    return tmp_path


def texts(path, **settings):
    return [row.text for row in read_rows(path, **settings)]


@pytest.mark.parametrize("data", [".", "talk.wav"])
def test_texts_that_differ_are_refused_unless_one_is_named(folder, data):
    (folder / "talk.srt").write_text(CUE.format("The smallest stone."))
    (folder / "talk.txt").write_text("The smallest bone.")
    with pytest.raises(OptionError, match=r"talk\.srt and talk\.txt could each be .*stone.* against .*bone"):
        read_rows(folder / data)
    assert texts(folder / "talk.txt") == ["The smallest bone."]
    assert texts(folder / "talk.srt") == ["The smallest stone."]


def test_of_texts_with_the_same_words_the_subtitles_count(folder):
    (folder / "talk.srt").write_text(CUE.format("<i>The smallest</i>\nbone! [music]"))
    (folder / "talk.txt").write_text("the smallest (coughs) bone")
    assert texts(folder) == ["The smallest bone!"]


def test_the_language_chooses_between_translations(folder):
    (folder / "talk.en.srt").write_text(CUE.format("Hello."))
    (folder / "talk.it.srt").write_text(CUE.format("Ciao."))
    assert texts(folder, language="it") == ["Ciao."]
    with pytest.raises(OptionError, match="differ"):
        read_rows(folder)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("talk.srt", CUE.format("We left\n(or so they say)\n(tyres screech)"), "We left (or so they say)"),
        ("talk.srt", "1\n00:00:01,000 --> 00:00:08,000 We left\nearly", "We left early"),
        ("talk.vtt", "WEBVTT\n\n00:01.000 --> 00:08.000\n\nWe left\n\nearly\n\nNOTE x\n", "We left early"),
        ("talk.txt", "We left\n9:30 --> 9:45\nearly", "We left 9:30 --> 9:45 early"),
    ],
)
def test_no_spoken_word_is_dropped(folder, name, content, words):
    (folder / name).write_text(content)
    assert texts(folder) == [words]


@pytest.mark.parametrize(
    "content",
    [
        "Ann Lee  0:01\nWe left.\n\nBob  0:04\nEarly?\n",
        "Ann (00:01): We left.\nBob (00:04): Early?",
        "[00:01] **Ann:** We left.\n[00:04] **Bob:** Early?",
        "[Ann] 10:01:02\nWe left.\n\n[Bob] 10:01:05\nEarly?",
        "00:00:01 Speaker 1\nWe left.\n00:00:04 Speaker 2\nEarly?",
        "Speaker 1:\n10:00:01 We left.\nInterviewer:\n10:00:04 Early?",
    ],
)
def test_timestamps_and_the_names_beside_them_are_not_words(folder, content):
    (folder / "talk.txt").write_text(content)
    with pytest.warns(StapesWarning, match="timestamps are not taken for words"):
        assert texts(folder) == ["We left. Early?"]


def test_what_may_be_a_name_is_pointed_out(folder):
    (folder / "talk.txt").write_text("Remember: we left.\nEarly?")
    with pytest.warns(StapesWarning, match="'Remember:' counts as spoken"):
        assert texts(folder) == ["Remember: we left. Early?"]


def test_a_reference_that_stapes_wrote_is_pointed_out(folder, recwarn):
    write_bytes(folder / "talk.txt", b"The smallest stone.", Provenance("talk"))
    with pytest.warns(StapesWarning, match="wrote and nobody has corrected: 1, such as .*talk.txt"):
        read_rows(folder / "talk.wav")
    (folder / "talk.txt").write_text("The smallest bone.")
    assert texts(folder) == ["The smallest bone."]
    assert not recwarn
