"""Markdown, HTML and Word documents, as those programs' parsers read them."""

import io
import re
import time
from dataclasses import replace
from html.parser import HTMLParser

import docx
import pytest
from markdown_it import MarkdownIt

from stapes.errors import OptionError, StapesWarning
from stapes.writers import DOCUMENT_FORMATS, FormatOptions, new_writer, render, write
from stapes.writers.paragraphs import make_document
from tests.writers.test_subtitles import CHINESE, THAI, result, segment, spoken

SENTENCE = " We talked it over with Dr. Lee for a long time, and nothing came of it."
ARABIC = " Microsoft هي شركة كبيرة في الولايات المتحدة."
MARKUP = (
    r"1. # - > *a* _b_ `c` [d](e) ![f](g) <b>h</b> <!-- &amp; &#65; ~~i~~ \* | $j$ <http://k> </p><script> \\"
)


def said(*texts, pause_s=0.1, **fields):
    """A segment with words for each text, one after another."""
    segments = []
    for text in texts:
        segments.append(replace(spoken(text, segments[-1].end + pause_s if segments else 0), **fields))
    return segments


def paragraphs(*segments, **options):
    return make_document(result(*segments), FormatOptions(**options)).paragraphs


class _Blocks(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.texts, self.tags, self._is_open = [], set(), False
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag in ("h1", "p"):
            self.texts.append("")
            self._is_open = True

    def handle_endtag(self, tag):
        self._is_open &= tag not in ("h1", "p")

    def handle_data(self, data):
        if self._is_open:
            self.texts[-1] += data


def shown(content, format):
    """The text of the title and of each paragraph, as a reader sees it."""
    if format == "docx":
        return [one.text.replace("\t", " ") for one in docx.Document(io.BytesIO(content)).paragraphs]
    markdown = MarkdownIt().enable(["table", "strikethrough"])
    blocks = _Blocks(markdown.render(content) if format == "md" else content)
    assert not blocks.tags & {"script", "img", "link", "em", "s", "li", "blockquote"}
    return blocks.texts


@pytest.mark.parametrize("format", DOCUMENT_FORMATS)
def test_a_document_has_a_title_and_a_time_and_a_name_at_each_paragraph(format):
    ann = said(" Where were you born?", " And when?", speaker="Ann")
    bob = replace(spoken(" In Cork.", 3725.9), speaker="Bob")
    assert shown(render(result(*ann, bob, duration=3730), format, title="First talk"), format) == [
        "First talk",
        "01:02:10 · Ann, Bob",
        "00:00:00 Ann: Where were you born? And when?",
        "01:02:05 Bob: In Cork.",
    ]
    assert shown(render(result(duration=0), format), format) == ["Transcript", "00:00:00"]


@pytest.mark.parametrize("format", DOCUMENT_FORMATS)
@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (MARKUP, MARKUP),
        ("a\x00\x08\x0b\x1b\ufffe\uffff\ud800\n\nb", "a \ufffd b"),
        (ARABIC.strip(), ARABIC.strip()),
        (CHINESE, CHINESE),
    ],
    ids=["markup", "controls", "Arabic", "Chinese"],
)
def test_text_stays_text(format, text, seen):
    content = render(result(replace(segment(text, 0, 1), speaker=text, language='"><')), format, title=text)
    assert [" ".join(one.split()) for one in shown(content, format)] == [
        seen,
        f"00:16:40 · {seen}",
        f"00:00:00 {seen}: {seen}",
    ]


def test_a_long_pause_ends_a_paragraph_after_a_sentence_and_a_silence_anywhere():
    assert len(paragraphs(*said(" Yes.", " No.", pause_s=1.9))) == 1
    assert len(paragraphs(*said(" Yes.", " No.", pause_s=2))) == 2
    assert len(paragraphs(*said(" Ask Dr.", " Lee.", pause_s=3))) == 1
    assert [one.time for one in paragraphs(spoken(" Wait for it", pauses={2: 60}))] == [
        "00:00:00",
        "00:01:00",
    ]


@pytest.mark.parametrize("has_words", [True, False])
def test_a_monologue_is_divided_at_the_ends_of_sentences_even_within_segments(has_words):
    first, _, second = SENTENCE.partition(",")
    segments = said(first + ",", *[second + first + ","] * 60, second)
    found = paragraphs(*(one if has_words else replace(one, words=None) for one in segments))
    assert " ".join(one.text for one in found) == (SENTENCE * 61).strip()
    assert all(one.text.endswith("of it.") and 400 < len(one.text) < 800 for one in found[:-1])
    assert len({one.time for one in found}) == len(found) > 5


@pytest.mark.parametrize("text", [THAI, " word" * 20, CHINESE], ids=["Thai", "no stops", "Chinese"])
def test_no_paragraph_is_endless(text):
    found = paragraphs(*said(*[text] * 50))
    assert "".join(one.text for one in found).replace(" ", "") == text.replace(" ", "") * 50
    assert max(len(one.text) for one in found) < (400 if text is CHINESE else 1400)


def test_names_can_be_left_out():
    segments = [*said(" One.", " Two.", pause_s=3, speaker="Ann"), replace(spoken(" Yes.", 9), speaker="Bob")]
    assert [one.name for one in paragraphs(*segments, speaker_names="on-change")] == ["Ann", None, "Bob"]
    assert [one.name for one in paragraphs(*segments, speaker_names="never")] == [None] * 3


def test_each_paragraph_has_its_language_and_direction():
    mixed = result(*said(SENTENCE, language="en"), replace(spoken(ARABIC, 9), language="ar"))
    mixed = replace(mixed, language="en")
    assert re.findall(r"<(?:html|p id)[^>]*>", render(mixed, "html")) == [
        '<html lang="en">',
        '<p id="p1">',
        '<p id="p2" lang="ar" dir="rtl">',
    ]
    english, arabic = docx.Document(io.BytesIO(render(mixed, "docx"))).paragraphs[2:]
    assert [bool(one._p.xpath("w:pPr/w:bidi")) for one in (english, arabic)] == [False, True]
    assert [(run.text, bool(run.font.rtl)) for run in arabic.runs[2:]] == [
        ("Microsoft", False),
        (ARABIC.removeprefix(" Microsoft"), True),
    ]
    translated = replace(result(*said(SENTENCE, language="ar")), language="ar", task="translate")
    assert re.findall(r'lang="\w+"', render(translated, "html")) == ['lang="en"']


def test_a_word_file_is_the_same_whenever_it_is_written_and_names_no_author(tmp_path, monkeypatch):
    transcript = result(*said(SENTENCE))
    write(transcript, tmp_path / "a.docx", title="T" * 300)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert (tmp_path / "a.docx").read_bytes() == render(transcript, "docx", title="T" * 300)
    properties = docx.Document(tmp_path / "a.docx").core_properties
    assert (properties.author, properties.comments, properties.created) == ("", "", None)
    with pytest.raises(OptionError, match="not text"):
        new_writer("docx")


def test_an_offset_moves_the_times_of_paragraphs():
    assert paragraphs(spoken(" Yes.", 5), time_offset=3600)[0].time == "01:00:05"
    with pytest.warns(StapesWarning, match="1 paragraph before 0"):
        assert paragraphs(spoken(" Yes.", 5), time_offset=-6)[0].time == "00:00:00"


@pytest.mark.parametrize("name", ["a.mkv", "a.MP3", "a.pdf", "a.xlsx", "a.csv", "a.zip", "a.doc", "a.ssa"])
def test_a_name_of_another_kind_is_refused(name, tmp_path):
    with pytest.raises(OptionError, match=f"{name}: stapes does not write"):
        write(result(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_other_names_get_text_or_the_format_that_is_asked_for(tmp_path):
    transcript = result(*said(SENTENCE))
    for name, given, format in [("a.notes", None, "txt"), ("a.csv", "tsv", "tsv"), ("a.htm", None, "html")]:
        write(transcript, tmp_path / name, given)
        assert (tmp_path / name).read_text(encoding="utf-8") == render(transcript, format)
