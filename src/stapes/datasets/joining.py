"""Joining the cues of a long recording into rows that each fit one window."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from stapes.datasets.rows import MAX_ROW_S, Cue, Row, can_be_said
from stapes.datasets.subtitles import join_texts
from stapes.util.sentences import ends_sentence

MAX_GAP_S = 2.0
"""A longer gap may hold speech that nobody wrote down, so no row reaches across one."""

_MARGIN_S = 0.2  # of the pause on each side, since times are seldom exact
_SLIGHT_OVERLAP_S = 0.5
_MISTIMED_S = 1.0
_SENTENCE_END_AS_PAUSE_S = 0.5
_ROOM_S = MAX_ROW_S - 3 * _MARGIN_S


class SourcedCue(NamedTuple):
    """A cue, and the file and line that it comes from."""

    origin: str
    cue: Cue
    """On the recording's clock. With no text, it is a stretch to keep out of every row."""


def join_cues(whole: Row, sourced: Sequence[SourcedCue]) -> Iterator[Row]:
    """Yield parts of `whole`, each of one speaker. A part is too long only if a single cue is."""
    sourced = _without_overlaps(sourced)
    cues, first = [one.cue for one in sourced], 0
    while first < len(cues):
        stop = _row_end(cues, first)
        if cues[first].text:
            start_s, end_s = cues[first].start_s, cues[stop - 1].end_s
            earliest_s = (cues[first - 1].end_s + start_s) / 2 if first else whole.start_s
            latest_s = (end_s + cues[stop].start_s) / 2 if stop < len(cues) else whole.end_s or math.inf
            start_s, end_s = max(start_s - _MARGIN_S, earliest_s), min(end_s + _MARGIN_S, latest_s)
            yield replace(
                whole,
                origin=sourced[first].origin,
                text=join_texts(cue.text for cue in cues[first:stop]),
                start_s=start_s,
                end_s=end_s,
                duration_s=end_s - start_s,
                speaker=cues[first].speaker or whole.speaker,
                cues=tuple(
                    cue._replace(start_s=cue.start_s - start_s, end_s=cue.end_s - start_s)
                    for cue in cues[first:stop]
                ),
            )
        first = stop


def pause_between(before: Cue, after: Cue) -> float:
    """Score a cut between two cues: the pause in seconds, and a bonus at the end of a sentence."""
    return after.start_s - before.end_s + _SENTENCE_END_AS_PAUSE_S * ends_sentence(before.text, after.text)


def _row_end(cues: Sequence[Cue], first: int) -> int:
    """Return the index after the last cue of the row that begins with cue `first`."""
    start_s = cues[first].start_s
    for stop in range(first + 1, len(cues)):
        before, cue = cues[stop - 1], cues[stop]
        if _stands_alone(before) or _stands_alone(cue):
            return stop
        if cue.speaker != before.speaker or cue.start_s - before.end_s > MAX_GAP_S:
            return stop
        if cue.end_s - start_s > _ROOM_S:
            late = [at for at in range(stop, first, -1) if cues[at - 1].end_s - start_s > _ROOM_S / 2]
            return max(late, key=lambda at: pause_between(cues[at - 1], cues[at]), default=stop)
    return len(cues)


def _stands_alone(cue: Cue) -> bool:
    """Return whether a cue may share its row with no other.

    One with far too much text is then reported under its own line, and takes no good cue with it.
    """
    return not cue.text or not can_be_said(cue.text, cue.end_s - cue.start_s + _MISTIMED_S)


def _without_overlaps(sourced: Sequence[SourcedCue]) -> list[SourcedCue]:
    """Sort the cues, share out slight overlaps, and merge cues that are spoken at once."""
    apart: list[SourcedCue] = []
    for origin, cue in sorted(sourced, key=lambda one: one.cue.start_s):
        if not apart or cue.start_s >= apart[-1].cue.end_s:
            apart.append(SourcedCue(origin, cue))
            continue
        last_origin, last = apart.pop()
        middle_s = (cue.start_s + last.end_s) / 2
        if last.end_s - cue.start_s <= _SLIGHT_OVERLAP_S and last.end_s < cue.end_s:
            apart += [
                SourcedCue(last_origin, last._replace(end_s=middle_s)),
                SourcedCue(origin, cue._replace(start_s=middle_s)),
            ]
        else:
            text = last.text if cue.text == last.text else join_texts([last.text, cue.text])
            speaker = cue.speaker if cue.speaker == last.speaker else None
            apart.append(
                SourcedCue(last_origin, Cue(last.start_s, max(last.end_s, cue.end_s), text, speaker))
            )
    return apart
