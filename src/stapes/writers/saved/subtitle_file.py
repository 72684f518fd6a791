"""Reading SRT and WebVTT as a transcript: a segment for each cue, which remembers how it was shown."""

import html
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from stapes.errors import OptionError
from stapes.languages import tagged_language
from stapes.results import Result, Segment, Word
from stapes.util.notices import notify
from stapes.util.scripts import is_unspaced
from stapes.util.text_files import split_lines
from stapes.writers.kept_cues import cue_record
from stapes.writers.options import LATEST_S
from stapes.writers.subtitle_reader import (
    VOICE,
    ShownCue,
    heading,
    is_webvtt,
    plain_lines,
    shown_cues,
    stamp_ms,
)
from stapes.writers.word_times import retimed

# Seconds and minutes stop at 59, and a fraction at milliseconds: 00:01:500 and 01,1000 could mean anything.
_SOUND_STAMP = re.compile(r"(?:\d{1,6}:[0-5]?\d|\d{1,4}):[0-5]?\d(?:[.,]\d{1,3})?")
_LABEL = re.compile(r"\[([^][]{1,40})\]: |(\w[\w.'’#-]*(?:,? [\w.'’#()-]+){0,3}): ")
_UNDERLINED = re.compile(r"<u>(.*?)</u>", re.DOTALL)
_OPEN_COMPOUND = re.compile(r"(?:and|or|und|oder|bzw|en|of|og|och|eller|ja)\b")  # as in "Ein- und Ausgang"


class _Cue(NamedTuple):
    start_ms: int
    end_ms: int
    body: str
    """Its text as it is written, without its speaker."""
    settings: str
    speaker: str | None = None
    is_labelled: bool | None = None
    """As `cue_record` takes it."""
    words: tuple[Word, ...] = ()


def parse_subtitles(text: str, name: str) -> Result:
    """Return the transcript in the order of time. Raises OptionError for a cue that cannot be read."""
    text = text.replace("\ufeff", "")  # files that were joined have one each
    shown, is_vtt, lines = shown_cues(text), is_webvtt(text), split_lines(text)
    _check(shown, text, lines, is_vtt, name)
    cues = sorted((cue for one in shown for cue in _by_voice(one, is_vtt)), key=lambda cue: cue.start_ms)
    cues = _with_speakers([*_without_highlighting(cues, is_vtt)], is_vtt, name)
    header = "\n".join(lines[: shown[0].line] if shown else lines) if is_vtt else ""
    language = tagged_language(tag[1]) if (tag := re.search(r"(?m)^Language: *(\S+)", header)) else None
    segments = [_segment(cue, number, is_vtt, language) for number, cue in enumerate(cues)]
    return Result(
        segments=tuple(segments),
        language=language,
        language_probability=None,
        duration=max((segment.end for segment in segments), default=0.0),
        speakers=tuple(dict.fromkeys(cue.speaker for cue in cues if cue.speaker)),
    )


def _check(cues: Sequence[ShownCue], text: str, lines: Sequence[str], is_vtt: bool, name: str) -> None:
    def refusal(number: int, cause: str) -> OptionError:
        return OptionError(f"{name}: line {number} ({lines[number - 1].strip()[:60]!r}) {cause}")

    example = "00:01:02.500 --> 00:01:04.000" if is_vtt else "00:01:02,500 --> 00:01:04,000"
    heads = {cue.line for cue in cues}
    for cue in cues:
        if not cue.stamps or not all(map(_SOUND_STAMP.fullmatch, cue.stamps)):
            raise refusal(cue.line, f"must be times, as in {example}")
        start_ms, end_ms = map(stamp_ms, cue.stamps)
        if not start_ms <= end_ms <= 1000 * LATEST_S:
            raise refusal(cue.line, "ends before it starts" if end_ms < start_ms else "is too late a time")
    # The numbers of the lines that are not empty. A block's times are in its first line or its second.
    filled = [number for number, line in enumerate(lines, 1) if line.strip()]
    for before, number, after in zip([-1, *filled], filled, [*filled[1:], None], strict=False):
        line = lines[number - 1].strip()
        begins_block = before < 0 or "" in lines[before : number - 1]
        if not begins_block or number in heads or after in heads or before in heads:
            continue
        if is_vtt and re.match(r"(?:NOTE|STYLE|REGION)(?:\s|$)", line):
            continue
        if (before >= 0 if is_vtt else line.isdecimal()) or not (cues or is_vtt):
            raise refusal(number, f"begins a cue that has no times, such as {example}")
    if cues and (above := heading(text, cues)):
        notify(f"{name}: the text before the first cue is left out: {above[0][:60]!r}")
    if is_vtt and (block := re.search(r"(?m)^(NOTE|STYLE|REGION)(?:\s|$)", text)):
        notify(f"{name}: its {block[1]} blocks are left out")


def _by_voice(cue: ShownCue, is_vtt: bool) -> Iterator[_Cue]:
    """Yield a cue for each voice that speaks in one."""
    body, (start_ms, end_ms) = cue.body, map(stamp_ms, cue.stamps)
    if is_vtt and (re.search(r"<[\d:.]+><c>", body) or len(cue.lines) != len(plain_lines(body, is_vtt))):
        body = html.escape("\n".join(cue.lines), quote=False)  # only what is new in a rolling caption
    first, *rest = VOICE.split(body)
    names = (html.unescape(one).strip() or None for one in rest[::2])
    turns = [(None, first), *zip(names, rest[1::2], strict=True)]
    if len(turns) > 1 and not plain_lines(first, is_vtt):
        turns[:2] = [(turns[1][0], first + turns[1][1])]
    for speaker, own in groupby(turns, lambda turn: turn[0]):
        if plain_lines(said := "".join(text for _, text in own).replace("</v>", "").strip(), is_vtt):
            yield _Cue(start_ms, end_ms, said, cue.settings, speaker)


def _without_highlighting(cues: Sequence[_Cue], is_vtt: bool) -> Iterator[_Cue]:
    """Yield as one the cues that repeat a text to underline each word in turn, with those words' times."""
    for (body, _), group in groupby(cues, lambda cue: (re.sub("</?u>", "", cue.body), cue.speaker)):
        run = [*group]
        breaks = [at for at, (one, other) in enumerate(pairwise(run), 1) if other.start_ms > one.end_ms + 10]
        for part in (run[first:stop] for first, stop in pairwise([0, *breaks, len(run)])):
            lit = [(cue, found[1]) for cue in part if (found := _UNDERLINED.search(cue.body))]
            if len(part) == 1 or not lit:
                yield from part
                continue
            words = tuple(
                Word(
                    word=_joined(lines),
                    start=cue.start_ms / 1000,
                    end=cue.end_ms / 1000,
                    probability=math.nan,
                )
                for cue, text in lit
                if (lines := plain_lines(text, is_vtt))
            )
            yield part[0]._replace(end_ms=part[-1].end_ms, body=body, words=words)


def _with_speakers(cues: list[_Cue], is_vtt: bool, name: str) -> list[_Cue]:
    """Find the names before colons, if there are no voice tags, and carry on those given only at changes."""
    if not any(cue.speaker for cue in cues):
        labels = [_LABEL.match(" ".join(plain_lines(cue.body, is_vtt))) for cue in cues]
        names = _names([label and (label[1] or label[2]) for label in labels])
        cues = [
            _unlabelled(cue, label, is_vtt) if label and (label[1] or label[2]) in names else cue
            for cue, label in zip(cues, labels, strict=True)
        ]
        if names and not all(cue.speaker for cue in cues):
            notify(f"{name}: these words before a colon are taken as speakers: {', '.join(names)}")
    named = [cue.speaker for cue in cues if cue.speaker]
    if len(named) < 2 or not cues[0].speaker or any(one == other for one, other in pairwise(named)):
        return cues
    carried = cues[:1]
    for cue in cues[1:]:
        carried.append(cue if cue.speaker else cue._replace(speaker=carried[-1].speaker, is_labelled=False))
    return carried


def _names(labels: Sequence[str | None]) -> list[str]:
    """Return the labels that are speakers. Not every word before a colon is, as in "Remember: ..."."""
    uses = Counter(filter(None, labels))
    if len(labels) > 1 and all(labels):
        return [*uses]
    if len(uses) < 2 or not labels[0]:
        return []
    given = [*filter(None, labels)]
    marks_changes = all(one != other for one, other in pairwise(given))
    return [*uses] if marks_changes and 2 * sum(count > 1 for count in uses.values()) >= len(uses) else []


def _unlabelled(cue: _Cue, label: re.Match[str], is_vtt: bool) -> _Cue:
    written = r"\s+".join(map(re.escape, label[0].split()))
    body, count = re.subn(rf"\A((?:<[^>]*>|\{{[^}}]*\}})*){written}\s*", r"\1", cue.body)
    if not count:  # it has markup within it
        body = html.escape(" ".join(plain_lines(cue.body, is_vtt))[label.end() :], quote=False)
    return cue._replace(body=body, speaker=label[1] or label[2], is_labelled=True)


def _segment(cue: _Cue, number: int, is_vtt: bool, language: str | None) -> Segment:
    text = _joined(plain_lines(cue.body, is_vtt))
    return Segment(
        id=number,
        start=cue.start_ms / 1000,
        end=cue.end_ms / 1000,
        text=text,
        tokens=(),
        language=language,
        speaker=cue.speaker,
        words=retimed(cue.words, text) if cue.words else None,
        extra=cue_record("vtt" if is_vtt else "srt", cue.body, cue.settings, cue.is_labelled),
        avg_logprob=math.nan,
        no_speech_prob=math.nan,
        compression_ratio=math.nan,
        temperature=math.nan,
    )


def _joined(lines: Sequence[str]) -> str:
    """Return lines as a segment's text. A break is a space, but not in Chinese or after a word's hyphen."""
    text = ""
    for line in lines:
        first = next(filter(str.isalpha, line), "a")
        is_divided = re.search(r"\w-$", text) and line[0].islower() and not _OPEN_COMPOUND.match(line)
        follows_on = is_unspaced(first) and not (text and text[-1].isascii())
        text += line if is_divided or follows_on else f" {line}"
    return text
