"""Reading a transcript in plain text, as people type it and as other programs export it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from stapes.errors import OptionError
from stapes.util.notices import notify
from stapes.util.text_files import split_lines
from stapes.writers.subtitle_reader import heading, is_times, shown_cues

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:;]\d{1,3})?"
_SPAN = rf"{_CLOCK}(?: ?(?:-+>|[-–,]) ?{_CLOCK})?"
_BRACKETED = re.compile(rf"\[{_SPAN}\] ?|#\d\d:\d\d:\d\d-\d#")
_IN_ROUND_BRACKETS = re.compile(rf" ?\((?=0|\d+:\d\d:){_SPAN}\)")  # and not a verse, as in "John (3:16)"
_NAME = r"\w[\w.'#-]*(?:,? [\w.'#-]+){0,3}"
# "0:03" alone, "Ann Lee  0:03", "Ann (00:03):" or "[Ann] 10:01:02".
_ABOVE = re.compile(rf"(?:\[?({_NAME})(?:\] |:?(?:\s\s+|\t| (?=\(|0\d?:))))?\(?{_SPAN}\)?:?")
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
    """Return each line without its timestamps, and empty if it has nothing else."""
    lines = [_BRACKETED.sub("", line) for line in lines]
    names = [one and (one[1] or "") for one in map(_ABOVE.fullmatch, lines)]
    if len(names) - names.count(None) < 2:
        bare = _without_leading_times(lines)
        if sum(len(_IN_ROUND_BRACKETS.findall(line)) for line in bare) > 1:
            return [_IN_ROUND_BRACKETS.sub("", line) for line in bare]
        # Word writes "00:00:01 Speaker 1" above each passage.
        names = [new if new != old else None for old, new in zip(lines, bare, strict=True)]
        are_names = all(name.istitle() and re.fullmatch(rf"{_NAME}\b", name) for name in names if name)
        if not are_names or any(names[-1:]) or any(one and other for one, other in pairwise(names)):
            return bare
    labels = (f"{name}: " if name and speakers else "" for name in [None, *names][:-1])
    return [
        label + line if name is None else "" for label, line, name in zip(labels, lines, names, strict=True)
    ]


def _without_leading_times(lines: list[str]) -> list[str]:
    """Drop the clock that begins many lines. It starts at zero or has seconds: "10:30 Tea" may be said."""
    found = [*map(_BESIDE.match, lines)]
    stamps = [one[0] for one in found if one]
    if len(stamps) < max(2, len(lines) / 4) or not re.match(r"\(?0|\d+:\d\d:|.*\t", stamps[0]):
        return lines
    return [line[one.end() :] if one else line for line, one in zip(lines, found, strict=True)]
