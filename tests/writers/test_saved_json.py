"""Reading JSON: what stapes wrote, what a person then edited, and what other programs write."""

import json
import random
import warnings
import zlib
from dataclasses import replace

import pytest

import stapes
from stapes.errors import OptionError, StapesWarning
from stapes.writers import FORMATS, render
from tests.writers.test_subtitle_options import talk
from tests.writers.test_subtitles import result, spoken

pytestmark = pytest.mark.filterwarnings("error")
TEXTS = (" We met Shivon there.", " She was late again.", " Nobody minded.")


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **keywords):
        text = content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)
        (tmp_path / "talk.json").write_bytes(text.encode(encoding))
        return stapes.read(tmp_path / "talk.json", **keywords)

    return read


def document(has_words=True):
    segments = [replace(spoken(text, 10 * at, word_s=1), id=at) for at, text in enumerate(TEXTS)]
    return result(*(one if has_words else replace(one, words=None) for one in segments)).to_dict()


def texts(found):
    assert all(
        not one.words or "".join(word.word for word in one.words) == one.text for one in found.segments
    )
    return tuple(one.text for one in found.segments)


def edit(fields, copy, at, old, new):
    """Change one of the three copies of a segment's text."""
    segment = fields["segments"][at]
    for owner, key in {
        "top": [(fields, "text")],
        "segment": [(segment, "text")],
        "word": [(word, "word") for word in segment.get("words", ())],
    }[copy]:
        owner[key] = owner[key].replace(old, new)


@pytest.mark.parametrize("seed", range(2))
def test_json_to_json_is_lossless_and_every_other_format_is_as_if_written_at_once(read, seed):
    odd = replace(spoken(" a\x1b e\u0301\ufeff \ufffd {b} <c>", 900.0004), doubtful=True, language="ar")
    odd = replace(odd, avg_logprob=float("nan"), words=tuple(replace(w, speaker="Cy") for w in odd.words))
    whole = talk(seed)
    whole = replace(whole, segments=(*whole.segments, odd), speakers=("Bob", "Ann", "Nobody"), language="de")
    whole = replace(whole, task="translate", made_with={"model": "tiny", "options": {"prompt": True}})
    again = read(render(whole, "json"))
    for format in set(FORMATS) - (set() if whole.speakers else {"rttm"}):
        assert render(again, format) == render(whole, format), format
    assert render(again, "ass", highlight_words=True) == render(whole, "ass", highlight_words=True)


def test_keys_that_stapes_does_not_know_are_kept(read):
    fields = document() | {"file": "a.wav", "note": {"by": ["Ann", None]}}
    fields["segments"][1] |= {"seek": 3, "topic": "time"}
    fields["segments"][1]["words"][0]["stress"] = 1.5
    assert read(fields).to_dict() == fields


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_save_it_in_its_own_way(read, encoding):
    text = json.dumps(document(), indent="\t", sort_keys=True).replace("\n", "\r\n")
    assert read(text, encoding).to_dict() == document()


@pytest.mark.parametrize("copies", ["top", "segment", "word", "top segment", "top word", "top segment word"])
def test_an_edit_to_any_copy_is_taken_and_keeps_the_times(read, copies):
    fields = document()
    for copy in copies.split():
        edit(fields, copy, 0, "Shivon", "Siobhán")
    found = read(fields)
    assert texts(found) == (" We met Siobhán there.", *TEXTS[1:])
    assert [word.start for word in found.segments[0].words] == [0, 1, 2, 3]


@pytest.mark.parametrize("has_words", [True, False])
def test_edits_to_different_copies_in_different_places_are_all_taken(read, has_words):
    fields = document(has_words)
    edit(fields, "segment", 0, "We met", "I saw")
    edit(fields, "word" if has_words else "segment", 1, "late", "early")
    edit(fields, "top", 2, "Nobody minded.", "Well, nobody cared.")
    assert texts(read(fields)) == (" I saw Shivon there.", " She was early again.", " Well, nobody cared.")


def test_any_edits_of_words_in_the_top_level_text_reach_their_segments(read):
    chance, whole = random.Random(0), talk(0)
    for _ in range(10):
        words = whole.text.split(" ")
        for _ in range(8):
            at = chance.randrange(len(words))
            words[at : at + chance.randrange(4)] = ["new"] * chance.randrange(3)
        assert read(whole.to_dict() | {"text": " ".join(words)}).text == " ".join(words)


def test_what_is_deleted_stays_deleted(read):
    fields = document()
    del fields["segments"][1], fields["segments"][0]["words"][2]
    assert texts(read(fields)) == (" We met there.", TEXTS[2])


def test_a_text_that_was_typed_over_gets_its_space_back(read):
    fields = document()
    fields["segments"][0]["words"][2]["word"] = "Siobhán"
    fields["segments"][1]["text"] = "She was early."
    assert texts(read(fields)) == (" We met Siobhán there.", " She was early.", TEXTS[2])


@pytest.mark.parametrize("copy", ["top", "word"])
def test_edits_that_disagree_are_named(read, copy):
    fields = document()
    edit(fields, "segment", 0, "Shivon", "Siobhán")
    edit(fields, copy, 0, "Shivon", "Joan")
    with pytest.warns(
        StapesWarning, match=r"line \d+.*segments\[0\].*'Siobhán there.', and not 'Joan there.'"
    ):
        found = read(fields)
    assert texts(found)[0] == " We met Siobhán there."
    assert len(found.warnings) == 1


def without_checksums(has_words=True):
    """As openai-whisper and 0.1.0 write it. The first two segments are of one window."""
    fields = document(has_words)
    del fields["checksums"]
    for window in (fields["segments"][:2], fields["segments"][2:]):
        text = "".join(one["text"] for one in window).strip().encode()
        for one in window:
            one["compression_ratio"] = len(text) / len(zlib.compress(text))
    return fields


@pytest.mark.parametrize("copies", ["top", "segment", "word", "top segment", "top word", "segment word"])
@pytest.mark.parametrize("has_words", [True, False])
def test_without_checksums_the_compression_ratio_shows_the_edited_copy(read, copies, has_words):
    fields = without_checksums(has_words)
    for copy in copies.split():
        edit(fields, copy, 1, "late", "early")
    is_edited = has_words or copies != "word"
    assert texts(read(fields)) == (TEXTS[0], " She was early again." if is_edited else TEXTS[1], TEXTS[2])


@pytest.mark.parametrize("at", range(3))
def test_without_checksums_a_deleted_segment_stays_deleted(read, at):
    fields = without_checksums()
    del fields["segments"][at]
    with warnings.catch_warnings(action="ignore"):
        assert texts(read(fields)) == TEXTS[:at] + TEXTS[at + 1 :]


def test_with_no_evidence_the_segments_are_taken_and_any_other_edit_is_named(read):
    for copy in ("segment", "top", "word"):
        fields = document()
        del fields["checksums"]
        edit(fields, copy, 0, "Shivon", "Joan")
        if copy == "segment":
            assert texts(read(fields))[0] == " We met Joan there."
        else:
            with pytest.warns(StapesWarning, match="and not 'Joan there"):
                assert texts(read(fields)) == TEXTS


def test_a_programs_edit_of_a_segment_survives_saving(read):
    edited = result(replace(spoken(TEXTS[0]), text=" We met Joan there."))
    assert texts(read(edited.to_dict())) == (" We met Joan there.",)


def test_times_and_names_that_no_longer_agree_are_named(read):
    fields = document() | {"speakers": ["Ann"]}
    fields["segments"][1] |= {"start": 12, "speaker": "Speaker 1"}
    with pytest.warns(StapesWarning) as caught:
        assert read(fields).speakers == ("Speaker 1",)
    assert ["words outside" in str(one.message) for one in caught] == [True, False]


def test_whisperx_is_read(read):
    words = [
        {"word": "It", "start": 1, "end": 1.2, "score": 0.9, "speaker": "SPEAKER_00"},
        {"word": "cost"} | {"start": 1.2, "end": 1.5},
        {"word": "$20"},
        {"word": "then.", "start": 2, "end": 2.5},
    ]
    first = {"start": 1, "end": 2.5, "text": " It cost $20 then.", "words": words, "speaker": "SPEAKER_00"}
    second = {"start": 3, "end": 4, "text": "Yes.", "words": [{"word": "Yes.", "start": 3, "end": 4}]}
    found = read({"segments": [first, second], "language": "english"}, speakers=["Ann"])
    assert (texts(found), found.language, found.duration) == ((" It cost $20 then.", " Yes."), "en", 4)
    it, _, price, _ = found.segments[0].words
    assert (it.probability, it.speaker, price.start, price.end) == (0.9, "Ann", 1.5, 2)


SOUND = '{\n"segments": [\n{"start": 0, "end": 1, "text": " a"},\n{"start": 1, "end": 2,\n"text": " b"}\n]\n}'


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('" b"', '" "b""', "line 5, column 12: this is not valid JSON"),
        ("},\n", "}\n", "line 4, column 1: this is not valid JSON"),
        ('" b"}\n]\n}', '" b', "line 5, column 9: the JSON is cut off"),
        ("]\n}", "]\n}\n{}", "line 8, column 1: a second transcript"),
        ('"end": 2', '"end": "0:02"', r"line 4, column 21: segments\[1\].end must be a number of seconds"),
        ('"end": 2', '"end": NaN', "line 4.*must be a number of seconds"),
        ('"start": 1', '"start": true', "line 4.*not true"),
        ('"end": 2', '"end": 0.5', "line 4.*comes before its start"),
        ('"text": " b"', '"txet": " b"', r"line 4, column 1: segments\[1\] has no 'text'"),
        ('" b"', '" b", "text": " c"', "line 4.*has the key 'text' twice"),
        ('" b"', '" b", "words": ["b"]', r"line 5.*words\[0\] must be an object"),
        ('"segments"', '"transcription"', "line 1.*the transcript has no 'segments'"),
        ("]\n}", '], "language": "../x"}', "line 6.*language must be a code"),
        ("]\n}", '], "format_version": 2}', "format version 2.*upgrade stapes"),
        (SOUND, "[" * 100_000, "no transcript"),
        (SOUND, "", "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_is_an_error_that_names_the_line(read, old, new, cause):
    with pytest.raises(OptionError, match=rf"talk\.json: .*{cause}"):
        read(SOUND.replace(old, new))
