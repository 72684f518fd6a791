"""Recordings with their speakers' turns in RTTM files."""

import math
from collections import defaultdict
from pathlib import Path

from stapes.errors import OptionError
from stapes.results import Turn
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.util.text_files import normal_form, read_text, split_lines

_MAX_BYTES = 256 << 20
_NAME_FIELD = 7
# RTTM's other kinds of line, which do not say who speaks when.
_OTHER_KINDS = "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO"


def read_references(data: Path) -> dict[Path, list[Turn]]:
    """Return the turns of each recording that `data` covers: a folder, an RTTM file, or a recording."""
    files = sorted(path for path in data.rglob("[!.]*") if _is_rttm(path)) if data.is_dir() else [data]
    if data.suffix.lower() in MEDIA_SUFFIXES:
        files = [data.with_suffix(".rttm")]
    if not files:
        raise OptionError(f"{data}: has no .rttm files; put one beside each recording, under its name")
    references: dict[Path, list[Turn]] = {}
    beside = {folder: _recordings_in(folder) for folder in {file.parent for file in files}}
    for file in files:
        by_name, recordings = read_rttm(file), beside[file.parent]
        if len(by_name) < 2 and (stem := normal_form(file.stem)) in recordings:
            by_name = {stem: [turn for turns in by_name.values() for turn in turns]}
        for name, turns in by_name.items():
            if len(found := recordings.get(name, [])) != 1:
                lack = "are several recordings" if found else "is no recording"
                raise OptionError(f"{file}: there {lack} called {name} beside it")
            if references.setdefault(found[0], turns) != turns:
                raise OptionError(f"{file}: another file gives other turns for {found[0].name}")
    return references


def read_rttm(file: Path) -> dict[str, list[Turn]]:
    """Return the turns by the name of their recording."""
    turns = defaultdict(list)
    text = read_text(file, "the reference", "save it as UTF-8 text", _MAX_BYTES)
    for number, line in enumerate(split_lines(text), 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in _OTHER_KINDS.split():
            continue
        try:
            start, length = float(fields[3]), float(fields[4])
            # A name that was typed with a space runs up to the <NA> after it.
            speaker = " ".join(fields[_NAME_FIELD:-2] or [fields[_NAME_FIELD]])
            if fields[0].upper() != "SPEAKER" or not (0 <= start <= start + length < math.inf):
                raise ValueError(line)
        except (IndexError, ValueError):
            example = "SPEAKER talk 1 0.52 2.31 <NA> <NA> Ann <NA> <NA>"
            raise OptionError(f"{file}, line {number}: expected a line such as {example}") from None
        turns[fields[1]].append(Turn(start=start, end=start + length, speaker=speaker))
    return dict(turns)


def _is_rttm(path: Path) -> bool:
    return path.suffix.lower() == ".rttm"


def _recordings_in(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in folder.glob("*"):
        if path.suffix.lower() in MEDIA_SUFFIXES:
            found[normal_form(path.stem)].append(path)
    return dict(found)
