"""The spoken words of SRT and WebVTT files, without sound effects and speaker labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from stapes.datasets.rows import Cue, parse_seconds
from stapes.util.scripts import is_unspaced
from stapes.util.unspoken import is_caption
from stapes.writers.subtitle_reader import shown_cues

# Words in round brackets may be spoken, unless they are in capitals.
_SOUNDS = re.compile(r"\[[^\]]*\]:?|\([A-Z][A-Z\s,'-]{4,}\)|[♪♫]")
_BRACKETED_LINE = re.compile(r"^[-\s]*[(（]([^)）]*)[)）]\s*$", re.MULTILINE)
_TURN = re.compile(r"^\s*(?:>>+|[-–—](?!\d))\s*")
_LABEL = re.compile(r"\**(\w[\w.'#-]*(?: [\w.'#-]+){0,2})\**:\**(?:\s+|$)")
_ROLE = re.compile(
    r"(?:speaker|participant|person)[ _]?\w{1,2}|interviewe[er]|moderator|narrator", re.IGNORECASE
)
_USES_OF_A_NAME = 3


class Subtitle(NamedTuple):
    line: int
    cue: Cue | None
    """None if its times cannot be read."""


def parse_subtitles(text: str) -> list[Subtitle]:
    """Return the cues in the file's order, without those in which nobody speaks."""
    cues, subtitles = shown_cues(text), []
    spoken = without_labels([_spoken_lines(cue.lines) for cue in cues])
    for cue, (said, labelled) in zip(cues, spoken, strict=True):
        start_s, end_s = map(parse_seconds, cue.stamps) if cue.stamps else (None, None)
        if start_s is None or end_s is None or end_s < start_s:
            subtitles.append(Subtitle(cue.line, None))
        elif any(map(str.isalnum, said)):
            subtitles.append(Subtitle(cue.line, Cue(start_s, end_s, said, cue.voice or labelled)))
    return subtitles


def join_texts(texts: Iterable[str]) -> str:
    """Join texts with spaces, except within a script that has none."""
    parts = [" ".join(text.split()) for text in texts if text.strip()]
    return "".join(
        " " * bool(before and not (is_unspaced(part[0]) and _ends_unspaced(before))) + part
        for before, part in pairwise(["", *parts])
    )


def without_labels(passages: Sequence[Sequence[str]]) -> Iterator[tuple[str, str | None]]:
    """Yield each passage's text without speaker labels, and its speaker if it has just one.

    A label holds until the next.
    """
    names, speaker = _names(passages), None
    for lines in passages:
        said, speakers = [], set()
        for line in lines:
            if (label := _LABEL.match(line)) and label[1] in names:
                speaker, line = label[1], line[label.end() :]
            said.append(line)
            speakers.add(speaker)
        yield join_texts(said), speakers.pop() if len(speakers) == 1 else None


def kept_label(passages: Iterable[str]) -> str | None:
    """Return a word before a colon that was taken for speech, and may be a name."""
    labels = (label[1] for passage in passages if (label := _LABEL.match(passage)))
    return next((label for label in labels if label.istitle()), None)


def _names(passages: Sequence[Sequence[str]]) -> set[str]:
    """Return the labels that name speakers. Not every word before a colon does, as in "Remember: ..."."""
    uses = Counter(label[1] for lines in passages for line in lines if (label := _LABEL.match(line)))
    if len(passages) < 2:
        return set()
    if uses.total() >= max(2, 0.8 * sum(map(bool, passages))):
        return set(uses)
    return {
        name
        for name, count in uses.items()
        if (name.isupper() and len(name) > 2)
        or (name.istitle() and count >= _USES_OF_A_NAME)
        or _ROLE.fullmatch(name)
    }


def _ends_unspaced(text: str) -> bool:
    return is_unspaced(text[-1]) or text[-1] in "。、，！？：；」』）"


def _spoken_lines(shown: Sequence[str]) -> list[str]:
    text = _SOUNDS.sub(" ", "\n".join(shown))
    text = _BRACKETED_LINE.sub(lambda line: " " if is_caption(line[1]) else line[0], text)
    return [said for line in text.split("\n") if (said := _TURN.sub("", line).strip())]
