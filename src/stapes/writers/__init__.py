"""Transcripts in each format: whole (`render`, `write`) or segment by segment (`new_writer`).

To add a format, subclass `Writer`, and give it a line in `MEDIA_TYPES` and in `new_writer` here.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal, overload

from stapes.errors import OptionError, OutputError
from stapes.options import from_keywords
from stapes.results import Result
from stapes.writers.formats import JsonWriter, TsvWriter, TxtWriter, Writer
from stapes.writers.options import LAYOUT_OPTIONS, FormatOptions

__all__ = [
    "ALL_FORMATS",
    "DOCUMENT_FORMATS",
    "FORMATS",
    "MEDIA_TYPES",
    "SUBTITLE_FORMATS",
    "TITLED_FORMATS",
    "FormatOptions",
    "Writer",
    "check_format",
    "check_options_apply",
    "format_of",
    "needs_word_timestamps",
    "new_writer",
    "render",
    "render_bytes",
    "with_offset",
    "write",
]

MEDIA_TYPES = {
    "txt": "text/plain",
    "srt": "application/x-subrip",
    "vtt": "text/vtt",
    "tsv": "text/tab-separated-values",
    "json": "application/json",
    "ass": "text/x-ssa",
    "md": "text/markdown",
    "html": "text/html",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "rttm": "text/plain",
}
FORMATS = tuple(MEDIA_TYPES)
ALL_FORMATS = FORMATS[:5]
"""What `--format all` stands for, as in openai-whisper."""
SUBTITLE_FORMATS = ("srt", "vtt", "ass")
DOCUMENT_FORMATS = ("md", "html", "docx")
TITLED_FORMATS = (*DOCUMENT_FORMATS, "rttm")
_PLAIN_WRITERS: dict[str, type[Writer]] = {"txt": TxtWriter, "tsv": TsvWriter, "json": JsonWriter}
_OTHER_EXTENSIONS = {"htm": "html", "markdown": "md"}
# For each option that is not for subtitles alone: the formats that take it, and what to say without them.
_TAKEN_BY = {
    "title": (TITLED_FORMATS, "only documents: add `format` docx, md or html"),
    "speaker_names": (SUBTITLE_FORMATS + DOCUMENT_FORMATS, "only subtitles and documents: add `format` srt"),
    "time_offset": (FORMATS[1:], "times, and txt has none: add `format` srt"),
}
_FOR_SUBTITLES = (SUBTITLE_FORMATS, "only subtitles: add `format` srt or `format` vtt")


def new_writer(format: str, **limits: Any) -> Writer:
    """Return a writer for one transcript in a text format. The keywords are the fields of `FormatOptions`."""
    # Two more are not public: whether a segment that was read from subtitles stays the cue that it was,
    # and whether a word that is longer than a line is left uncut.
    keeps_cues = limits.pop("keeps_cues", limits.keys().isdisjoint(LAYOUT_OPTIONS))
    whole_words = limits.pop("whole_words", False)
    options = check_format(format, **limits)
    if format in SUBTITLE_FORMATS:
        from stapes.writers.subtitles import WRITERS

        return WRITERS[format](options, keeps_cues=keeps_cues, whole_words=whole_words)
    if format == "docx":
        raise OptionError("docx is not text, so it has no writer; use render or write")
    if format in DOCUMENT_FORMATS:
        from stapes.writers.documents import HtmlWriter, MarkdownWriter

        return MarkdownWriter(options) if format == "md" else HtmlWriter(options)
    if format == "rttm":
        from stapes.writers.rttm import RttmWriter

        return with_offset(RttmWriter(options.title), options.offset_ms)
    return with_offset(_PLAIN_WRITERS[format](), options.offset_ms)


def with_offset(writer: Writer, offset_ms: int) -> Writer:
    """Return a writer that moves every time before `writer` has it."""
    if not offset_ms:
        return writer
    from stapes.writers.offset import OffsetWriter

    return OffsetWriter(writer, offset_ms)


def check_format(format: str, **limits: Any) -> FormatOptions:
    """Return the options, or raise for them or for the format."""
    if format not in FORMATS:
        raise OptionError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    return from_keywords(FormatOptions, limits)


def check_options_apply(formats: Collection[str], names: Iterable[str]) -> None:
    """Raise OptionError for a field of `FormatOptions` that none of these formats takes."""
    for name in names:
        takers, cause = _TAKEN_BY.get(name, _FOR_SUBTITLES)
        if not any(format in takers for format in formats):
            raise OptionError(f"`{name}` shapes {cause}")


def format_of(path: str | os.PathLike[str]) -> str | None:
    """Return the format that a file's extension names, if any."""
    extension = Path(path).suffix[1:].lower()
    return extension if extension in FORMATS else _OTHER_EXTENSIONS.get(extension)


def needs_word_timestamps(format: str) -> bool:
    """Return whether `format` wants word times: cues and paragraphs are cut and timed by their words."""
    return format in SUBTITLE_FORMATS or format in DOCUMENT_FORMATS


@overload
def render(result: Result, format: Literal["docx"], **limits: Any) -> bytes: ...
@overload
def render(result: Result, format: str, **limits: Any) -> str: ...
def render(result: Result, format: str, **limits: Any) -> str | bytes:
    """Return the whole transcript as text, or for docx as bytes. The keywords are those of `new_writer`."""
    if format == "docx":
        from stapes.writers.word_file import word_file

        return word_file(result, check_format(format, **limits))
    writer = new_writer(format, **limits)
    return "".join([writer.begin(), *map(writer.add, result.segments), writer.end(result)])


def render_bytes(result: Result, format: str, **limits: Any) -> bytes:
    """Return the content of a file in any of `FORMATS`."""
    content: str | bytes = render(result, format, **limits)
    return content.encode() if isinstance(content, str) else content


def write(result: Result, path: str | os.PathLike[str], format: str | None = None, **limits: Any) -> None:
    """Write the transcript atomically. The format defaults to the extension's, or else to txt."""
    from stapes.writers.extensions import check_extension
    from stapes.writers.rewriting import put_result

    check_extension(os.fspath(path), format)
    format = format or format_of(path) or "txt"
    data = render_bytes(result, format, **limits)
    try:
        put_result(Path(path), result, data)
    except OSError as error:
        raise OutputError(f"{os.fspath(path)}: cannot write: {error.strerror or error}") from error
