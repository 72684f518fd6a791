"""Parsing a manifest: JSON, JSON Lines, or a table as a spreadsheet or a corpus writes it."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from stapes.errors import OptionError
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.util.text_files import read_text, split_lines

MAX_BYTES = 1 << 30
# Of two names for one field, the earlier counts.
_NAMES = {
    "audio": "audio audio_filepath file_name path audio_path audio_file file_path file wav wav_filename",
    "text": "text sentence transcription transcript raw_transcription raw_text normalized_text",
    "language": "language locale lang",
    "speaker": "speaker speaker_id speaker_name client_id",
    "split": "split",
    "start": "offset start start_time",
    "end": "end end_time",
    "duration": "duration",
}
_SEPARATORS = "\t;,|"
_ROWS_ABOVE_HEADER = 50
_LONGEST_HEADER = 9999
_QUOTED_WITH_QUOTES = re.compile(r'"([^"]*(?:""[^"]*)+)"')

_Cells = tuple[int, list[str]]


class ManifestEntry(NamedTuple):
    place: str
    """Such as "line 4"."""
    fields: dict[str, object]
    """By our own names for them: audio, text, language, speaker, split, start, end and duration."""
    fault: str | None = None


def read_entries(path: Path) -> Iterator[ManifestEntry]:
    """Return a manifest's entries. A fault of the whole file raises OptionError."""
    text = read_text(path, "the manifest", "save it as CSV or JSON Lines", MAX_BYTES, keep_damage=True)
    if re.match(r"\s*\[\s*[{\]]", text):
        return _json_list(path, text)
    lines = split_lines(text)
    if re.match(r"\s*\{", text) or path.suffix.lower() == ".jsonl":
        return _json_lines(path, lines)
    return _table(path, lines) if text.strip() else iter(())


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_KEYS = {field: [_key(name) for name in names.split()] for field, names in _NAMES.items()}


def _columns(names: Sequence[str]) -> dict[str, int]:
    """Return the index of each field that a header names."""
    keys = [_key(name) for name in names]
    return {
        field: keys.index(key)
        for field, wanted in _KEYS.items()
        if (key := next((key for key in wanted if key in keys), None))
    }


def _from_json(place: str, entry: object) -> ManifestEntry:
    if not isinstance(entry, dict):
        return ManifestEntry(place, {}, "it is not one whole JSON object")
    filled = {name: value for name, value in entry.items() if value is not None}
    values = list(filled.values())
    fields = {field: values[at] for field, at in _columns(list(filled)).items()}
    if isinstance(audio := fields.get("audio"), dict):  # as Hugging Face's datasets write it
        fields["audio"] = audio.get("path")
    return ManifestEntry(place, fields)


def _json_lines(path: Path, lines: list[str]) -> Iterator[ManifestEntry]:
    for number, line in enumerate(lines, 1):
        if line.strip() == "{":
            raise OptionError(f"{path}: line {number}: put each JSON object on one line, or all in a [list]")
        if line.strip():
            try:
                entry = json.loads(line.strip().removesuffix(","), strict=False)
            except (ValueError, RecursionError):
                entry = None
            yield _from_json(f"line {number}", entry)


def _json_list(path: Path, text: str) -> Iterator[ManifestEntry]:
    try:
        entries = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path}: it is not valid JSON: {error}") from error
    return (_from_json(f"entry {number}", entry) for number, entry in enumerate(entries, 1))


def _table(path: Path, lines: list[str]) -> Iterator[ManifestEntry]:
    """Parse CSV or TSV, passing over what stands above the header: a title, or Excel's `sep=` line."""
    for above, line in enumerate(lines[:_ROWS_ABOVE_HEADER], 1):
        for separator in _SEPARATORS:
            header = next(
                csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), []
            )
            if {"audio", "text"} <= _columns(header).keys():
                return _under_header(path, header, _split(path, lines, above, separator), separator)
    first = next(line for line in lines if line.strip())
    for separator in "|" + _SEPARATORS:
        name, found, _ = first.partition(separator)
        if found and (separator == "|" or PurePath(name.strip('" ')).suffix.lower() in MEDIA_SUFFIXES):
            return _without_header(_split(path, lines, 0, separator), separator)
    audio, text = (", ".join(_NAMES[field].split()[:4]) for field in ("audio", "text"))
    raise OptionError(f"{path}: no header names a column of audio ({audio}) and one of text ({text})")


def _under_header(
    path: Path, header: list[str], rows: list[_Cells], separator: str
) -> Iterator[ManifestEntry]:
    columns, keys = _columns(header), [_key(name) for name in header]
    if twice := [header[at] for at in columns.values() if keys.count(keys[at]) > 1]:
        raise OptionError(f"{path}: two columns are called {twice[0].strip()!r}")
    width = max(at for at, key in enumerate(keys, 1) if key)
    audio = columns["audio"]
    for number, cells in rows:
        if audio >= len(cells) or _key(cells[audio]) != keys[audio] or _columns(cells) != columns:
            yield _from_cells(number, cells, columns, width, separator)  # joined files repeat their header


def _without_header(rows: list[_Cells], separator: str) -> Iterator[ManifestEntry]:
    """Guess the columns of a table that has no header.

    LJSpeech has name|text|text, and others name|text, name|speaker|text or name|text|speaker.
    """
    columns, width = {"audio": 0, "text": 1}, 2
    if separator == "|" and (wide := [cells for _, cells in rows if len(cells) >= 3]):
        second, third = (len({word for cells in wide for word in cells[at].split()}) for at in (1, 2))
        width = 3
        if 2 * min(second, third) <= max(second, third):  # a few names, against the words of the texts
            columns |= {"text": 1, "speaker": 2} if second > third else {"speaker": 1, "text": 2}
    return (_from_cells(number, cells, columns, width, separator) for number, cells in rows)


def _from_cells(
    number: int, cells: list[str], columns: dict[str, int], width: int, separator: str
) -> ManifestEntry:
    fields: dict[str, object] = {field: cells[at] for field, at in columns.items() if at < len(cells)}
    if any(map(str.strip, cells[width:])):
        return ManifestEntry(
            f"line {number}", {}, f"it has too many cells: quote a text that holds {separator!r}"
        )
    return ManifestEntry(f"line {number}", fields)


def _split(path: Path, lines: list[str], above: int, separator: str) -> list[_Cells]:
    """Return the cells of each row that is not empty, with the number of its first line."""
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in lines[above:]),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    rows, number = [], above + 1
    # Common Voice and LJSpeech do not quote, so a quotation mark there is a part of the text.
    may_be_bare = separator in "\t|"
    try:
        for cells in reader:
            spans_lines = above + reader.line_num > number
            if may_be_bare and spans_lines and any(separator in cell for cell in cells):
                raise csv.Error
            rows.append((number, cells))
            number = above + reader.line_num + 1
    except csv.Error as error:
        if not may_be_bare:
            cause = 'its quotes do not pair up: put the text in quotes, and write each " within it as ""'
            raise OptionError(f"{path}: line {number}: {cause}") from error
        rows = [
            (number, [_unquoted(cell) for cell in line.split(separator)])
            for number, line in enumerate(lines[above:], above + 1)
        ]
    return [(number, cells) for number, cells in rows if any(map(str.strip, cells))]


def _unquoted(cell: str) -> str:
    quoted = _QUOTED_WITH_QUOTES.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
