"""Reading a transcript in plain text, as people type it and as other programs export it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from stapes.errors import OptionError
from stapes.util.notices import notify
from stapes.util.text_files import split_lines
from stapes.writers.subtitle_reader import heading, is_times, shown_cues

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:;]\d{1,3})?"
_SPAN = rf"{_CLOCK}(?: ?(?:-+>|[-–,]) ?{_CLOCK})?"
_BRACKETED = re.compile(rf"\[{_SPAN}\] ?|#\d\d:\d\d:\d\d-\d#")
# "0:03" alone, "Ann Lee  0:03" or "Ann (00:03):".
_ABOVE = re.compile(
    rf"(?:(?P<speaker>\w[\w.'#-]*(?:,? [\w.'#-]+){{0,3}}):?(?:\s\s+|\t| (?=\(|0\d?:)))?\(?{_SPAN}\)?:?"
)
# A clock, or the two columns of Audacity's labels and of TSV transcripts.
_BESIDE = re.compile(rf"(?:\(?{_SPAN}\)?(?: [-–|]|:)?\s+|[\d.,]+\t[\d.,]+\t|start\tend\ttext$)")
_OTHER_FORMAT = re.compile(
    r"\s*(?:\[Script Info\]|<(?:\?xml|!doctype|html|tt|sami|body|p)[\s>]|\{\d+\}\{\d+\}|\{\s*\"|Scenarist_SCC"
    r"|File type = \"ooTextFile"
    r"|(?:\"?\w+(?: \w+)?\"?[,;\t])+\"?(?:text|transcript)\"?(?:[,;\t]\"?\w+\"?)*\r?\n)",
    re.IGNORECASE,
)


def transcript_lines(text: str, name: str, *, speakers: bool) -> list[str]:
    """Return the lines that hold text, without timestamps. `name` begins each message.

    With `speakers`, a name that stands beside a timestamp goes before the next line, as "Ann: ".
    """
    lines = [line.strip() for line in split_lines(text) if line.strip()]
    if _is_structured(text) and lines[0] != "start\tend\ttext":
        raise OptionError(f"{name}: it is markup, a table or structured data; save it as plain text or SRT")
    if sum(map(is_times, lines)) > 1:
        cues = shown_cues(text)
        kept = [*heading(text, cues), *(" ".join(cue.lines) for cue in cues)]
        stamped = next(filter(is_times, lines))
    else:
        kept = _without_times(lines, speakers)
        stamped = next((old for old, new in zip(lines, kept, strict=True) if old != new), "")
    if stamped:
        notify(f"{name}: timestamps are not taken for words, as in {stamped[:60]!r}")
    return [line.strip() for line in kept if line.strip()]


def _is_structured(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), list | dict)
    return bool(_OTHER_FORMAT.match(text))


def _without_times(lines: Sequence[str], speakers: bool) -> list[str]:
    """Return each line without its timestamps. "10:30 Coffee" may be read out: a clock begins at zero."""
    lines = [_BRACKETED.sub("", line) for line in lines]
    above, beside = [*map(_ABOVE.fullmatch, lines)], [*map(_BESIDE.match, lines)]
    if (stamps := [one[0] for one in beside if one]) and len(stamps) > 1:
        is_clock = stamps[0].lstrip("(").startswith("0") or stamps[0].endswith(("\t", "text"))
        if is_clock and 4 * len(stamps) >= len(lines):
            return [line[one.end() :] if one else line for line, one in zip(lines, beside, strict=True)]
    if sum(map(bool, above)) < 2:
        return lines
    kept, label = [], ""
    for line, one in zip(lines, above, strict=True):
        kept.append("" if one else label + line)
        label = f"{one['speaker']}: " if one and one["speaker"] and speakers else ""
    return kept
