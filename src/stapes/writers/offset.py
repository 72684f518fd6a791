"""Moving all the times of a transcript."""

from dataclasses import replace

from stapes.results import Result, Segment, milliseconds
from stapes.util.notices import notify
from stapes.writers.formats import Writer


class OffsetWriter(Writer):
    """Moves the times that another writer is given."""

    def __init__(self, writer: Writer, offset_ms: int) -> None:
        self._writer, self._offset_ms = writer, offset_ms

    def begin(self) -> str:
        return self._writer.begin()

    def add(self, segment: Segment) -> str:
        return self._writer.add(_moved_segment(segment, self._offset_ms))

    def end(self, result: Result) -> str:
        segments = tuple(_moved_segment(segment, self._offset_ms) for segment in result.segments)
        warn_if_early(sum(milliseconds(one.start) < -self._offset_ms for one in result.segments), "segment")
        duration = _moved(result.duration, self._offset_ms)
        turns = tuple(
            replace(one, start=_moved(one.start, self._offset_ms), end=_moved(one.end, self._offset_ms))
            for one in result.turns
        )
        return self._writer.end(replace(result, segments=segments, turns=turns, duration=duration))


def warn_if_early(count: int, what: str) -> None:
    if count:
        notify(f"`time_offset` would begin {count} {what}{'s' * (count > 1)} before 0, where times must stop")


def _moved_segment(segment: Segment, offset_ms: int) -> Segment:
    words = segment.words and tuple(
        replace(word, start=_moved(word.start, offset_ms), end=_moved(word.end, offset_ms))
        for word in segment.words
    )
    start, end = _moved(segment.start, offset_ms), _moved(segment.end, offset_ms)
    return replace(segment, start=start, end=end, words=words)


def _moved(seconds: float, offset_ms: int) -> float:
    return max(0, milliseconds(seconds) + offset_ms) / 1000
