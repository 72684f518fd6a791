"""Transcripts as text: whole (`render`, `write`) or segment by segment (`new_writer`).

To add a format, subclass `Writer` in `formats.py`, and name it in `FORMATS` and `_PLAIN_WRITERS` here.
"""

import os
from pathlib import Path
from typing import Any

from stapes.errors import OptionError, OutputError
from stapes.options import from_keywords
from stapes.results import Result
from stapes.writers.formats import JsonWriter, TsvWriter, TxtWriter, Writer
from stapes.writers.options import FormatOptions

__all__ = [
    "FORMATS",
    "SUBTITLE_FORMATS",
    "FormatOptions",
    "Writer",
    "format_of",
    "needs_word_timestamps",
    "new_writer",
    "render",
    "write",
]

FORMATS = ("txt", "srt", "vtt", "tsv", "json")
SUBTITLE_FORMATS = ("srt", "vtt")
_PLAIN_WRITERS: dict[str, type[Writer]] = {"txt": TxtWriter, "tsv": TsvWriter, "json": JsonWriter}


def new_writer(format: str, **limits: Any) -> Writer:
    """Return a writer for one transcript. The keywords are the fields of `FormatOptions`, for SRT and VTT."""
    if format not in FORMATS:
        raise OptionError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    cue_limits = from_keywords(FormatOptions, limits)
    if format in _PLAIN_WRITERS:
        return _PLAIN_WRITERS[format]()
    from stapes.writers.subtitles import SrtWriter, VttWriter

    return SrtWriter(cue_limits) if format == "srt" else VttWriter(cue_limits)


def format_of(path: str | os.PathLike[str]) -> str | None:
    """Return the format that a file's extension names, if any."""
    extension = Path(path).suffix[1:].lower()
    return extension if extension in FORMATS else None


def needs_word_timestamps(format: str) -> bool:
    """Return whether `format` wants word times: subtitle cues are cut and timed by their words."""
    return format in SUBTITLE_FORMATS


def render(result: Result, format: str, **limits: Any) -> str:
    """Return the whole transcript in one of `FORMATS`. The keywords are the fields of `FormatOptions`."""
    writer = new_writer(format, **limits)
    return "".join([writer.begin(), *map(writer.add, result.segments), writer.end(result)])


def write(result: Result, path: str | os.PathLike[str], format: str | None = None, **limits: Any) -> None:
    """Write the transcript atomically, as UTF-8. The format defaults to the extension's, or else to txt."""
    from stapes.writers.rewriting import put_result

    text = render(result, format or format_of(path) or "txt", **limits)
    try:
        put_result(Path(path), result, text.encode())
    except OSError as error:
        raise OutputError(f"{os.fspath(path)}: cannot write: {error.strerror or error}") from error
