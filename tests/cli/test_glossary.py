"""Reading the file of `--glossary`."""

from pathlib import Path

import pytest

from stapes.cli import main
from stapes.cli.request import read_request
from stapes.errors import StapesWarning

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

TERMS = ("Zoë O’Neill", "C#", "Smith, John")
PLAIN = "\n".join(TERMS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def terms(data):
    Path("terms.txt").write_bytes(data)
    return read_request(["a.wav", "--glossary", "terms.txt"]).options["glossary"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, ending):
    assert terms((ending.join(TERMS) + ending).encode(encoding)) == TERMS


def test_a_guessed_encoding_is_announced():
    with pytest.warns(StapesWarning, match="Windows-1252, as in 'Zoë"):
        assert terms(PLAIN.encode("cp1252")) == TERMS


@pytest.mark.parametrize(
    "text",
    [
        "# people\n\n  Zoe\u0308\u00a0O’Neill \n\nC#  # a language\nSmith, John\nC#\n",
        'Term\n"Zoë O’Neill"\n"C#"\n""\n"Smith, John"\n',
        'Zoë O’Neill,,\nC#,,\n,,\n"Smith, John",,\n',
        "sep=;\n;Zoë O’Neill;\n;C#;\n;Smith, John;\n",
        '"Zoë O’Neill",""\n"C#",""\n"Smith, John",""\n',
        'Zoë O’Neill, C#,"Smith, John",\n',
        f"```text\n{PLAIN}\n```\n",
        "Zoë O’Neill;C#;Smith, John",
        "Zoë O’Neill\tC#\t\tSmith, John\t\n",
    ],
)
def test_what_editors_and_spreadsheets_save(text):
    assert terms(text.encode()) == TERMS


def test_commas_and_quotes_within_terms():
    text = '1,3-butadiene\n"Weird Al" Yankovic\n"12"" single"'
    assert terms(text.encode()) == ("1,3-butadiene", '"Weird Al" Yankovic', '12" single')


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "no terms"),
        (b"# nothing yet\n,,\n", "no terms"),
        (bytes(range(256)), "not text"),
        (b"PK\x03\x04", "workbook"),
        (b"{\\rtf1 Zoe}", "document"),
        (b"\x81\x8d\x8f", "unknown encoding"),
        (b"Zoe,a name\nC#,a language\n", "line 1 has several columns"),
    ],
)
def test_a_bad_glossary_gets_one_line(data, message, capsys):
    if data is not None:
        Path("terms.txt").write_bytes(data)
    assert main(["a.wav", "--glossary", "terms.txt"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "terms.txt: " in line
    assert message in line


def test_no_transcript_replaces_the_glossary(capsys):
    Path("a.txt").write_text("Zoe")
    assert main(["a.wav", "--glossary", "a.txt", "-o", "."]) == 2
    assert "overwrite the glossary" in capsys.readouterr().err
