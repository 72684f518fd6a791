"""Turning segments into timed subtitle cues."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from stapes.results import Segment
from stapes.writers.atoms import Atom, split_segment
from stapes.writers.formats import label
from stapes.writers.layout import LEAST_CUE_MS, CueLayout
from stapes.writers.options import FormatOptions

# Unhurried reading, at about 17 letters or 7 Chinese characters a second.
_MS_PER_CHARACTER, _MS_PER_DENSE_CHARACTER = 60, 140
# A shorter gap between two cues is seen as a flicker.
_LEAST_GAP_MS = 200
# Cues take turns even when speakers do not. Then each gets this share of its reading time, or more.
_HURRIED_SHARE = 0.6


def reading_time_ms(text: str, dense: bool) -> int:
    return len(text) * (_MS_PER_DENSE_CHARACTER if dense else _MS_PER_CHARACTER)


class SubtitleCue(NamedTuple):
    start_ms: int
    end_ms: int
    text: str
    """Its lines, not yet escaped, with a `MARKUP_PLACE` for each item of `markup`."""
    speaker: str | None
    voice: str | None = None
    """The name for WebVTT's voice tag. The other formats have theirs in the text."""
    words: tuple[tuple[int, int, int, int], ...] = ()
    """Where each begins and ends in the text, and when."""
    markup: tuple[str, ...] = ()
    source: str | None = None
    """The format of the file whose cue this was, and so of `markup` and `settings`."""
    settings: str = ""


class CueMaker:
    """Makes cues from segments, and holds back the latest: the next segment may join it or cut it short."""

    def __init__(self, limits: FormatOptions, *, has_voices: bool, whole_words: bool) -> None:
        """With `has_voices`, a speaker's name takes no room in the text."""
        self._limits, self._has_voices, self._whole_words = limits, has_voices, whole_words
        self._held: list[Sequence[Atom]] = []
        self._speaker: str | None = None
        """That of the held cue."""
        self._previous_speaker: str | None = None
        self._clock_ms = 0

    def add(self, segment: Segment) -> list[SubtitleCue]:
        speaker = segment.speaker
        continues = speaker == self._speaker
        held = [atom for line in self._held for atom in line] if continues else []
        atoms = split_segment(segment, held[-1] if held else None, self._limits, self._whole_words)
        if not atoms:
            return []
        before = [self._timed(self._held, atoms[0].start_ms, True)] if self._held and not continues else []
        indents = len(self._name(speaker, self._previous_speaker)[0]), len(self._name(speaker, speaker)[0])
        cues = CueLayout(held + atoms, self._limits, indents).cues()
        self._held, self._speaker = cues[-1], speaker
        return before + [self._timed(lines, after[0][0].start_ms, True) for lines, after in pairwise(cues)]

    def add_kept(self, cue: SubtitleCue, is_labelled: bool | None) -> list[SubtitleCue]:
        """Take a cue of a subtitle file. `is_labelled` says whether its text showed the speaker's name."""
        lines, self._held = self._held, []
        before = [self._timed(lines, cue.start_ms, True)] if lines else []
        prefix, voice = self._name(cue.speaker, self._previous_speaker)
        if is_labelled is not None:
            prefix, voice = (prefix or label(voice)) * is_labelled, None
        self._previous_speaker, self._clock_ms = cue.speaker, cue.end_ms
        return [*before, cue._replace(text=prefix + cue.text, voice=voice)]

    def finish(self, duration_s: float) -> list[SubtitleCue]:
        lines, self._held = self._held, []
        return [self._timed(lines, round(duration_s * 1000), False)] if lines else []

    def _timed(self, lines: list[Sequence[Atom]], room_ends_ms: int, followed: bool) -> SubtitleCue:
        text = "\n".join("".join(" " * a.spaced + a.text for a in line).lstrip(" ") for line in lines)
        first, said_ms = lines[0][0], lines[-1][-1].end_ms
        start_ms = max(first.start_ms, self._clock_ms)
        reading_ms = reading_time_ms(text, first.dense)
        end_ms = max(said_ms, start_ms + max(reading_ms, LEAST_CUE_MS))
        if followed and room_ends_ms - end_ms < _LEAST_GAP_MS:
            end_ms = room_ends_ms
        end_ms = min(
            end_ms, max(room_ends_ms, said_ms), said_ms + math.floor(1000 * self._limits.max_cue_pause)
        )
        if self._speaker is not None and (room_ends_ms < said_ms or start_ms > first.start_ms):
            hurried_ms = round(_HURRIED_SHARE * max(reading_ms, LEAST_CUE_MS))
            end_ms = max(min(end_ms, room_ends_ms), start_ms + hurried_ms)
        end_ms = min(end_ms, start_ms + math.floor(1000 * self._limits.max_cue_duration))
        self._clock_ms = max(end_ms, start_ms + 1)  # WebVTT requires a cue to end after it starts
        prefix, voice = self._name(self._speaker, self._previous_speaker)
        self._previous_speaker = self._speaker
        words = tuple(_word_places(lines, len(prefix))) if self._limits.highlight_words else ()
        return SubtitleCue(start_ms, self._clock_ms, prefix + text, self._speaker, voice, words)

    def _name(self, speaker: str | None, previous: str | None) -> tuple[str, str | None]:
        """Return what a cue's text begins with, and its voice."""
        shown = speaker if self._limits.shows_name(speaker, previous) else None
        return ("", shown) if self._has_voices else (label(shown), None)


def _word_places(lines: list[Sequence[Atom]], at: int) -> Iterator[tuple[int, int, int, int]]:
    for line in lines:
        for index, atom in enumerate(line):
            at += bool(index and atom.spaced)
            yield at, at + len(atom.text), atom.start_ms, atom.end_ms
            at += len(atom.text)
        at += 1
