"""A document for Word. Its looks are all in named styles, so that a user can change them in one place."""

import io
import unicodedata
import zipfile
from itertools import groupby
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Pt, RGBColor

from stapes.results import Result
from stapes.util.scripts import is_right_to_left
from stapes.writers.options import FormatOptions
from stapes.writers.paragraphs import make_document

_TIME_COLUMN = Cm(2)
_LONGEST_PROPERTY = 255
_EAST_ASIAN = {"zh": "zh-CN", "yue": "zh-HK", "ja": "ja-JP", "ko": "ko-KR"}
_WORD_2013 = "15"  # a file for an earlier version opens in compatibility mode


def word_file(result: Result, options: FormatOptions) -> bytes:
    content, document = make_document(result, options), docx.Document()
    _set_up(document, content.title, content.language)
    # Paragraphs go in before the section's element: python-docx's own way looks through them all each time.
    section = document.element.body.sectPr
    for style, text in (("Title", content.title), ("Subtitle", content.summary)):
        is_reversed = is_right_to_left(text)
        section.addprevious(_paragraph(style, is_reversed, _runs(text, None, is_reversed)))
    for one in content.paragraphs:
        runs = [*_runs(one.time, None, False, "Time"), _element("r", _element("tab"))]
        if one.name:
            runs += _runs(f"{one.name}: ", one.language, one.is_right_to_left, "Speaker")
        runs += _runs(one.text, one.language, one.is_right_to_left)
        section.addprevious(_paragraph("Transcript", one.is_right_to_left, runs))
    saved = io.BytesIO()
    document.save(saved)
    return _without_dates(saved)


def _set_up(document: Any, title: str, language: str | None) -> None:
    """Add the styles and the page numbers, and take out what python-docx's template says of itself."""
    styles, properties = document.styles, document.core_properties
    body = styles.add_style("Transcript", WD_STYLE_TYPE.PARAGRAPH)
    body.base_style = styles["Normal"]
    body.paragraph_format.left_indent, body.paragraph_format.first_line_indent = _TIME_COLUMN, -_TIME_COLUMN
    body.paragraph_format.tab_stops.add_tab_stop(_TIME_COLUMN)
    time = styles.add_style("Time", WD_STYLE_TYPE.CHARACTER).font
    time.size, time.color.rgb = Pt(9), RGBColor(0x66, 0x66, 0x66)
    speaker = styles.add_style("Speaker", WD_STYLE_TYPE.CHARACTER).font
    speaker.bold = speaker.cs_bold = True
    footer = document.sections[0].footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(_element("fldSimple", *_runs("1", None, False), instr="PAGE"))

    properties.title, properties.language = title[:_LONGEST_PROPERTY], (language or "")[:_LONGEST_PROPERTY]
    properties.author = properties.comments = ""
    for date in properties._element.xpath("dcterms:created | dcterms:modified"):
        date.getparent().remove(date)
    for setting in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), _WORD_2013)
    relations = document.part.package.rels
    for key in [key for key, relation in relations.items() if relation.reltype.endswith("/thumbnail")]:
        del relations[key]


def _paragraph(style: str, is_reversed: bool, runs: list[Any]) -> Any:
    properties = [_element("pStyle", val=style), *([_element("bidi")] if is_reversed else [])]
    return _element("p", _element("pPr", *properties), *runs)


def _runs(text: str, language: str | None, is_reversed: bool, style: str | None = None) -> list[Any]:
    """Return a run for each stretch of one direction, since Word does not find directions by itself."""
    runs = []
    for part, reads_back in (
        [(text, False)] if text.isascii() and not is_reversed else _by_direction(text, is_reversed)
    ):
        properties = [_element("rStyle", val=style)] if style else []
        if reads_back:
            properties.append(_element("rtl"))
        if language in _EAST_ASIAN:
            properties.append(_element("lang", eastAsia=_EAST_ASIAN[language]))
        elif language and reads_back == is_reversed:
            properties.append(_element("lang", **{"bidi" if reads_back else "val": language}))
        letters = _element("t")
        letters.text = part
        letters.set(qn("xml:space"), "preserve")
        runs.append(_element("r", _element("rPr", *properties), letters))
    return runs


def _by_direction(text: str, is_reversed: bool) -> list[tuple[str, bool]]:
    """Divide a text. Spaces and marks go with the letters around them, or else with the paragraph."""
    strong = {"L": False, "R": True, "AL": True}
    groups = [
        ("".join(group), direction)
        for direction, group in groupby(text, lambda one: strong.get(unicodedata.bidirectional(one)))
    ]
    around = [is_reversed, *(direction for _, direction in groups), is_reversed]
    resolved = [
        (part, bool(own if own is not None else before if before == after else is_reversed))
        for (part, own), before, after in zip(groups, around, around[2:], strict=False)
    ]
    return [("".join(part for part, _ in run), key) for key, run in groupby(resolved, lambda one: one[1])]


def _element(tag: str, *children: Any, **attributes: str) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
    element.extend(children)
    return element


def _without_dates(saved: io.BytesIO) -> bytes:
    """Pack the parts again with no time of writing, so that one transcript always gives the same file."""
    packed = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(packed, "w") as archive:
        for name in source.namelist():
            archive.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return packed.getvalue()
