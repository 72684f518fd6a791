"""Text files as editors and spreadsheets save them."""

import codecs
import re
import unicodedata
from pathlib import Path

from stapes.errors import OptionError
from stapes.util.notices import notify

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_DOCUMENTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf")


def read_text(path: Path, what: str, advice: str, max_bytes: int, *, keep_damage: bool = False) -> str:
    """`what` names the file in errors, as in "the glossary". Raises OptionError.

    With `keep_damage`, the caller looks for U+FFFD itself, to give up a row and not the whole file.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise OptionError(f"{path}: cannot read {what}: {error.strerror}") from error
    if data.startswith(_DOCUMENTS):
        raise OptionError(f"{path}: {what} is a document or a workbook; {advice}")
    encoding = _encoding(data)
    text = data.decode(encoding, "replace").rstrip("\x1a")  # the end-of-file mark of DOS
    if re.search(r"[\x00-\x08\x0e-\x1f]", text):
        raise OptionError(f"{path}: {what} is not text; {advice}")
    if len(data) > max_bytes:
        raise OptionError(f"{path}: {what} is over {max_bytes >> 20} MB, which is too long")
    if "\ufffd" in text and not keep_damage:
        raise OptionError(f"{path}: {what} is damaged, or in an unknown encoding; {advice}")
    if encoding == "cp1252":  # a guess: any legacy encoding would decode
        example = next(line for line in text.split("\n") if not line.isascii()).strip()[:40]
        message = f"{path}: is not UTF-8, and is read as Windows-1252, as in {example!r}"
        notify(message)
    return unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", text))


def split_lines(text: str) -> list[str]:
    """As an editor numbers them. `str.splitlines` would also break at separators within a line's text."""
    return re.split(r"\r*\n|\r", text)


def _encoding(data: bytes) -> str:
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of each Latin letter.
    even, odd = data[::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) // 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "utf-8" if data.startswith(codecs.BOM_UTF8) else "cp1252"
    return "utf-8"
