"""Keeping text as text: whatever the model wrote, no reader takes it for markup, a formula or a command."""

import re
from collections.abc import Iterable

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029]
MARKUP_PLACE = "\uffff"
"""Stands in a cue's text for a tag while the rest is escaped. It is a noncharacter, which XML refuses too."""
_ONE_LINE = {code: " " if chr(code).isspace() else None for code in (*_CONTROLS, 0xFFFE, ord(MARKUP_PLACE))}
# JSON itself escapes only the controls below 0x20.
_JSON = {code: f"\\u{code:04x}" for code in _CONTROLS if code >= 0x20}
_VTT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_WORD_JOINER = "\u2060"
# Only libass takes \{ for a brace, and no player has an escape for the backslash.
_ASS = str.maketrans({"{": "｛", "}": "｝", "\\": "\\" + _WORD_JOINER, "\n": "\\N"})


def _encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def without_controls(text: str) -> str:
    """Return the text with spaces for line breaks and tabs, and no other control characters."""
    return text if text.isprintable() else _encodable(text).translate(_ONE_LINE)


def one_line(text: str) -> str:
    return without_controls(text).strip()


def with_markup(text: str, tags: Iterable[str]) -> str:
    """Return an escaped text with a tag at each `MARKUP_PLACE`."""
    first, *rest = text.split(MARKUP_PLACE)
    return first + "".join(tag + part for tag, part in zip(tags, rest, strict=True))


def for_vtt(cue: str) -> str:
    return cue.translate(_VTT)


def for_srt(cue: str) -> str:
    """Spoil with an invisible character what a player would take for a tag, as SRT has no escapes."""
    cue = re.sub(r"-{2,}>", "->", cue)
    cue = re.sub(r"(?s)\{(.*?)\}", r"｛\1｝", cue)  # FFmpeg's players hide whatever is in plain braces
    # <i> and < b >; \N, \n and \h.
    return re.sub(
        rf"(?s)<(?=[A-Za-z/]|.*[>{MARKUP_PLACE}])|\\(?=[Nnh{MARKUP_PLACE}])", rf"\g<0>{_WORD_JOINER}", cue
    )


def for_ass(cue: str) -> str:
    return cue.translate(_ASS)


def for_markdown(text: str) -> str:
    """Escape text that begins no line. GitHub's tables, strikethrough and formulas count too."""
    return re.sub(r"[\\`*_\[\]<>#|~$]|&(?=#?\w+;)", r"\\\g<0>", text)


def for_tsv(line: str) -> str:
    if line.startswith(("=", "+", "-", "@")):
        line = "'" + line  # or a spreadsheet evaluates it
    return '"' + line.replace('"', '""') + '"' if '"' in line else line


def for_json(document: str) -> str:
    """Make serialised JSON safe to encode and to show on a terminal."""
    return _encodable(document).translate(_JSON)
