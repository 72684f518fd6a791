"""The formats that keep segments as they are. A writer returns text; the caller decides where it goes."""

import math
from abc import ABC, abstractmethod

from stapes.results import Result, Segment, Word
from stapes.writers import escaping

JSON_FORMAT_VERSION = 1
_SEEK_FRAMES_PER_S = 100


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
        cells = [_milliseconds(segment.start), _milliseconds(segment.end), *map(escaping.for_tsv, texts)]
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

        document = {
            "format_version": JSON_FORMAT_VERSION,
            **({} if self._file is None else {"file": self._file}),
            "text": result.text,
            "language": result.language,
            "language_probability": _finite(result.language_probability),
            "duration": _milliseconds(result.duration) / 1000,
            **({"speakers": list(result.speakers)} if result.speakers else {}),
            "segments": [_segment_fields(segment) for segment in result.segments],
        }
        return escaping.for_json(json.dumps(document, ensure_ascii=False, allow_nan=False)) + "\n"


def label(speaker: str | None) -> str:
    """Return what comes before a speaker's words, where a format has no place of its own for a name."""
    return "" if speaker is None else f"{escaping.one_line(speaker)}: "


def _segment_fields(segment: Segment) -> dict[str, object]:
    return {
        "id": segment.id,
        # Windows here are cut at pauses, not sought in a spectrogram; readers only need the key.
        "seek": round(segment.start * _SEEK_FRAMES_PER_S),
        "start": _milliseconds(segment.start) / 1000,
        "end": _milliseconds(segment.end) / 1000,
        **({} if segment.speaker is None else {"speaker": segment.speaker}),
        "text": segment.text,
        "language": segment.language,
        "tokens": [int(token) for token in segment.tokens],
        "temperature": _finite(segment.temperature),
        "avg_logprob": _finite(segment.avg_logprob),
        "compression_ratio": _finite(segment.compression_ratio),
        "no_speech_prob": _finite(segment.no_speech_prob),
        "doubtful": bool(segment.doubtful),
        **({} if segment.words is None else {"words": [_word_fields(word) for word in segment.words]}),
    }


def _word_fields(word: Word) -> dict[str, object]:
    return {
        "word": word.word,
        "start": _milliseconds(word.start) / 1000,
        "end": _milliseconds(word.end) / 1000,
        "probability": _finite(word.probability),
    }


def _finite(value: float | None) -> float | None:
    """Return None for NaN and infinity, which JSON lacks."""
    return float(value) if value is not None and math.isfinite(value) else None


def _milliseconds(seconds: float) -> int:
    return max(0, round(float(seconds) * 1000))
