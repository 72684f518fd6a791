"""SRT and WebVTT: the same cues, spelled in two ways."""

from abc import abstractmethod

from stapes.results import Result, Segment
from stapes.writers import escaping
from stapes.writers.cues import CueMaker, SubtitleCue
from stapes.writers.formats import Writer, label
from stapes.writers.options import FormatOptions


class _SubtitleWriter(Writer):
    def __init__(self, limits: FormatOptions) -> None:
        self._cues = CueMaker(limits, self._label)

    def add(self, segment: Segment) -> str:
        return "".join(map(self._entry, self._cues.add(segment)))

    def end(self, result: Result) -> str:
        return "".join(map(self._entry, self._cues.finish(result.duration)))

    def _label(self, speaker: str | None) -> str:
        return ""

    @abstractmethod
    def _entry(self, cue: SubtitleCue) -> str: ...


class SrtWriter(_SubtitleWriter):
    _written = 0

    def _label(self, speaker: str | None) -> str:
        return label(speaker)

    def _entry(self, cue: SubtitleCue) -> str:
        self._written += 1
        return f"{self._written}\n{_times(cue, ',')}\n{escaping.for_srt(cue.text)}\n\n"


class VttWriter(_SubtitleWriter):
    def begin(self) -> str:
        return "WEBVTT\n\n"

    def _entry(self, cue: SubtitleCue) -> str:
        name = escaping.for_vtt(escaping.one_line(cue.speaker or ""))
        voice = f"<v {name}>" if name else ""
        return f"{_times(cue, '.')}\n{voice}{escaping.for_vtt(cue.text)}\n\n"


def _times(cue: SubtitleCue, decimal_mark: str) -> str:
    return f"{timestamp(cue.start_ms, decimal_mark)} --> {timestamp(cue.end_ms, decimal_mark)}"


def timestamp(ms: int, decimal_mark: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
