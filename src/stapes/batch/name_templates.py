"""`output_name`: the pattern by which transcripts are named, such as "{name}.{language}"."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Self

from stapes.errors import OptionError
from stapes.writers import format_of

NAME, LANGUAGE = "{name}", "{language}"
UNDETERMINED = "und"
"""ISO 639-2's code for the language of a recording with no speech."""

_ISO_CODES = {"jw": "jv"}  # players do not know Whisper's code for Javanese


class NameGap(NamedTuple):
    """A file's name, without its extension, on each side of a language that is not known yet."""

    before: str
    after: str

    def filled(self, language: str | None) -> str:
        code = language or UNDETERMINED
        return f"{self.before}{_ISO_CODES.get(code, code)}{self.after}"


class NameTemplate(NamedTuple):
    folder: Path
    """Below the transcript's usual folder, as in "Subs/{name}"."""
    pattern: str

    @classmethod
    def parse(cls, text: str) -> Self:
        def refusal(cause: str) -> OptionError:
            return OptionError(f"`output_name` {text!r} {cause}; try {NAME}.{LANGUAGE}")

        *folders, pattern = re.split(r"[/\\]", text)
        if unknown := re.search(r"\{[^{}]*\}|[{}]", pattern.replace(NAME, "").replace(LANGUAGE, "")):
            raise refusal(f"may have only {NAME} and {LANGUAGE} in braces, not {unknown[0]}")
        if PureWindowsPath(text).anchor or ".." in folders:
            raise refusal("must stay inside `output_dir`")
        if any("{" in folder or "}" in folder for folder in folders):
            raise refusal("may have braces only in the file's own name")
        if NAME not in pattern:
            raise refusal(f"needs {NAME}, to tell the recordings apart")
        if format_of(pattern):
            raise refusal("must not have the extension, which `format` adds")
        if pattern.count(LANGUAGE) > 1 or re.search(
            r"([^\W_]|\})\{language\}|\{language\}([^\W_]|\{)", pattern
        ):
            raise refusal(f"may have {LANGUAGE} once, set off by a dot or another mark")
        return cls(Path(*folders), pattern)

    def apply(self, stem: Path) -> tuple[Path, NameGap | None]:
        """Return the path of a transcript without its extension, and the gap if the name has a language."""
        before, has_gap, after = (part.replace(NAME, stem.name) for part in self.pattern.partition(LANGUAGE))
        gap = NameGap(before, after) if has_gap else None
        return stem.parent / self.folder / (gap.filled(None) if gap else before), gap
