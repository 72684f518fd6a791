"""The recordings that a command line names, and what their transcripts are called."""

import os
import re
import stat
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from stapes.cluster.storage import Stamp, Url, as_audio, url_or_path
from stapes.errors import AudioError, OptionError

STDIN = "-"
_LONGEST_STEM_BYTES = 200  # file systems allow 255 for the whole name


class Found(NamedTuple):
    names: list[str]
    places: list[Path]
    """For each recording, where its transcripts go within the output folder."""
    notes: list[str]
    errors: list[AudioError]
    has_folders: bool = False


def find(words: Sequence[str], output_dir: Path | Url | None) -> Found:
    """The recordings that these files, patterns and folders stand for."""
    names = expand([*map(url_or_path, words)])
    roots = [name for name in names if _is_folder(name)]
    if not roots:
        return Found(names, [Path()] * len(names), [], [])
    from stapes.cli import folders

    contents = {root: folders.search(root) for root in roots}
    # The second time, the * of `stapes * -o out` takes in the output folder too.
    home = output_dir and os.path.realpath(output_dir)
    spare = [root for root in contents if os.path.realpath(root) == home and not contents[root].recordings]
    names = [name for name in names if name not in spare] or names
    roots = [root for root in contents if root in names]
    # The suffix is there to be taken off, so that a folder called 2024.01 keeps its whole name.
    tops = distinct_stems([f"{_whole_path(root)}.d" for root in roots])
    top_of = dict(zip(roots, tops, strict=True))
    found = Found([], [], [], [], bool(roots))
    for name in names:
        if name not in contents:
            found.names.append(name)
            found.places.append(Path())
            continue
        inside, top = contents[name], Path(top_of[name] if len(names) > 1 else "")
        found.names.extend(inside.recordings)
        found.places.extend(top / path.parent for path in inside.recordings.values())
        found.errors.extend(inside.errors)
        if inside.others:
            count = "1 file" if len(inside.others) == 1 else f"{len(inside.others)} files"
            example = inside.others[0]
            found.notes.append(f"{name}: passed over {count} not named as audio or video, such as {example}")
        if not inside.recordings and not inside.errors:
            found.errors.append(AudioError(f"{name}: the folder holds no recordings"))
    return found


def _is_folder(name: str) -> bool:
    if not isinstance(name, Url):
        return name != STDIN and os.path.isdir(name)  # noqa: PTH112 (Path("") is ".")
    try:
        return name.is_dir()
    except OSError:  # reported in its turn
        return False


def expand(words: Sequence[str]) -> list[str]:
    """Expand patterns, which Windows shells leave to the program. A file of that very name comes first."""
    inputs: list[str] = []
    for word in words:
        inputs += (sorted(_matches(word)) if _is_pattern(word) else []) or [word]
    if inputs.count(STDIN) > 1:
        raise OptionError("standard input (-) can be read only once")
    return inputs


def _is_pattern(word: str) -> bool:
    if not any(mark in word for mark in "*?["):
        return False
    if not isinstance(word, Url):
        return not os.path.lexists(word)
    with suppress(OSError):
        return not (word.is_web or word.stamp())
    return True


def _matches(pattern: str) -> list[str]:
    if not isinstance(pattern, Url):
        import glob

        matches = glob.glob(pattern, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
        return [match for match in matches if not Path(match).is_dir()]
    folder = Url(re.split(r"[*?[]", pattern)[0].rpartition("/")[0])
    if folder.endswith("/"):
        raise OptionError(f"{pattern}: a bucket's or a host's name cannot be a pattern")
    try:
        return list(folder.files(pattern.removeprefix(f"{folder}/")))
    except OSError as error:
        raise AudioError(f"{pattern}: {error.strerror}") from error


def check(name: str) -> None:
    """Raise AudioError if the input is plainly unreadable. It is not opened: that would drain a pipe."""
    if name == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise AudioError("standard input: no recording is piped in")
        return
    if not name:
        raise AudioError("a recording's name is empty")
    try:
        status = name.stamp() if isinstance(name, Url) else Path(name).stat()
    except OSError as error:
        raise AudioError(f"{name}: {'no file matches' if _is_pattern(name) else error.strerror}") from error
    if isinstance(status, Stamp):
        empty, readable = status.size == 0, True
    else:
        empty, readable = stat.S_ISREG(status.st_mode) and status.st_size == 0, os.access(name, os.R_OK)
    if empty:
        raise AudioError(f"{name}: the file is empty")
    if not readable:
        raise AudioError(f"{name}: Permission denied")


def is_file(name: str) -> bool:
    """Whether it can be read more than once, as a pipe cannot."""
    return isinstance(name, Url) or (name != STDIN and Path(name).is_file())


def is_mono(name: str) -> bool:
    """Whether a file has one track of one channel. False for a pipe, which looking would drain."""
    from stapes.audio import describe_audio

    try:
        return is_file(name) and [track.channels for track in describe_audio(as_audio(name)).tracks] == [1]
    except AudioError:  # reported in its turn
        return False


def joint_name(names: Sequence[str]) -> Path:
    """The stem of a transcript that is made from several files."""
    joined = "+".join(map(stem, names))
    return Path(joined if len(os.fsencode(joined)) <= _LONGEST_STEM_BYTES else stem(names[0]))


def stem(name: str) -> str:
    return "stdin" if name == STDIN else path_of(name).stem


def path_of(name: str) -> PurePath:
    return name.path if isinstance(name, Url) else Path(name)


def _whole_path(name: str) -> PurePath:
    # resolve() would follow a link to another name.
    return name.path if isinstance(name, Url) else Path(os.path.abspath(name))  # noqa: PTH100


def transcript_names(found: Found) -> list[Path]:
    """Each recording's place and stem. Only those that share a place can get in each other's way."""
    neighbours = defaultdict[str, list[int]](list)
    for i, place in enumerate(found.places):
        neighbours[_folded(str(place)) if place.parts else ""].append(i)
    stems: dict[int, str] = {}
    for group in neighbours.values():
        stems.update(zip(group, distinct_stems([found.names[i] for i in group]), strict=True))
    return [place / stems[i] for i, place in enumerate(found.places)]


def distinct_stems(inputs: Sequence[str]) -> list[str]:
    """A name for each input's transcripts, different from the others' on any file system.

    Inputs that share a stem all take a longer name, so that the order in which they are given does not
    decide whose transcript is whose: talk.mp4, or else monday-talk, or else monday-talk.mp4, and so on up.
    """
    if len(inputs) == 1:
        return [stem(inputs[0])]
    choices = [_longer_and_longer(name) for name in inputs]
    stems: dict[int, str] = {}
    taken: set[str] = set()
    for level in range(max(map(len, choices), default=0)):
        wishes = {i: names[min(level, len(names) - 1)] for i, names in enumerate(choices) if i not in stems}
        rivals = Counter(map(_folded, wishes.values()))
        for i, wish in wishes.items():
            if rivals[_folded(wish)] == 1 and _folded(wish) not in taken:
                stems[i] = wish
                taken.add(_folded(wish))
    # What is left differs only in letter case, or is one file given twice.
    number = Counter[str]()
    for i in sorted(set(range(len(inputs))) - stems.keys(), key=lambda i: (inputs[i], i)):
        base = choices[i][0]
        while i not in stems or _folded(stems[i]) in taken:
            number[_folded(base)] += 1
            stems[i] = f"{base}-{number[_folded(base)]}"
        taken.add(_folded(stems[i]))
    return [stems[i] for i in range(len(inputs))]


def _longer_and_longer(name: str) -> list[str]:
    if name == STDIN:
        return [stem(name)]
    path = _whole_path(name)
    folders = path.parts[1:-1]
    return [
        "-".join([*folders[len(folders) - depth :], last])
        for depth in range(len(folders) + 1)
        for last in (path.stem, path.name)
    ]


def _folded(name: str) -> str:
    """The name as Windows and macOS compare it."""
    import unicodedata

    return unicodedata.normalize("NFD", name).casefold()
