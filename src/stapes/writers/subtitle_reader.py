"""Reading SRT and WebVTT as people and programs really write them."""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from stapes.util.text_files import split_lines
from stapes.writers import escaping

STAMP = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMES = re.compile(rf"\s*({STAMP})\s*[-–—]+\s*>\s*({STAMP})(?:\s|$)")
_MEANT_AS_TIMES = re.compile(r"\s*\d+:\d\S*\s*-+>|.*-->\s*\d+:\d|\s*\d+:\d\d:\d\d[.,]\d")
VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_MARKUP = re.compile(
    r"<rt\b.*?</rt>|</?(?:[biusvc]|em|strong|span|font|lang|ruby|rt)\b[^>]*>|<[\d:.]+>|\{\\[^}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")
_BREAK = re.compile(r"<br\s*/?>|\\N", re.IGNORECASE)


class ShownCue(NamedTuple):
    line: int
    """The number of the line that has its times."""
    stamps: tuple[str, ...]
    """Its start and its end as they are written, or nothing if they cannot be read."""
    lines: list[str]
    """Its text, without markup."""
    voice: str | None
    """The speaker in WebVTT's voice tags, if they name just one."""
    body: str
    """Its text as it is written."""
    settings: str
    """What follows its times, such as line:0."""


def is_subtitles(text: str, suffix: str) -> bool:
    """Return whether a file is SRT or WebVTT. Under another name it must begin as they do."""
    if suffix.lower() in (".srt", ".vtt") or is_webvtt(text):
        return any(map(_TIMES.match, split_lines(text)))
    first = next((line for line in split_lines(text) if line.strip() and not line.strip().isdecimal()), "")
    return is_times(first)


def is_webvtt(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT")


def is_times(line: str) -> bool:
    """Return whether a line holds a cue's times, and no words."""
    return bool(_TIMES.match(line)) and not _beside_times(line)


def shown_cues(text: str) -> list[ShownCue]:
    """Return the cues of an SRT or WebVTT file, in the file's order."""
    lines, is_vtt = split_lines(text), is_webvtt(text)
    heads = [at for at, line in enumerate(lines) if _TIMES.match(line) or _MEANT_AS_TIMES.match(line)]
    bodies = [_body(lines, head, after, is_vtt) for head, after in pairwise([*heads, len(lines)])]
    shown = [plain_lines(body, is_vtt) for body in bodies]
    if is_vtt and re.search(r"<[\d:.]+><c>", text):  # YouTube's captions roll: each repeats the last line
        shown = [now[1:] if now[:1] == before[-1:] else now for before, now in pairwise([[], *shown])]
    return [
        ShownCue(head + 1, times.groups() if times else (), own, _voice(body), body, settings)
        for head, body, own in zip(heads, bodies, shown, strict=True)
        for times in [_TIMES.match(lines[head])]
        for settings in [lines[head][times.end() :].strip() if times and is_times(lines[head]) else ""]
    ]


def heading(text: str, cues: Sequence[ShownCue]) -> list[str]:
    """Return the lines of text before the first cue. WebVTT's header is not text."""
    lines = [line for line in split_lines(text)[: cues[0].line - 1] if line.strip()]
    return [] if is_webvtt(text) else lines[: -1 if lines and lines[-1].strip().isdecimal() else None]


def plain_lines(body: str, is_vtt: bool) -> list[str]:
    """Return the lines of a cue's text, without markup."""
    text = _unescaped(_MARKUP.sub("", _BREAK.sub("\n", body)), is_vtt)
    text = re.sub("[\u2060\u200e\u200f\u202a-\u202e]", "", text)
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def text_and_markup(body: str, is_vtt: bool) -> tuple[str, tuple[str, ...]]:
    """Return a cue's text with a `MARKUP_PLACE` for each tag, and those tags."""
    body = "\n".join(map(escaping.without_controls, split_lines(_BREAK.sub("\n", body))))
    parts = (_unescaped(part, is_vtt).replace("\u2060", "") for part in _MARKUP.split(body))
    parts = ("\n".join(map(escaping.without_controls, part.split("\n"))) for part in parts)
    tags = (re.sub("-+>", ">", escaping.one_line(tag)) for tag in _MARKUP.findall(body))
    return escaping.MARKUP_PLACE.join(parts), tuple(tags)


def stamp_ms(stamp: str) -> int:
    parts = reversed(stamp.replace(",", ".").split(":"))
    return round(1000 * sum(float(part) * 60**place for place, part in enumerate(parts)))


def _unescaped(text: str, is_vtt: bool) -> str:
    return html.unescape(text) if is_vtt else re.sub(r"&#?\w+;", lambda name: html.unescape(name[0]), text)


def _beside_times(line: str) -> str:
    """Return the words that follow a cue's times on their line. Settings such as line:0 are none."""
    rest = line[times.end() :] if (times := _TIMES.match(line)) else ""
    return "" if all(re.fullmatch(r"\w+:\S+", word) for word in rest.split()) else rest


def _body(lines: list[str], head: int, after: int, is_vtt: bool) -> str:
    body = lines[head + 1 : after]
    filled = [at for at, line in enumerate(body) if line.strip()]
    if filled and after < len(lines):
        last, is_number = filled[-1], body[filled[-1]].strip().isdecimal()
        is_apart = len(filled) > 1 and not body[last - 1].strip()
        is_name = last == len(body) - 1 and last and not body[last - 1]
        if (is_name or (is_number and is_apart)) if is_vtt else (is_number and (last or len(body) == 1)):
            body = body[:last]  # the next cue's number or name
    text = "\n".join([_beside_times(lines[head]), *body])
    if is_vtt:
        text = "\n".join(block for block in re.split(r"\n\s*\n", text) if not _NO_CUE.match(block))
    return text.strip()


def _voice(body: str) -> str | None:
    voices = {html.unescape(name).strip() for name in VOICE.findall(body)}
    return voices.pop() if len(voices) == 1 else None
