"""Text files as editors and spreadsheets save them."""

import re
import unicodedata
from pathlib import Path

from stapes.errors import OptionError
from stapes.util.notices import notify
from stapes.util.storage import Location, Url

# UTF-16 and UTF-32 need their byte-order mark. As a candidate without one, UTF-16 fits nearly any short
# file of even length, and wins: "C#" and "José" would be read as Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DOCUMENTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf")


def read_text(path: Path, what: str, advice: str, max_bytes: int, *, keep_damage: bool = False) -> str:
    """Return a file's text in NFC, or raise OptionError. `what` names it in errors, as in "the glossary".

    A text that holds U+FFFD was damaged by some earlier program. With `keep_damage` it is returned all
    the same, so that the caller can give up one row and not the whole file.
    """
    return normal_form(read_verbatim(path, what, advice, max_bytes, keep_damage=keep_damage))


def normal_form(text: str) -> str:
    """Return the text in NFC, without the invisible characters that pasting and joining files leave."""
    return unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", text))


def read_verbatim(
    path: Location, what: str, advice: str, max_bytes: int, *, keep_damage: bool = False
) -> str:
    """Return a file's text as `read_text` does, with each character as it is written."""
    try:
        with path.open() if isinstance(path, Url) else path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise OptionError(f"{path}: cannot read {what}: {error.strerror}") from error
    return decode(data, str(path), what, advice, max_bytes, keep_damage=keep_damage)


def decode(
    data: bytes, path: str, what: str, advice: str, max_bytes: int, *, keep_damage: bool = False
) -> str:
    """Return the text of a file's bytes, as `read_verbatim` does."""
    from charset_normalizer import from_bytes

    if data.startswith(_DOCUMENTS):
        raise OptionError(f"{path}: {what} is a document or a workbook; {advice}")
    if len(data) > max_bytes:
        raise OptionError(f"{path}: {what} is over {max_bytes >> 20} MB, which is too long; {advice}")
    # An empty sample turns off the scoring by how much like prose a text looks, which lists of terms fail.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise OptionError(f"{path}: {what} is not text, or is in an unknown encoding; {advice}")
    text = str(match).rstrip("\x1a")  # the end-of-file mark of DOS
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        cause = f"line {len(split_lines(text[: control.start()]))} has the control character {control[0]!r}"
        raise OptionError(
            f"{path}: {what} is not text, or is UTF-16 with no byte-order mark ({cause}); {advice}"
        )
    if "\ufffd" in text and not keep_damage:
        raise OptionError(f"{path}: {what} is damaged: it holds U+FFFD where letters were lost; {advice}")
    if match.encoding == "cp1252":  # a guess: any legacy encoding would decode
        example = next(line for line in text.split("\n") if not line.isascii()).strip()[:40]
        notify(f"{path}: is not UTF-8, and is read as Windows-1252, as in {example!r}")
    return text.removeprefix("\ufeff")


def split_lines(text: str) -> list[str]:
    """Split into lines as an editor does. `str.splitlines` also breaks at separators within a line."""
    return re.split(r"\r*\n|\r", text)
