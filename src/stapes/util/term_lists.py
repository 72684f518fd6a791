"""A glossary's terms and replacements, as people type lists and as editors and spreadsheets save them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from stapes.errors import OptionError
from stapes.options import ARROW, MAX_TERM_LENGTH, is_replacement
from stapes.util.lists import BULLETS, without_markers
from stapes.util.notices import notify

_MOST_WORDS = 6  # a longer term is more often a sentence, or a list with only spaces
_MOST_LISTED_WORDS = 3
_HEADING = re.compile(r"terms?|glossary|(?:key|hot)?words|keyword|vocabulary|names|phrases", re.IGNORECASE)
_GROUP = re.compile(
    rf"(?:\w+ )?(?:{_HEADING.pattern}|people|speakers|guests|attendees|team|products|places|companies|brands"
    "|tools|drugs|acronyms|jargon|other)",
    re.IGNORECASE,
)
# Comments, Markdown's fences and rules, Excel's note of its separator, and the brackets of a list in code.
_NO_TERMS = re.compile(r'(?:"?#|//|```).*|"?sep=.?"?|[\W_]*')
# A spreadsheet's cell with line breaks in it.
_BROKEN_CELL = re.compile(r'(?<![^\r\n])"([^"\r\n]+(?:[\r\n]+[^"\r\n]+){1,99})"(?=[,;\t]*(?:[\r\n]|$))')
_UNDERLINE = re.compile(r"={3,}|-{3,}")
# Separators within these belong to a term: quotes, brackets, "1,3-butadiene", "N,N-dimethyl", "Acme, Inc."
_KEPT_WHOLE = (
    r'(?<![^\s,;|，、；])(?:"(?:[^"]|""){0,400}"|\'[^\']{0,200}\'(?!\w))|“[^”]{0,200}”|\([^()]{0,200}\)'
    r"|(?<![^\s(\[-])(?:[\dNOS]{1,2}['′]?,){1,9}[\dNOS]{1,2}['′]?-|(?<=\d),(?=\d{3}\b)"
    r"|, ?(?:Inc|Ltd|LLC|LLP|Co|Corp|Jr|Sr|II|III|Ph\.?D|M\.?D|Esq|D\.C)\b\.?(?=\s*(?:[,;]|$))"
)
_ALWAYS_APART = rf"[，、；،؛{BULLETS}]| [|/·] "
_SEPARATORS = ("\t", ";", "|", ",")
_WRAPPED = re.compile(
    r"\*{1,3}([^*]+)\*{1,3}|__([^_ ]+ [^_]+)__|_([^_]+)_|`([^`]+)`|'([^']+)'|[“„«‘「]([^“”»]+)[”“»’」]"
    r"|\[([^\]]+)\]\([^)]*\)"
)
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_PAIR = re.compile(r"->|[→⟶➔➜\uf0e0]|<=|\s=\s")
_PAIR_HEADING = re.compile(
    r"wrong (?:right|correct)|incorrect correct|from to|old new|(?:find|search) replace|before after",
    re.IGNORECASE,
)
_EXPLAINED = re.compile(r'([^"(,;]+?)(?::\*\* |: |：| [-–—] | -- )(.+)')
_ASIDE = re.compile(r"(.+?)(?: \(|（)([^()（]+)[)）]")
_NAME = re.compile(r"(?:(?:van|von|de|der|la|di|da) )*(?:\w+['’-])?(?:Ma?c)?([^\W\d_]+)\.?(?: \S+){0,2}")


class Replacement(NamedTuple):
    wrong: str
    right: str

    def __str__(self) -> str:
        """Return it as an entry of a glossary. The quotes keep each side from being read in another way."""
        return " => ".join('"' + side.replace('"', '""') + '"' for side in self)


class _Line(NamedTuple):
    number: int
    text: str


class _Misread(Exception):
    """A line that cannot be read safely, and why."""


def parse_terms(text: str, name: str) -> tuple[str, ...]:
    """Return a typed list's terms and then its replacements, each once. `name` begins each message."""
    doubts: dict[str, _Line] = {}
    try:
        lines = _lines(text)
        pairs = _without_heading([line for line in lines if is_replacement(line.text)], doubts)
        lines = [line for line in lines if not is_replacement(line.text)]
        terms = [*_terms(_without_labels(lines, doubts), doubts), *map(str, _replacements(pairs))]
    except _Misread as error:
        line, cause = error.args
        raise OptionError(f"{name}: line {line.number} ({line.text[:60]!r}) {cause}") from None
    if len(terms) > 1 and _HEADING.fullmatch(terms[0]):
        del terms[0]
    if not terms:
        raise OptionError(f"{name}: the glossary has no terms; write one a line")
    for doubt, line in doubts.items():
        notify(f"{name}: {doubt}, as in line {line.number} ({line.text[:60]!r})")
    return tuple(dict.fromkeys(terms))


def spoken_terms(terms: Sequence[str]) -> list[str]:
    """Return what to favour for a program's terms, which may be the raw lines of somebody's list."""
    replacements_in(terms)  # so that a faulty one is refused before any work
    lines = [line for line in _entries(terms) if not is_replacement(line)]
    # Whether "Smith, John" is one name or two, its parts are said without the comma.
    parts = [part for line in lines for part in _cells(line, ",;\t")]
    return [*dict.fromkeys((*lines, *parts))]


def replacements_in(glossary: Sequence[str]) -> list[Replacement]:
    """Return the replacements among a glossary's entries, or raise OptionError."""
    lines = [_Line(number, text) for number, text in enumerate(_entries(glossary), 1) if is_replacement(text)]
    try:
        return _replacements(lines)
    except _Misread as error:
        line, cause = error.args
        raise OptionError(f"the glossary's entry {line.text[:60]!r} {cause}") from None


def _entries(terms: Sequence[str]) -> list[str]:
    return without_markers([line.strip() for term in terms for line in term.splitlines() if line.strip()])


def _without_heading(lines: list[_Line], doubts: dict[str, _Line]) -> list[_Line]:
    if (
        len(lines) > 1
        and '"' not in lines[0].text
        and _PAIR_HEADING.fullmatch(" ".join(_replacement(lines[0])))
    ):
        doubts["a heading above the replacements is left out, unless it is in quotes"] = lines[0]
        return lines[1:]
    return lines


def _replacements(lines: Sequence[_Line]) -> list[Replacement]:
    found: dict[str, Replacement] = {}
    for line in lines:
        one = _replacement(line)
        if (earlier := found.setdefault(one.wrong, one)) != one:
            raise _Misread(line, f"replaces what an earlier line makes {earlier.right!r}; keep one of them")
    return [*found.values()]


def _replacement(line: _Line) -> Replacement:
    """Read one. A spreadsheet may have quoted the line, or put the arrow in a cell of its own."""
    sides = [side.strip(" \t,;|") for side in re.split(ARROW, _unwrapped(line.text.strip(" \t,;|")))]
    if len(sides) != 2:
        raise _Misread(line, "has several arrows; write one replacement a line")
    for side in sides:
        if not _unwrapped(side):
            raise _Misread(line, "needs a text on each side of its arrow")
        has_note = _ASIDE.fullmatch(side) or _EXPLAINED.fullmatch(side)
        if _unwrapped(side) == side and (has_note or len(_cells(side, ",;|\t")) > 1):
            cause = f"may have several texts or a note in {side[:40]!r}"
            raise _Misread(line, f"{cause}; write one replacement a line, or put that side in double quotes")
    replacement = Replacement(*map(_unwrapped, sides))
    if len(str(replacement)) > MAX_TERM_LENGTH:
        raise _Misread(line, f"is too long: the limit is {MAX_TERM_LENGTH} characters")
    return replacement


def _unwrapped(text: str) -> str:
    """Return a text without the quotes or the emphasis around it."""
    if _QUOTED.fullmatch(text):
        text = text[1:-1].replace('""', '"')
    elif found := _WRAPPED.fullmatch(text):
        text = found[found.lastindex or 0]
    return " ".join(text.split())


def _lines(text: str) -> list[_Line]:
    """Return the lines that hold terms, without comments and markers. The # of C# begins no comment."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text), list) and all(isinstance(one, str) for one in items):
            text = "\n".join('"' + " ".join(one.split()).replace('"', '""') + '"' for one in items)
    if listed := re.fullmatch(r"""(?:\w+ ?= ?)?\[(\s*["'].*)\]""", text.strip(), re.DOTALL):
        text = listed[1]
    text = _BROKEN_CELL.sub(lambda cell: "\n".join(f'"{part}"' for part in cell[1].splitlines()), text)
    raw = [re.sub(r"[^\S\t]+", " ", line).strip() for line in text.splitlines()]
    lines = []
    for at, line in enumerate(raw):
        line = re.sub(r'^(?:""(?=[,;\t]|$)|[\s,;|])+', "", re.sub(r"\s(?:#|//)(?:\s.*)?$", "", line)).strip()
        is_title = _UNDERLINE.fullmatch("".join(raw[at + 1 : at + 2])) and not (at and raw[at - 1])
        if re.match(r'\[? ?\{|<[?!a-zA-Z][^>]*>|"[^"]*" ?: ', line):
            raise _Misread(_Line(at + 1, line), "is markup or structured data; write one term a line")
        if not (is_title or _NO_TERMS.fullmatch(line)):
            lines += [_Line(at + 1, item) for item in _numbered_items(line)]
    texts = without_markers([line.text for line in lines])
    return [_Line(line.number, text) for line, text in zip(lines, texts, strict=True) if text]


def _numbered_items(line: str) -> list[str]:
    """Divide a line such as "1. Ann 2. Bob"."""
    numbers = re.findall(r"(?<!\S)\(?(\d{1,4})[.)] ", line)
    if (
        len(numbers) > 1
        and line.lstrip("(").startswith("1")
        and numbers == [*map(str, range(1, len(numbers) + 1))]
    ):
        return [item.rstrip(",;") for item in re.split(r" (?=\(?\d{1,4}[.)] )", line)]
    return [line]


def _without_labels(lines: Sequence[_Line], doubts: dict[str, _Line]) -> list[_Line]:
    """Drop headings such as "People:", and explanations. "Star Wars: A New Hope" among terms is one too."""
    lines = [line for line in lines if not re.search(r"[:：]\**$|^\[[\w ]+\]$", line.text.rstrip(",;\t"))]
    explained = [_EXPLAINED.fullmatch(line.text) for line in lines]
    is_usual = 2 * sum(map(bool, explained)) > max(len(lines), 2)
    kept = []
    for line, parts in zip(lines, explained, strict=True):
        if _PAIR.search(line.text) and not line.text.startswith('"'):
            raise _Misread(line, "pairs two texts; write wrong => right, or only the spelling that you want")
        if parts:
            label, rest = parts[1].strip("*_ "), parts[2].strip()
            cells = _cells(rest, ",;")
            if _GROUP.fullmatch(label):
                line = line._replace(text=rest)
            elif len(cells) > 1 and all(len(cell.split()) <= _MOST_LISTED_WORDS for cell in cells):
                cause = "may be a term and its meaning, or a heading and its terms"
                advice = f"put {label[:30]!r} on its own line, with a colon if it is a heading"
                raise _Misread(line, f"{cause}; {advice}")
            elif is_usual or rest[0].islower():
                doubts.setdefault("what follows a colon or a dash is taken as a note, and left out", line)
                line = line._replace(text=label)
        kept.append(line)
    return kept


def _terms(lines: Sequence[_Line], doubts: dict[str, _Line]) -> Iterator[str]:
    _refuse_columns(lines)
    listed = _commas_separate(lines, doubts)
    for line in lines:
        cells = _cells(line.text, "\t;|")
        # Where semicolons separate the terms, commas are part of them.
        if len(cells) == 1:
            parts = _cells(line.text, ",")
            cells = parts if listed or len(parts) > 2 or re.search(r'",|,[^ ]', line.text) else cells
        if len(cells) > 1:  # a list that is written as a sentence
            cells[-1] = re.sub(r"^(?:and|or|&) |(?<=[^\W\d_]{4})\.$|。$", "", cells[-1])
        for cell in cells:
            for term in _cell_terms(cell, line, doubts):
                if len(term) > MAX_TERM_LENGTH:
                    cause = f"has a term of {len(term)} characters, and the limit is {MAX_TERM_LENGTH}"
                    raise _Misread(line, f"{cause}; keep one term a line")
                if term:
                    yield term


def _cell_terms(cell: str, line: _Line, doubts: dict[str, _Line]) -> list[str]:
    if _QUOTED.fullmatch(cell):  # and not "Weird Al" Yankovic
        return [_unwrapped(cell)]
    terms = [cell]
    if aside := _ASIDE.fullmatch(cell):
        terms = [aside[1]]
        if aside[2].isupper() and aside[2].isalnum():  # an acronym
            terms.append(aside[2])
        else:
            doubts.setdefault("what is in brackets after a term is taken as a note, and left out", line)
    if len(terms[0].split()) > _MOST_WORDS:
        doubts.setdefault("words with only spaces between them are taken as one term", line)
    return [_unwrapped(one) if _WRAPPED.fullmatch(one) else one for one in terms]


def _refuse_columns(lines: Sequence[_Line]) -> None:
    """Raise for a table, whose other columns may be anything. A typed list has spaces, or uneven lines."""
    if len(lines) < 2:
        return
    for mark in _SEPARATORS:
        rows = [(line, cells) for line in lines if len(cells := _cells(line.text, mark, always=False)) > 1]
        if not rows:
            continue
        is_typed = mark in ",;" and all(f"{mark} " in line.text for line, _ in rows)
        is_even = len(rows) > 1 and len({len(cells) for _, cells in rows}) == 1
        is_padded = any(line.text.endswith((mark * 2, f'{mark}""')) for line in lines)
        has_heading = any(_HEADING.fullmatch(cell.strip('"*')) for cell in rows[0][1])
        if mark in "\t|" or has_heading or (not is_typed and (is_even or is_padded)):
            raise _Misread(rows[0][0], "has several columns; keep one term a line")


def _commas_separate(lines: Sequence[_Line], doubts: dict[str, _Line]) -> bool:
    """Return whether a comma and a space separate terms in this file, which in "Smith, John" they do not."""
    rows = [
        (line, cells)
        for line in lines
        if len(_cells(line.text, "\t;|", always=False)) == 1 and len(cells := _cells(line.text, ",")) > 1
    ]
    if not rows or 2 * len(rows) < len(lines):
        return False
    if len(lines) == 1 or any(len(cells) > 2 or line.text.endswith(",") for line, cells in rows):
        return True
    if not all((name := _NAME.fullmatch(cell)) and name[1].istitle() for _, cells in rows for cell in cells):
        return True
    doubts.setdefault(
        "two names with a comma may be one term or two, so both readings are favoured", rows[0][0]
    )
    return False


def _cells(text: str, marks: str, always: bool = True) -> list[str]:
    """Return what lies between the marks, and with `always` between those that are never part of a term."""
    apart = f"[{marks}]" + (f"|{_ALWAYS_APART}" if always else "")
    cells, start = [], 0
    for found in re.finditer(f"{_KEPT_WHOLE}|(?P<apart>{apart})", text):
        if found["apart"]:
            cells.append(text[start : found.start()])
            start = found.end()
    stripped = (cell.strip().rstrip(",; ") for cell in (*cells, text[start:]))
    return [cell for cell in stripped if cell not in ("", '""')]
