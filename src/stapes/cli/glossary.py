"""A file of terms, one a line, as editors and spreadsheets save it."""

import csv
import re
from pathlib import Path

from stapes.errors import OptionError
from stapes.util.text_files import read_text

MAX_BYTES = 1 << 20
_HEADINGS = ("term", "terms", "glossary")
_ADVICE = "save it as UTF-8 text with one term a line"


def read_glossary(path: Path) -> tuple[str, ...]:
    """Return the terms in the file's order, each once. Raises OptionError."""
    lines = [
        (number, line)
        for number, raw in enumerate(read_text(path, "the glossary", _ADVICE, MAX_BYTES).splitlines(), 1)
        if (line := _content(raw))
    ]
    # A comma may be part of a term ("Smith, John"), unless the file is one row or every row has a bare one.
    commas_separate = len(lines) == 1 or all(re.search(r",\S", line) for _, line in lines)
    terms = []
    for number, line in lines:
        cells = _cells(line, commas_separate)
        if len(cells) > 1 and len(lines) > 1:
            raise OptionError(f"{path}: line {number} has several columns ({line!r}); keep one term a line")
        terms += cells
    if terms and terms[0].lower() in _HEADINGS:
        del terms[0]
    if not terms:
        raise OptionError(f"{path}: the glossary has no terms; write one a line")
    return tuple(dict.fromkeys(terms))


def _content(line: str) -> str:
    """Return a line without its comment and its empty cells at either end. The # of C# begins no comment."""
    line = re.sub(r'^(?:""(?=[,;\t]|$)|[\s,;])+', "", line)
    # A list pasted from a chat may have a Markdown fence, and one from Excel a note of its separator.
    if line.startswith(("#", '"#', "```")) or re.fullmatch(r'"?sep=.?"?', line):
        return ""
    return re.sub(r'(?:[,;\t]""|[\s,;])+$', "", re.sub(r"\s#(\s.*)?$", "", line))


def _cells(line: str, commas_separate: bool) -> list[str]:
    unquoted = re.sub(r'"[^"]*"', "", line)
    marks = "\t;," if commas_separate or '",' in line else "\t;"
    separator = next((mark for mark in marks if mark in unquoted), "\t")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # the quotes are part of the term, as in "Weird Al" Yankovic
        cells = line.split(separator)
    return [term for cell in cells if (term := " ".join(cell.split()))]
