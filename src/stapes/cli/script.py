"""The script of `stapes align`."""

from pathlib import Path
from typing import NamedTuple

from stapes.errors import OptionError
from stapes.util.text_files import normal_form, read_verbatim
from stapes.writers.retiming import Subtitles
from stapes.writers.subtitle_reader import is_subtitles
from stapes.writers.transcript_reader import transcript_lines

MAX_BYTES = 16 << 20  # over a hundred hours of talk


class Script(NamedTuple):
    text: str
    """What is aligned: the lines of plain text, or of subtitles a line for each cue."""
    subtitles: Subtitles | None
    source: str
    """The file as it is written."""


def read_script(path: Path) -> Script:
    """Return the script in a file of plain text, SRT or WebVTT. Raises OptionError."""
    source = read_verbatim(path, "the script", "save it as UTF-8 text", MAX_BYTES)
    text = normal_form(source)
    subtitles = Subtitles(source, str(path)) if is_subtitles(text, path.suffix) else None
    text = subtitles.script if subtitles else "\n".join(transcript_lines(text, str(path), speakers=True))
    if not any(map(str.isalnum, text)):
        raise OptionError(f"{path}: the script has no words")
    return Script(text, subtitles, source)
