"""The file of `--glossary`."""

from pathlib import Path

from stapes.util.term_lists import parse_terms
from stapes.util.text_files import read_text

MAX_BYTES = 1 << 20


def read_glossary(path: Path) -> tuple[str, ...]:
    """Return the terms in the file's order, each once. Raises OptionError."""
    text = read_text(path, "the glossary", "save it as UTF-8 text with one term a line", MAX_BYTES)
    return parse_terms(text, str(path))
