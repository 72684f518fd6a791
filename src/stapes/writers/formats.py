"""The formats that keep segments as they are. A writer returns text; the caller decides where it goes."""

from abc import ABC, abstractmethod

from stapes.results import Result, Segment, milliseconds
from stapes.writers import escaping


class Writer(ABC):
    """A transcript is `begin()`, then `add()` of each segment, then `end()`. Each gives whole lines."""

    def begin(self) -> str:
        return ""

    @abstractmethod
    def add(self, segment: Segment) -> str: ...

    def end(self, result: Result) -> str:
        return ""


class TxtWriter(Writer):
    def add(self, segment: Segment) -> str:
        line = escaping.one_line(segment.text)
        return f"{label(segment.speaker)}{line}\n" if line else ""


class TsvWriter(Writer):
    """Writes a row for each segment. The header waits for the first, which shows if there are speakers."""

    _speakers: bool | None = None

    def add(self, segment: Segment) -> str:
        header = self._header(segment.speaker is not None)
        if not (line := escaping.one_line(segment.text)):
            return header
        texts = [line, escaping.one_line(segment.speaker or "")] if self._speakers else [line]
        cells = [milliseconds(segment.start), milliseconds(segment.end), *map(escaping.for_tsv, texts)]
        return header + "\t".join(map(str, cells)) + "\n"

    def end(self, result: Result) -> str:
        return self._header(bool(result.speakers))

    def _header(self, speakers: bool) -> str:
        if self._speakers is not None:
            return ""
        self._speakers = speakers
        return "start\tend\ttext\tspeaker\n" if speakers else "start\tend\ttext\n"


class JsonWriter(Writer):
    """Writes one line, so that several transcripts in a row are JSON Lines. `file` tells them apart."""

    def __init__(self, file: str | None = None) -> None:
        self._file = file

    def add(self, segment: Segment) -> str:
        return ""  # the document opens with the whole text

    def end(self, result: Result) -> str:
        import json

        document = result.to_dict()
        if self._file is not None:
            document = {"format_version": None, "file": None} | document | {"file": self._file}
        return escaping.for_json(json.dumps(document, ensure_ascii=False, allow_nan=False)) + "\n"


def label(speaker: str | None) -> str:
    """Return what comes before a speaker's words, where a format has no place of its own for a name."""
    return "" if speaker is None else f"{escaping.one_line(speaker)}: "
