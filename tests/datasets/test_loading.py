"""Data as people have it: manifests, folders and their checks."""

import json
import shutil
import tracemalloc
import unicodedata

import numpy as np
import pytest

from stapes import ModelError, OptionError, StapesWarning
from stapes.audio import read_audio
from stapes.checkpoints.training_record import read_record
from stapes.datasets import samples as samples_module
from stapes.datasets.loading import BadRowsError, read_rows
from stapes.datasets.samples import SampleReader
from stapes.evaluate.training_record import make_record, roles_of
from tests.support.media import encode, mismatch, sweep, wav_bytes

CLEAN = [("a.wav", 'She said "no", twice.'), ("città.wav", "Perché no; davvero?")]
TABLE = 'audio,text\nclips/a.wav,"She said ""no"", twice."\nclips/città.wav,Perché no; davvero?\n'
SEMICOLONS = (
    'Path;Sentence\r\nclips\\a.wav;"She said ""no"", twice."\r\nclips\\città.wav;"Perché no; davvero?"\r\n'
)
JSON = [{"Audio_Filepath": f"clips/{name}", "Transcription": text, "duration": 2} for name, text in CLEAN]


def clip(path, seconds=3.0):
    """Each has other content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wav_bytes(sweep(seconds, low_hz=100 + sum(path.name.encode()))))


@pytest.fixture
def folder(tmp_path):
    for name, _ in CLEAN:
        clip(tmp_path / "clips" / name)
    return tmp_path


def rows_of(folder, content, name="list.csv", **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(folder / name, **settings)


def pairs(rows):
    return [(unicodedata.normalize("NFC", row.audio.name), row.text) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace("\n", "\r"),
        TABLE.replace("audio,text", "File Name , TRANSCRIPTION,").replace("clips/a.wav", "Clips/A.WAV"),
        unicodedata.normalize("NFD", TABLE),
        TABLE.replace("\nclips/c", "\n\n,\naudio,text\nclips/c"),
        SEMICOLONS.encode("utf-8-sig"),
        ("sep=;\r\nMy recordings;\r\n;\r\n" + SEMICOLONS + ";\r\n").encode("utf-16"),
        'path\tsentence\na.wav\t"She said ""no"", twice."\ncittà.wav\t"Perché no;\ndavvero?"\n',
        "".join(f"{name[:-4]}|{text}|{text}\n" for name, text in CLEAN),
        "".join(f"{name}\t{text}\n" for name, text in CLEAN),
        "\n".join(map(json.dumps, JSON)),
        json.dumps(JSON, indent=1),
        "\n".join(json.dumps({"audio": {"path": name, "bytes": None}, "text": text}) for name, text in CLEAN),
    ],
)
def test_every_spelling_of_a_manifest_gives_the_same_rows(folder, content):
    rows = rows_of(folder, content)
    assert pairs(rows) == CLEAN
    assert [(row.is_whole, row.duration_s) for row in rows] == [(True, 3.0)] * 2


def test_guesses_are_told(folder):
    with pytest.warns(StapesWarning, match="Windows-1252"):
        assert pairs(rows_of(folder, SEMICOLONS.encode("cp1252"))) == CLEAN
    with pytest.warns(StapesWarning, match="is taken to be"):
        assert pairs(rows_of(folder, TABLE.replace("clips/", "C:\\Users\\ann\\clips\\"))) == CLEAN
    with pytest.warns(StapesWarning, match="taken for silence: 1, such as .*line 2"):
        assert rows_of(folder, "audio,text\na.wav,\n")[0].text == ""


def test_a_name_in_another_unicode_form_is_found(tmp_path):
    clip(tmp_path / unicodedata.normalize("NFD", "città.wav"))
    assert pairs(rows_of(tmp_path, "audio,text\ncittà.wav,Sì\n")) == [("città.wav", "Sì")]


@pytest.mark.parametrize("line", ["{0}|Ann|{1}\n", "{0}|{1}|Ann\n"])
def test_a_speaker_between_pipes_is_told_from_the_text(folder, line):
    rows = rows_of(folder, "".join(line.format(*pair) for pair in CLEAN))
    assert pairs(rows) == CLEAN
    assert {row.speaker for row in rows} == {"Ann"}


def test_common_voice(folder):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tlocale\n"
    said = ['"It opens a quotation', 'and ends it."', '"Well," she said.']
    lines = [f"f00\ta.wav\t1\t{text}\t2\tpt-BR\n" for text in said]
    for name, body in (("validated", lines), ("train", lines[:2]), ("dev", lines[2:]), ("test", [])):
        (folder / f"{name}.tsv").write_text(header + "".join(body))
    rows = read_rows(folder)
    assert [(row.text, row.split) for row in rows] == [
        *zip(said, ["train", "train", "validation"], strict=True)
    ]
    assert {(row.language, row.speaker) for row in rows} == {("pt", "f00")}
    assert (
        read_rows(folder, splits=["Dev"]) == read_rows(folder / "dev.tsv", splits=["validation"]) == rows[2:]
    )
    with pytest.raises(OptionError, match="no test rows, only train, validation"):
        read_rows(folder, splits=["test"])
    for name in ("train", "dev"):
        (folder / f"{name}.tsv").write_text(header)
    assert [row.text for row in read_rows(folder)] == said


def test_folders_name_the_splits(tmp_path):
    for split in ("train", "test"):
        clip(tmp_path / split / f"{split}.wav")
    (tmp_path / "train" / "metadata.csv").write_text("file_name,transcription\ntrain.wav,One\n")
    (tmp_path / "test" / "TEST.TXT").write_text("Two,\nthree.\n", encoding="utf-16")
    (tmp_path / "test" / "._test.wav").write_bytes(b"what macOS leaves")
    assert [(row.split, row.text) for row in read_rows(tmp_path)] == [
        ("test", "Two, three."),
        ("train", "One"),
    ]
    clip(tmp_path / "test" / "lonely.wav")
    with pytest.warns(StapesWarning, match="passed over recordings with no .*: 1, such as test.lonely.wav"):
        assert len(read_rows(tmp_path, splits=["test"])) == 1


def test_offsets_and_durations(folder):
    spans = [{"duration": 1}, {"offset": 1, "duration": "1,5"}, {"start": "0:02", "end": 3.4}]
    spans.append({"start": 600, "end": 603})  # where the clip was cut from
    content = "\n".join(json.dumps({"audio": "a.wav", "text": 7} | span) for span in spans)
    rows = rows_of(folder, content)
    assert [(row.start_s, row.end_s) for row in rows] == [(0, 1), (1, 2.5), (2, 3), (0, None)]
    assert len({row.identity for row in rows}) == 4


@pytest.mark.parametrize("chosen", [{"splits": ["test"]}, {"language": "it"}])
@pytest.mark.filterwarnings("ignore:.*rows in languages other than")
def test_a_first_part_ends_though_the_others_are_left_out(folder, chosen):
    content = "audio,text,offset,duration,split,language\n"
    content += "a.wav,uno,,1,test,it\na.wav,two,1,2,train,en\ncittà.wav,tre,,1,test,it\n"
    assert [row.duration_s for row in rows_of(folder, content, **chosen)] == [1, 3]


def test_a_first_part_ends_though_the_others_are_in_another_manifest(folder):
    for split, span in (("test", ",1"), ("train", "1,2")):
        (folder / split).mkdir()
        (folder / split / "metadata.csv").write_text(f"audio,text,offset,duration\n../clips/a.wav,x,{span}\n")
    with pytest.warns(StapesWarning, match="passed over"):
        assert [row.end_s for row in read_rows(folder, splits=["test"])] == [1]


def test_a_language_fills_in_and_selects(folder):
    content = "audio,text,language\na.wav,uno,Italian\na.wav,due,\na.wav,three,en\n"
    with pytest.warns(StapesWarning, match="1 rows in languages other than it"):
        rows = rows_of(folder, content, language="it")
    assert [(row.text, row.language) for row in rows] == [("uno", "it"), ("due", "it")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gone.wav,Hello,,", "gone.wav is missing"),
        ("list.csv,Hello,,", "list.csv: "),
        (",Hello,,", "no recording is named"),
        ("a.wav", "there is no text"),
        ("a.wav,Hel\ufffdo,,", "text is damaged"),
        (f"a.wav,{'word ' * 40},,", "199 characters cannot fit in 3.0 s"),
        (f"a.wav,{'语' * 70},,", "cannot fit"),
        ("a.wav,Hello,klingon,", "unknown language"),
        ("a.wav,Hello,,soon", "must be seconds"),
        ("a.wav,Hello,,9", "ends at 3.0 s"),
        ("a.wav,Well, yes,en,0", "too many cells"),
    ],
)
def test_a_bad_row_is_reported_by_line_and_can_be_skipped(folder, line, cause):
    content = f'Title\naudio,text,language,offset\na.wav,"Two\nlines",,\n{line}\n'
    with pytest.raises(BadRowsError, match=f"list.csv: line 5: .*{cause}"):
        rows_of(folder, content)
    with pytest.warns(StapesWarning) as caught:
        assert [row.text for row in rows_of(folder, content, skip_bad=True)] == ["Two lines"]
    assert "line 5" in str(caught[0].message)


def test_all_of_many_problems_are_listed_but_only_in_the_wanted_split(folder):
    content = "audio,text,split\na.wav,Yes,test\n" + "gone.wav,No,train\n" * 6
    assert len(rows_of(folder, content, splits=["test"])) == 1
    with pytest.warns(StapesWarning) as caught, pytest.raises(BadRowsError, match="6 of 7 rows"):
        rows_of(folder, content)
    assert [str(one.message).split(": ")[1] for one in caught] == [f"line {n}" for n in range(3, 9)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "has no rows"),
        (b"audio,text\n", "has no rows"),
        (b"PK\x03\x04", "workbook"),
        (b"clip,words\na.wav,Hello\n", "no header names"),
        (b"audio,text,Text\na.wav,Hello,Bye\n", "two columns"),
        (b'audio,text\na.wav,Yes\na.wav,"Well" I said\n', "line 3: its quotes do not pair up"),
        (b'{\n"audio": "a.wav"\n}', "on one line"),
    ],
)
def test_a_bad_manifest_names_its_cause(folder, content, cause):
    with pytest.raises(OptionError, match=cause):
        rows_of(folder, content)


@pytest.mark.parametrize(("name", "codec", "decodings"), [("long.mp3", "mp3", 1), ("long.flac", "flac", 0)])
def test_parts_are_read_in_any_order_and_in_little_memory(tmp_path, monkeypatch, name, codec, decodings):
    path = tmp_path / name
    encode(path, sweep(120), codec=codec)
    whole, starts = read_audio(path), [110, 3, 60.5, 0]
    rows = rows_of(tmp_path, "audio,text,offset,duration\n" + "".join(f"{name},x,{s},2\n" for s in starts))
    opened, open_audio = [], samples_module.open_audio
    monkeypatch.setattr(samples_module, "open_audio", lambda audio: opened.append(audio) or open_audio(audio))
    tracemalloc.start()
    with SampleReader() as reader:
        parts = [reader.read(row) for row in rows]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(opened) == decodings
    assert peak < whole.nbytes / 3
    for start_s, part in zip(starts, parts, strict=True):
        assert (part.dtype, len(part)) == (np.float32, 32000)
        assert mismatch(part, whole[round(start_s * 16000) :]) < 1e-3


def test_the_record_knows_its_rows_after_a_move_and_another_cut(folder):
    clip(folder / "clips" / "talk.wav", 20)
    spans = "audio,text,start,end\n{0},x,0,5\n{0},x,5,10\n{0},x,10,20\n"
    rows = rows_of(folder, spans.format("talk.wav") + "a.wav,x,,\n")
    record = make_record(rows[3:], [], [make_record(rows[:1], rows[1:2])])
    (folder / "training_rows.json").write_text(record.text())
    shutil.move(folder / "clips", folder / "moved")
    (folder / "moved" / "talk.wav").rename(folder / "moved" / "other.wav")
    more = "other.wav,x,4,6\nother.wav,x,9.9,12\na.wav,x,,\ncittà.wav,x,,\n"
    moved = rows_of(folder / "moved", spans.format("other.wav") + more)
    assert moved[0].identity == rows[0].identity
    roles = ["trained", "held out", None, "trained", None, "trained", None]
    assert roles_of(moved, [read_record(folder)]) == roles


@pytest.mark.parametrize(
    ("content", "cause"), [('{"format_version": 2}', "upgrade stapes"), ("[1]", "damaged")]
)
def test_a_record_that_cannot_be_read_is_refused(tmp_path, content, cause):
    assert read_record(tmp_path) is None
    (tmp_path / "training_rows.json").write_text(content)
    with pytest.raises(ModelError, match=cause):
        read_record(tmp_path)
