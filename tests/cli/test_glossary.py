"""Reading the file of `--glossary`."""

from pathlib import Path
from unittest.mock import patch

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
        '"Zoë O’Neill\nC#"\r\n"Smith, John"\r\n',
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


LISTED = ("Siobhán Ó Briain", "C#", "3M", "kubectl")


@pytest.mark.parametrize(
    "layout",
    [
        *(
            "".join(f"{mark}{{}}\n" for _ in LISTED)
            for mark in ("- ", "  * ", "•", "\uf0b7\t", "-", "- [x] ", "1. ")
        ),
        *(
            "".join(f"{form % n}{{}}\n" for n in range(1, 5))
            for form in ("%d. ", "%d)", "(%d) ", "%d\t", "%d - ", "%d ", "%d、", "1.%d ")
        ),
        "a. {}\nb. {}\nc. {}\nd. {}",
        "i. {}\nii. {}\niii. {}\niv. {}",
        "1. {}\n   a) {}\n5. {}\n9. {}",
        "1. {} 2. {} 3. {} 4. {}",
        "{}, {}\n{}, {}\n",
        "{}, {}, {}\n{}\n",
        "{},{},{}\n{}\n",
        "{},\n{},\n{},\n{}\n",
        "{}; {}\n{}; {}\n",
        "{}、{}，{}\n{}\n",
        "{} • {} | {} / {}",
        "{}, {}, {}, and {}.",
        "People: {}\nProduct names: {}, {}, {}\n",
        "Our list\n========\n\n**Staff:**\n- **{}**\n\n---\n## Rest\n- `{}`\n- “{}”\n- [{}](k.md)\n",
        '["{}", "{}",\n "{}", "{}"]',
        "terms = [\n  '{}',\n  '{}',\n  '{}',\n  '{}',\n]\n",
    ],
)
def test_lists_as_people_type_them(layout):
    assert terms(layout.format(*LISTED).encode()) == LISTED


@pytest.mark.parametrize(
    "wanted",
    [
        ("1. FC Köln", "3M", "7-Eleven", "50 Cent", "2.5D", "*NSYNC", ".NET", "Smith, John", "C++"),
        ("E. coli", "C. difficile", "A. A. Milne", "B. B. King"),
        ("1 Kings", "2 Kings"),
        ("Acme, Inc.", "Martin Luther King, Jr.", "N,N-dimethyltryptamine", "10,000 Maniacs"),
        ("Star Wars: A New Hope", "AC/DC", "poly(A)", "__init__", "Johnson & Johnson"),
    ],
)
@pytest.mark.parametrize("marker", ["", "- ", "{}. "])
def test_what_only_looks_like_a_list_stays(wanted, marker):
    assert terms("\n".join(marker.format(n) + one for n, one in enumerate(wanted, 1)).encode()) == wanted


@pytest.mark.parametrize(
    ("text", "wanted", "doubt"),
    [
        ("Smith, John\nO'Neill, Zoë", ("Smith, John", "O'Neill, Zoë"), "both readings"),
        ("- **Istio**: a service mesh\n- Helm – Our installer", ("Istio", "Helm"), "taken as a note"),
        ("Niamh (say neev)\nWeb Services (AWS)", ("Niamh", "Web Services", "AWS"), "taken as a note"),
        ("a b c d e f g", ("a b c d e f g",), "one term"),
    ],
)
def test_a_doubtful_reading_is_told(text, wanted, doubt):
    with pytest.warns(StapesWarning, match=f"{doubt}.* line 1"):
        assert terms(text.encode()) == wanted


def test_the_library_takes_the_raw_lines_of_a_list(model):
    with patch("stapes.pipeline.whisper.setup.Glossary") as built:
        model.check_options(glossary=["1. Zoë\n", "2. 3M", " ", "- Smith, John"])
    assert built.call_args.args[0] == ["Zoë", "3M", "Smith, John", "Smith", "John"]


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
        (b"Zoe,a name\nC#,a language\n", "line 1 ('Zoe,a name') has several columns"),
        (b"Term, Meaning\nZoe, a name\n", "several columns"),
        (b"| Term | Note |\n| --- | --- |\n| Zoe | a name |\n", "several columns"),
        (b"Zoe\ncube cuddle -> kubectl\n", "line 2 ('cube cuddle -> kubectl') pairs two texts"),
        (b"Cardiology: stent, statin\n", "a heading and its terms"),
        (b'{"terms": ["Zoe"]}', "structured data"),
        pytest.param(b"Zoe\n" + b"word " * 8000, "39999 characters, and the limit is 200", id="overlong"),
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
