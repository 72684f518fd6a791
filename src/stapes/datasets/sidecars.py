"""Rows from sidecar files: a recording's text or subtitles, beside it under the same name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stapes.datasets.joining import SourcedCue, join_cues
from stapes.datasets.paths import is_media
from stapes.datasets.rows import Cue, Problem, Row
from stapes.datasets.subtitles import join_texts, kept_label, parse_subtitles, without_labels
from stapes.errors import OptionError
from stapes.languages import language_code
from stapes.util.notices import notify
from stapes.util.spelling import folded
from stapes.util.text_files import read_text
from stapes.writers.subtitle_reader import is_subtitles
from stapes.writers.transcript_reader import transcript_lines

TEXT_SUFFIXES = (".srt", ".vtt", ".txt", ".lab")
"""In order of preference, where they have the same words."""
MAX_BYTES = 16 << 20


class Sidecar(NamedTuple):
    path: Path
    language: str | None
    """The language that its name gives, as in talk.en.srt."""


def find_sidecars(files: Sequence[Path]) -> dict[Path, list[Sidecar]]:
    """Return the sidecars of each recording among one folder's files, the best first."""
    sidecars: dict[Path, list[Sidecar]] = {path: [] for path in files if is_media(path)}
    by_name = defaultdict[str, list[Path]](list)
    for audio in sidecars:
        by_name[folded(audio.name)].append(audio)
        by_name[folded(audio.stem)].append(audio)
    for suffix in TEXT_SUFFIXES:
        for path in (path for path in files if path.suffix.lower() == suffix):
            name, language = path.stem, None
            if folded(name) not in by_name:
                with suppress(OptionError):
                    name, language = Path(name).stem, language_code(Path(name).suffix[1:])
            if owners := by_name.get(folded(name)):  # talk.mp4 and talk.wav must not both count
                owner = next((audio for audio in owners if audio.stem == name), owners[0])
                sidecars[owner].append(Sidecar(path, language))
    return sidecars


def sidecar_rows(audio: Path, sidecar: Sidecar, split: str | None) -> Iterator[Row | Problem]:
    path = sidecar.path
    whole = Row(origin=str(path), audio=audio, text="", language=sidecar.language, split=split)
    try:
        content = read_text(path, "the file", "save it as UTF-8 text", MAX_BYTES)
        if path.suffix.lower() in (".txt", ".lab") and not is_subtitles(content, path.suffix):
            yield replace(whole, text=_spoken(content, path))
            return
    except OptionError as error:
        yield Problem(str(path), str(error).removeprefix(f"{path}: "))
        return
    if not (subtitles := parse_subtitles(content)):
        yield Problem(str(path), "it has no cues with words")
    cues: list[SourcedCue] = []
    for line, cue in subtitles:
        origin = f"{path}: line {line}"
        if cue is None:
            yield Problem(origin, "its times must run forward, as in 00:01:02,500 --> 00:01:04,000")
            hole_s = cues[-1].cue.end_s if cues else 0.0
            cue = Cue(hole_s, hole_s, "")
        cues.append(SourcedCue(origin, cue))
    yield from join_cues(whole, cues)


def _spoken(content: str, path: Path) -> str:
    """Return the words of a plain transcript, without its timestamps and its speakers' names."""
    lines = transcript_lines(content, str(path), speakers=False)
    said = [text for text, _ in without_labels([[line] for line in lines])]
    if len(said) > 1 and (label := kept_label(said)):
        notify(f"{path}: {label + ':'!r} counts as spoken; if it names a speaker, write it in capitals")
    return join_texts(said)
