"""Opening a saved transcript: JSON, SRT or WebVTT, as stapes, other programs and people leave them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import Options
from stapes.results import Result
from stapes.util.notices import notify, redirect
from stapes.util.storage import Location
from stapes.util.text_files import decode, read_verbatim
from stapes.writers.kept_cues import with_cue_in_step
from stapes.writers.saved.corrections import renamed, with_replacements
from stapes.writers.saved.json_file import parse_json
from stapes.writers.saved.subtitle_file import parse_subtitles
from stapes.writers.subtitle_reader import is_subtitles, is_webvtt

MAX_BYTES = 256 << 20  # over 200 hours of talk, with every word's time


def read(
    path: str | os.PathLike[str], *, glossary: Sequence[str] = (), speakers: Sequence[str] = ()
) -> Result:
    """Open a saved JSON, SRT or WebVTT transcript. Raises OptionError, which names the line.

    `glossary` has replacements such as "Shivon => Siobhán", and `speakers` a new name for each speaker.
    """
    return read_location(Path(path), Options(glossary=glossary).glossary, speakers)


def read_location(location: Location, glossary: Sequence[str], speakers: Sequence[str]) -> Result:
    name, warnings = str(location), list[str]()
    with redirect(warnings.append):
        # A model's own text may have U+FFFD, so that is no sign of damage here.
        text = read_verbatim(location, "the transcript", "save it as UTF-8", MAX_BYTES, keep_damage=True)
        result = _parse(text, name)
        result = with_replacements(result, glossary, name) if glossary else result
        result = renamed(result, speakers, name) if speakers else result
    for message in warnings:
        notify(message)
    return replace(result, segments=tuple(map(with_cue_in_step, result.segments)), warnings=tuple(warnings))


def read_bytes(data: bytes, name: str) -> Result:
    """Return the transcript that a file of this name holds."""
    return _parse(decode(data, name, "the transcript", "save it as UTF-8", MAX_BYTES, keep_damage=True), name)


def _parse(text: str, name: str) -> Result:
    """Go by the content, and by the name only where that leaves doubt."""
    suffix = Path(name).suffix.lower()
    if is_webvtt(text) or is_subtitles(text[:4096], ""):
        return parse_subtitles(text, name)
    if suffix == ".json" or (text.lstrip().startswith("{") and suffix not in (".srt", ".vtt")):
        return parse_json(text, name)
    if suffix in (".srt", ".vtt"):
        return parse_subtitles(text, name)
    raise OptionError(f"{name}: only JSON, SRT and WebVTT transcripts can be read, and this is none of them")
