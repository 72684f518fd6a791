"""NIST's Rich Transcription Time Marked format: who speaks when, without the words."""

from stapes.errors import OptionError
from stapes.results import Result, Segment, Turn, milliseconds
from stapes.writers import escaping
from stapes.writers.formats import Writer

NEEDS_SPEAKERS = "rttm holds who speaks when, so it needs `diarize` or `dialogue`"


def lacks_speakers(result: Result) -> bool:
    """Return whether a transcript has speech, and does not say whose."""
    return bool(result.segments) and not result.turns and not any(one.speaker for one in result.segments)


class RttmWriter(Writer):
    """Writes the diarizer's turns, or else the segments of a transcript that has speakers."""

    def __init__(self, title: str | None) -> None:
        self._file = _field(title or "recording")

    def add(self, segment: Segment) -> str:
        return ""

    def end(self, result: Result) -> str:
        if lacks_speakers(result):
            raise OptionError(f"{NEEDS_SPEAKERS}, and this transcript has no speakers")
        turns = result.turns or [
            Turn(start=one.start, end=one.end, speaker=one.speaker) for one in result.segments if one.speaker
        ]
        return "".join(map(self._line, turns))

    def _line(self, turn: Turn) -> str:
        start, end = milliseconds(turn.start), milliseconds(turn.end)
        times = f"{start / 1000:.3f} {(end - start) / 1000:.3f}"
        return f"SPEAKER {self._file} 1 {times} <NA> <NA> {_field(turn.speaker)} <NA> <NA>\n"


def _field(text: str) -> str:
    """Return a text as one field, as spaces part the fields."""
    return "_".join(escaping.one_line(text).split()) or "_"
