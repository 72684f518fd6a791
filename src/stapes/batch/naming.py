"""What the transcripts of recordings are called."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from stapes.util.spelling import folded
from stapes.util.storage import Url

STDIN = "-"
_LONGEST_STEM_BYTES = 200  # file systems allow 255 for the whole name


def joint_name(names: Sequence[str]) -> Path:
    """Return the stem of a transcript that is made from several files."""
    joined = "+".join(map(stem, names))
    return Path(joined if len(os.fsencode(joined)) <= _LONGEST_STEM_BYTES else stem(names[0]))


def stem(name: str) -> str:
    return "stdin" if name == STDIN else path_of(name).stem


def is_saved(name: str) -> bool:
    """Return whether an input is named as a saved transcript, and not as a recording."""
    return path_of(name).suffix.lower() in (".json", ".srt", ".vtt")


def path_of(name: str) -> PurePath:
    return name.path if isinstance(name, Url) else Path(name)


def whole_path(name: str) -> PurePath:
    # resolve() would follow a link to another name.
    return name.path if isinstance(name, Url) else Path(os.path.abspath(name))  # noqa: PTH100


def transcript_names(names: Sequence[str], places: Sequence[Path]) -> list[Path]:
    """Return each recording's place and stem. Only those that share a place can collide."""
    neighbours = defaultdict[str, list[int]](list)
    for i, place in enumerate(places):
        neighbours[folded(str(place)) if place.parts else ""].append(i)
    stems: dict[int, str] = {}
    for group in neighbours.values():
        stems.update(zip(group, distinct_stems([names[i] for i in group]), strict=True))
    return [place / stems[i] for i, place in enumerate(places)]


def distinct_stems(inputs: Sequence[str]) -> list[str]:
    """Return a name for each input's transcripts, different from the others' on any file system.

    Inputs that share a stem all take a longer name, so that the order in which they are given does not
    decide whose transcript is whose: talk.mp4, or else monday-talk, or else monday-talk.mp4, and so on up.
    """
    if len(inputs) == 1:
        return [stem(inputs[0])]
    choices = [_candidate_stems(name) for name in inputs]
    stems: dict[int, str] = {}
    taken: set[str] = set()
    for level in range(max(map(len, choices), default=0)):
        wanted = {i: names[min(level, len(names) - 1)] for i, names in enumerate(choices) if i not in stems}
        counts = Counter(map(folded, wanted.values()))
        for i, candidate in wanted.items():
            if counts[folded(candidate)] == 1 and folded(candidate) not in taken:
                stems[i] = candidate
                taken.add(folded(candidate))
    # What is left differs only in letter case, or is one file given twice.
    number = Counter[str]()
    for i in sorted(set(range(len(inputs))) - stems.keys(), key=lambda i: (inputs[i], i)):
        base = choices[i][0]
        while i not in stems or folded(stems[i]) in taken:
            number[folded(base)] += 1
            stems[i] = f"{base}-{number[folded(base)]}"
        taken.add(folded(stems[i]))
    return [stems[i] for i in range(len(inputs))]


def _candidate_stems(name: str) -> list[str]:
    """Return the stems that an input may take, from the shortest to the longest."""
    if name == STDIN:
        return [stem(name)]
    path = whole_path(name)
    folders = path.parts[1:-1]
    return [
        "-".join([*folders[len(folders) - depth :], last])
        for depth in range(len(folders) + 1)
        for last in (path.stem, path.name)
    ]
