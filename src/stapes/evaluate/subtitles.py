"""What is said in SRT and WebVTT files, without what is only shown."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from stapes.evaluate.rows import Cue, parse_seconds
from stapes.pipeline.words import is_unspaced
from stapes.text_files import split_lines

_STAMP = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMES = re.compile(rf"\s*({_STAMP})\s*[-–—]+\s*>\s*({_STAMP})(?:\s|$)")
_MEANT_AS_TIMES = re.compile(r"\s*\d+:\d\S*\s*-+>|.*-->\s*\d+:\d|\s*\d+:\d\d:\d\d[.,]\d")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_MARKUP = re.compile(
    r"<rt\b.*?</rt>|</?(?:[biusvc]|em|strong|span|font|lang|ruby|rt)\b[^>]*>|<[\d:.]+>|\{\\[^}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
_BREAK = re.compile(r"<br\s*/?>|\\N", re.IGNORECASE)
# Words in round brackets may be spoken, unless they are a line of their own or in capitals.
_SOUNDS = re.compile(r"\[[^\]]*\]:?|^[-\s]*[(（][^)）]*[)）]\s*$|\([A-Z][A-Z\s,'-]{4,}\)|[♪♫]", re.MULTILINE)
_TURN = re.compile(r"^\s*(?:>>+|[-–—](?!\d))\s*")
_LABEL = re.compile(r"(\w[\w.'#-]*(?: [\w.'#-]+){0,2}):(?:\s+|$)")
_USES_OF_A_NAME = 3


class Subtitle(NamedTuple):
    line: int
    cue: Cue | None
    """None if its times cannot be read."""


def has_cues(text: str) -> bool:
    return any(map(_TIMES.match, split_lines(text)))


def parse_subtitles(text: str) -> list[Subtitle]:
    """In the file's order. Cues in which nobody speaks are left out."""
    lines, is_vtt = split_lines(text), text.lstrip().startswith("WEBVTT")
    heads = [at for at, line in enumerate(lines) if _TIMES.match(line) or _MEANT_AS_TIMES.match(line)]
    bodies = [_body(lines, head, after, is_vtt) for head, after in pairwise([*heads, len(lines)])]
    spoken = [_spoken_lines(body, is_vtt) for body in bodies]
    if is_vtt and re.search(r"<[\d:.]+><c>", text):  # YouTube's captions roll: each repeats the last line
        spoken = [now[1:] if now[:1] == before[-1:] else now for before, now in pairwise([[], *spoken])]
    subtitles = []
    for head, body, (said, labelled) in zip(heads, bodies, without_labels(spoken), strict=True):
        times = _TIMES.match(lines[head])
        start_s, end_s = map(parse_seconds, times.groups()) if times else (None, None)
        if start_s is None or end_s is None or end_s < start_s:
            subtitles.append(Subtitle(head + 1, None))
        elif any(map(str.isalnum, said)):
            voices = {html.unescape(name).strip() for name in _VOICE.findall(body)}
            speaker = voices.pop() if len(voices) == 1 else labelled
            subtitles.append(Subtitle(head + 1, Cue(start_s, end_s, said, speaker)))
    return subtitles


def join_texts(texts: Iterable[str]) -> str:
    """With spaces between, except within a script that has none."""
    parts = [" ".join(text.split()) for text in texts if text.strip()]
    return "".join(
        " " * bool(before and not (is_unspaced(part[0]) and _ends_unspaced(before))) + part
        for before, part in pairwise(["", *parts])
    )


def without_labels(passages: Sequence[Sequence[str]]) -> Iterator[tuple[str, str | None]]:
    """The text and the one speaker of each passage of lines. A name holds until the next."""
    names, speaker = _names(passages), None
    for lines in passages:
        said, speakers = [], set()
        for line in lines:
            if (label := _LABEL.match(line)) and label[1] in names:
                speaker, line = label[1], line[label.end() :]
            said.append(line)
            speakers.add(speaker)
        yield join_texts(said), speakers.pop() if len(speakers) == 1 else None


def _names(passages: Sequence[Sequence[str]]) -> set[str]:
    """Not every word before a colon is a name, as in "Remember: ..."."""
    uses = Counter(label[1] for lines in passages for line in lines if (label := _LABEL.match(line)))
    if len(passages) < 2:
        return set()
    if uses.total() >= max(2, 0.8 * sum(map(bool, passages))):
        return set(uses)
    return {
        name
        for name, count in uses.items()
        if (name.isupper() and len(name) > 2) or (name.istitle() and count >= _USES_OF_A_NAME)
    }


def _ends_unspaced(text: str) -> bool:
    return is_unspaced(text[-1]) or text[-1] in "。、，！？：；」』）"


def _body(lines: list[str], head: int, after: int, is_vtt: bool) -> str:
    body = lines[head + 1 : after]
    if is_vtt:  # notes, styles and the next cue's name follow a blank line; YouTube begins with a space
        body = body[: next((at for at, line in enumerate(body) if not (line.strip() if at else line)), None)]
    elif after < len(lines):
        filled = [at for at, line in enumerate(body) if line.strip()]
        if filled and body[filled[-1]].strip().isdecimal() and (filled[-1] or len(body) == 1):
            body = body[: filled[-1]]  # the next cue's number
    return "\n".join(body)


def _spoken_lines(body: str, is_vtt: bool) -> list[str]:
    text = _MARKUP.sub("", _BREAK.sub("\n", body))
    text = html.unescape(text) if is_vtt else re.sub(r"&#?\w+;", lambda name: html.unescape(name[0]), text)
    text = _SOUNDS.sub(" ", re.sub("[\u2060\u200e\u200f\u202a-\u202e]", "", text))
    return [said for line in text.split("\n") if (said := _TURN.sub("", line).strip())]
