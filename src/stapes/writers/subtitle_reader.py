"""Reading SRT and WebVTT as people and programs really write them."""

import html
import re
from itertools import pairwise
from typing import NamedTuple

from stapes.util.text_files import split_lines

_STAMP = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMES = re.compile(rf"\s*({_STAMP})\s*[-–—]+\s*>\s*({_STAMP})(?:\s|$)")
_MEANT_AS_TIMES = re.compile(r"\s*\d+:\d\S*\s*-+>|.*-->\s*\d+:\d|\s*\d+:\d\d:\d\d[.,]\d")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_MARKUP = re.compile(
    r"<rt\b.*?</rt>|</?(?:[biusvc]|em|strong|span|font|lang|ruby|rt)\b[^>]*>|<[\d:.]+>|\{\\[^}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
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


def has_cues(text: str) -> bool:
    return any(map(_TIMES.match, split_lines(text)))


def shown_cues(text: str) -> list[ShownCue]:
    """Return the cues of an SRT or WebVTT file, in the file's order."""
    lines, is_vtt = split_lines(text), text.lstrip().startswith("WEBVTT")
    heads = [at for at, line in enumerate(lines) if _TIMES.match(line) or _MEANT_AS_TIMES.match(line)]
    bodies = [_body(lines, head, after, is_vtt) for head, after in pairwise([*heads, len(lines)])]
    shown = [_plain_lines(body, is_vtt) for body in bodies]
    if is_vtt and re.search(r"<[\d:.]+><c>", text):  # YouTube's captions roll: each repeats the last line
        shown = [now[1:] if now[:1] == before[-1:] else now for before, now in pairwise([[], *shown])]
    return [
        ShownCue(head + 1, times.groups() if (times := _TIMES.match(lines[head])) else (), own, _voice(body))
        for head, body, own in zip(heads, bodies, shown, strict=True)
    ]


def _body(lines: list[str], head: int, after: int, is_vtt: bool) -> str:
    body = lines[head + 1 : after]
    if is_vtt:  # notes, styles and the next cue's name follow a blank line; YouTube begins with a space
        body = body[: next((at for at, line in enumerate(body) if not (line.strip() if at else line)), None)]
    elif after < len(lines):
        filled = [at for at, line in enumerate(body) if line.strip()]
        if filled and body[filled[-1]].strip().isdecimal() and (filled[-1] or len(body) == 1):
            body = body[: filled[-1]]  # the next cue's number
    return "\n".join(body)


def _plain_lines(body: str, is_vtt: bool) -> list[str]:
    text = _MARKUP.sub("", _BREAK.sub("\n", body))
    text = html.unescape(text) if is_vtt else re.sub(r"&#?\w+;", lambda name: html.unescape(name[0]), text)
    text = re.sub("[\u2060\u200e\u200f\u202a-\u202e]", "", text)
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _voice(body: str) -> str | None:
    voices = {html.unescape(name).strip() for name in _VOICE.findall(body)}
    return voices.pop() if len(voices) == 1 else None
