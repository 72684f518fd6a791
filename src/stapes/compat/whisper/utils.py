"""The writers. They lay files out as openai-whisper's do, and not as `stapes.write` does."""

import io
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from stapes.compat.samples import format_timestamp
from stapes.errors import OptionError
from stapes.util.fingerprints import fingerprint
from stapes.writers import escaping
from stapes.writers.destination import put

__all__ = [
    "ResultWriter",
    "WriteJSON",
    "WriteSRT",
    "WriteTSV",
    "WriteTXT",
    "WriteVTT",
    "format_timestamp",
    "get_writer",
]

Fields = Mapping[str, Any]
_Cue = list[list[Fields]]
"""The words of each line."""

_LONG_PAUSE_S = 3.0


class ResultWriter:
    extension: str

    def __init__(self, output_dir: str | os.PathLike[str]) -> None:
        self.output_dir = output_dir

    def __call__(
        self, result: Fields, audio_path: str | os.PathLike[str], options: Fields | None = None, **kwargs: Any
    ) -> None:
        text = io.StringIO()
        self.write_result(result, file=text, options=options, **kwargs)
        path = Path(self.output_dir, f"{Path(audio_path).stem}.{self.extension}")
        put(path, text.getvalue().encode(), fingerprint([Path(audio_path)]))

    def write_result(
        self, result: Fields, file: TextIO, options: Fields | None = None, **kwargs: Any
    ) -> None:
        settings = {**(options or {}), **{name: value for name, value in kwargs.items() if value}}
        file.writelines(self._texts(result, settings))

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        raise NotImplementedError


class WriteTXT(ResultWriter):
    extension = "txt"

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        return (escaping.one_line(segment["text"]) + "\n" for segment in result["segments"])


class WriteTSV(ResultWriter):
    extension = "tsv"

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        yield "start\tend\ttext\n"
        for one in result["segments"]:
            text = escaping.for_tsv(escaping.one_line(one["text"]))
            yield f"{round(1000 * one['start'])}\t{round(1000 * one['end'])}\t{text}\n"


class WriteJSON(ResultWriter):
    extension = "json"

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        yield json.dumps(result)


class WriteSRT(ResultWriter):
    extension = "srt"

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        for number, (*times, text) in enumerate(_entries(result["segments"], settings, escaping.for_srt), 1):
            yield f"{number}\n{' --> '.join(format_timestamp(time, True, ',') for time in times)}\n{text}\n\n"


class WriteVTT(ResultWriter):
    extension = "vtt"

    def _texts(self, result: Fields, settings: Fields) -> Iterator[str]:
        yield "WEBVTT\n\n"
        for start, end, text in _entries(result["segments"], settings, escaping.for_vtt):
            yield f"{format_timestamp(start)} --> {format_timestamp(end)}\n{text}\n\n"


def get_writer(output_format: str, output_dir: str | os.PathLike[str]) -> Callable[..., None]:
    """Return a function of a result, the recording's path and perhaps the subtitles' options."""
    writers = {one.extension: one(output_dir) for one in (WriteTXT, WriteVTT, WriteSRT, WriteTSV, WriteJSON)}

    def write_all(*arguments: Any, **keywords: Any) -> None:
        for writer in writers.values():
            writer(*arguments, **keywords)

    if output_format not in (*writers, "all"):
        raise OptionError(f"output_format must be one of {', '.join(writers)} or all, not {output_format!r}")
    return writers.get(output_format, write_all)


def _entries(
    segments: Sequence[Fields], settings: Fields, escape: Callable[[str], str]
) -> Iterator[tuple[float, float, str]]:
    if not (segments and "words" in segments[0]):
        yield from ((one["start"], one["end"], escape(one["text"].strip())) for one in segments)
        return
    for cue in _cues(segments, settings):
        words, plain = [word for line in cue for word in line], _text(cue, None, escape)
        if not settings.get("highlight_words"):
            yield words[0]["start"], words[-1]["end"], plain
            continue
        shown_s = words[0]["start"]
        for word in words:
            if round(1000 * shown_s) != round(1000 * word["start"]):
                yield shown_s, word["start"], plain
            yield word["start"], word["end"], _text(cue, word, escape)
            shown_s = word["end"]


def _cues(segments: Sequence[Fields], settings: Fields) -> list[_Cue]:
    """Fill lines with words from the left. Cues run across segments only if width and height are set."""
    width, height = settings.get("max_line_width") or math.inf, settings.get("max_line_count") or math.inf
    flowing, most_words = max(width, height) < math.inf, settings.get("max_words_per_line") or math.inf
    cues: list[_Cue] = []
    for segment in segments:
        for index, word in enumerate(segment["words"]):
            line = cues[-1][-1] if cues else []
            fits = len("".join(one["word"] for one in [*line, word]).lstrip()) <= width
            if flowing and line:
                apart = word["start"] - line[-1]["start"] > _LONG_PAUSE_S
            else:
                apart = index % most_words == 0
            if not line or apart or (not fits and len(cues[-1]) >= height):
                cues.append([[word]])
            elif fits:
                line.append(word)
            else:
                cues[-1].append([word])
    return cues


def _text(cue: _Cue, underlined: Fields | None, escape: Callable[[str], str]) -> str:
    def spelled(word: Fields) -> str:
        text: str = escape(word["word"])
        return text.replace(text.lstrip(), f"<u>{text.lstrip()}</u>", 1) if word is underlined else text

    return "\n".join("".join(map(spelled, line)).lstrip() for line in cue)
