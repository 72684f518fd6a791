"""Giving a user's subtitles new times, and changing nothing else."""

import html
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby, pairwise

import numpy as np

from stapes.errors import OptionError
from stapes.results import Result, Segment
from stapes.util.notices import notify
from stapes.util.text_files import normal_form
from stapes.writers import breaks, escaping
from stapes.writers.cues import reading_time_ms
from stapes.writers.formats import label
from stapes.writers.layout import LEAST_CUE_MS
from stapes.writers.offset import warn_if_early
from stapes.writers.subtitle_reader import (
    STAMP,
    VOICE,
    ShownCue,
    heading,
    is_webvtt,
    plain_lines,
    shown_cues,
    stamp_ms,
)
from stapes.writers.subtitles import timestamp

_LINGER_MS = 1000  # after its speech, for a cue that takes long to read
_LEAST_UNHEARD_MS = 500
_IN_STEP_MS = 1000  # where two cues move by about as much, so do those between them
_STYLE = re.compile(r"(</?[biu]>)", re.IGNORECASE)  # all the markup that both formats have
_INNER_TIME = re.compile(rf"<({STAMP})>")

_Span = tuple[int, int]


class Subtitles:
    """An SRT or WebVTT file, whose `script` has a line for each cue with text. `name` begins each message."""

    def __init__(self, text: str, name: str) -> None:
        self._lines = re.findall(r"[^\r\n]*(?:\r*\n|\r|$)", text)
        text = normal_form(text)
        self._cues, self._format = shown_cues(text), "vtt" if is_webvtt(text) else "srt"
        for cue in self._cues:
            if not cue.stamps and any(map(str.isalpha, line := self._lines[cue.line - 1].strip())):
                example = "00:01:02,500 --> 00:01:04,000"
                raise OptionError(f"{name}: line {cue.line} ({line[:60]!r}) must be times, as in {example}")
        if above := heading(text, self._cues):
            notify(f"{name}: the text before the first cue gets no times: {above[0][:60]!r}")
        self.script = "\n".join(" ".join(cue.lines) for cue in self._cues if cue.lines)

    def with_speakers(self, result: Result) -> Result:
        """Return the timed script with the names in the cues' voice tags."""
        voices = [cue.voice for cue in self._cues if cue.lines]
        segments = (replace(one, speaker=voice) for one, voice in zip(result.segments, voices, strict=True))
        return replace(result, segments=tuple(segments), speakers=tuple(dict.fromkeys(filter(None, voices))))

    def render(self, result: Result, format: str, offset_ms: int = 0) -> str:
        """Return the same cues, as "srt" or "vtt", at the times of the aligned script."""
        segments = iter(result.segments)
        said = [next(segments) if cue.lines else None for cue in self._cues]
        old = _old_spans(self._cues)
        new = _new_spans(old, said, round(result.duration * 1000))
        warn_if_early(sum(start + offset_ms < 0 for start, _ in new), "cue")
        new = [(max(0, start + offset_ms), max(1, end + offset_ms)) for start, end in new]
        if format != self._format:
            return "".join(self._converted(new))
        lines, stops = self._lines.copy(), [cue.line - 1 for cue in self._cues[1:]] + [len(self._lines)]
        for cue, stop, before, after in zip(self._cues, stops, old, new, strict=True):
            head = lines[cue.line - 1]
            end = [*re.finditer(STAMP, head)][1].end() if cue.stamps else len(head.rstrip())
            lines[cue.line - 1] = _times(after, format) + head[end:]
            lines[cue.line : stop] = (_moved(line, before, after) for line in lines[cue.line : stop])
        return "".join(lines)

    def _converted(self, spans: Sequence[_Span]) -> Iterator[str]:
        """Yield the cues in the other format, with their speakers, line breaks and styles."""
        to_vtt = self._format == "srt"
        yield "WEBVTT\n\n" * to_vtt
        shown = ((cue, span) for cue, span in zip(self._cues, spans, strict=True) if cue.lines)
        for number, (cue, span) in enumerate(shown, 1):
            body = VOICE.sub(lambda voice: html.escape(label(html.unescape(voice[1]))), cue.body)
            # A noncharacter stands in for each style while the rest of the markup goes.
            styles = iter(_STYLE.findall(body))
            lines = plain_lines(_STYLE.sub("\uffff", body.replace("\uffff", "")), not to_vtt)
            text = "\n".join(lines[-len(cue.lines) :] if "><c>" in body else lines)
            first, *rest = (escaping.for_vtt if to_vtt else escaping.for_srt)(text).split("\uffff")
            text = first + "".join(style.lower() + part for style, part in zip(styles, rest, strict=False))
            yield f"{number}\n{_times(span, 'vtt' if to_vtt else 'srt')}\n{text}\n\n"


def _new_spans(old: Sequence[_Span], said: Sequence[Segment | None], duration_ms: int) -> list[_Span]:
    """Return each cue's times: those of its speech, or else what follows from its neighbours'."""
    heard = [bool(one and not one.doubtful) for one in said]
    spans = [(round(one.start * 1000), round(one.end * 1000)) if one else (0, 0) for one in said]
    has_times = len(set(old)) >= max(2, len(old) / 2)
    beside: set[int] = set()  # cues such as [music] that were shown along with speech, and still are
    for run in ([*run] for is_heard, run in groupby(range(len(old)), heard.__getitem__) if not is_heard):
        shifts = {at: spans[at][0] - old[at][0] for at in (run[0] - 1, run[-1] + 1) if 0 <= at < len(old)}
        in_step = has_times and max(shifts.values()) - min(shifts.values()) <= _IN_STEP_MS
        for at in run:
            gap, shift = min((_gap(old[at], old[other]), shift) for other, shift in shifts.items())
            if has_times and gap < 0:
                beside.add(at)
            if in_step or at in beside or spans[at][0] == spans[at][1]:  # or else the alignment's guess
                spans[at] = old[at][0] + shift, old[at][1] + shift
        before = spans[run[0] - 1] if run[0] else (0, 0)
        latest = spans[run[-1] + 1][0] if run[-1] + 1 < len(old) else duration_ms
        apart = [at for at in run if at not in beside]
        for at, span in zip(apart, _fitted([spans[at] for at in apart], before, latest), strict=True):
            spans[at] = span
    for at in compress(range(len(old)), heard):
        (start, end), text = spans[at], one.text.strip() if (one := said[at]) else ""
        read = start + max(reading_time_ms(text, breaks.is_dense(text)), LEAST_CUE_MS)
        spans[at] = start, max(end, min(read, end + _LINGER_MS, duration_ms))
    return _in_order(spans, beside)


def _in_order(spans: list[_Span], beside: set[int]) -> list[_Span]:
    """Return spans that start in order, as WebVTT requires, and take turns unless they are in `beside`."""
    turns, clock = [at for at in range(len(spans)) if at not in beside], -1
    for at in turns:
        clock = max(spans[at][0], clock + 1)
        spans[at] = clock, max(spans[at][1], clock + 1)
    for at, following in pairwise(turns):
        spans[at] = spans[at][0], min(spans[at][1], spans[following][0])
    for at in sorted(beside):
        start = max(spans[at][0], spans[at - 1][0] if at else 0)
        if (place := bisect(turns, at)) < len(turns):
            start = min(start, spans[turns[place]][0])
        spans[at] = start, max(spans[at][1], start + _LEAST_UNHEARD_MS)
    return spans


def _fitted(spans: Sequence[_Span], before: _Span, latest: int) -> Iterator[_Span]:
    """Yield the spans, moved in between two cues. Where there is no room, the first gives up half at most."""
    needs = [min(max(end - start, 0) or _LEAST_UNHEARD_MS, _LEAST_UNHEARD_MS) for start, end in spans]
    clock = max(min(before[1], latest - sum(needs)), sum(before) // 2)
    latest = max(latest, clock + min(sum(needs), _LEAST_UNHEARD_MS))
    share = min(1.0, (latest - clock) / (sum(needs) or 1))
    left = share * sum(needs)
    for (start, end), need in zip(spans, needs, strict=True):
        moved = max(clock, min(start, round(latest - left)))
        clock, left = moved + int(share * need), left - share * need
        yield moved, max(clock, min(moved + end - start, latest))


def _gap(one: _Span, other: _Span) -> int:
    return max(one[0], other[0]) - min(one[1], other[1])


def _old_spans(cues: Sequence[ShownCue]) -> list[_Span]:
    """Return the times as they are written. A cue with none that can be read follows the one before."""
    spans = [(0, 0)]
    for cue in cues:
        start, end = map(stamp_ms, cue.stamps) if cue.stamps else [spans[-1][1]] * 2
        spans.append((start, max(start, end)))
    return spans[1:]


def _moved(line: str, old: _Span, new: _Span) -> str:
    """Move the times within a cue's text, by which WebVTT reveals it word by word."""
    return _INNER_TIME.sub(
        lambda time: f"<{timestamp(round(np.interp(stamp_ms(time[1]), old, new)), '.')}>", line
    )


def _times(span: _Span, format: str) -> str:
    return " --> ".join(timestamp(ms, "," if format == "srt" else ".") for ms in span)
