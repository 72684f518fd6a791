"""The recordings that files, folders, patterns and URLs stand for."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stapes.batch.naming import STDIN, distinct_stems, whole_path
from stapes.errors import AudioError, OptionError
from stapes.util.notices import muted
from stapes.util.storage import Location, Url, as_audio, location_of, stamp_of, url_or_path

if TYPE_CHECKING:
    from stapes.audio.tracks import Media


class FoundInputs(NamedTuple):
    names: list[str]
    places: list[Path]
    """For each recording, where its transcripts go within the output folder."""
    notes: list[str]
    errors: dict[str, AudioError]
    in_folders: frozenset[str] = frozenset()
    """The recordings that were only found in a folder, and not named."""
    has_folders: bool = False


def find(words: Sequence[str], output_dir: Location | None) -> FoundInputs:
    """Return the recordings that these files, patterns and folders stand for."""
    names = expand([*map(url_or_path, words)])
    roots = [name for name in names if _is_folder(name)]
    if not roots:
        return FoundInputs(names, [Path()] * len(names), [], {})
    from stapes.batch import folders

    contents = {root: folders.search(root) for root in roots}
    # The second time, the * of `stapes * -o out` takes in the output folder too.
    home = output_dir and os.path.realpath(output_dir)
    spare = [root for root in contents if os.path.realpath(root) == home and not contents[root].recordings]
    names = [name for name in names if name not in spare] or names
    roots = [root for root in contents if root in names]
    # The suffix is there to be taken off, so that a folder called 2024.01 keeps its whole name.
    tops = distinct_stems([f"{whole_path(root)}.d" for root in roots])
    top_of = dict(zip(roots, tops, strict=True))
    in_folders = frozenset(name for root in roots for name in contents[root].recordings).difference(names)
    found = FoundInputs([], [], [], {}, in_folders, bool(roots))
    for name in names:
        if name not in contents:
            found.names.append(name)
            found.places.append(Path())
            continue
        inside, top = contents[name], Path(top_of[name] if len(names) > 1 else "")
        found.names.extend(inside.recordings)
        found.places.extend(top / path.parent for path in inside.recordings.values())
        found.errors.update(inside.errors)
        if inside.others:
            count = "1 file" if len(inside.others) == 1 else f"{len(inside.others)} files"
            example = inside.others[0]
            found.notes.append(f"{name}: passed over {count} not named as audio or video, such as {example}")
        if not inside.recordings and not inside.errors:
            found.errors[name] = AudioError(f"{name}: the folder holds no recordings")
    return found


def _is_folder(name: str) -> bool:
    try:
        return name not in ("", STDIN) and location_of(name).is_dir()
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
        stamp = stamp_of(location_of(name))
    except OSError as error:
        raise AudioError(f"{name}: {'no file matches' if _is_pattern(name) else error.strerror}") from error
    if stamp.size == 0 and not name.lower().endswith(".srt"):  # that is the SRT of a recording with no speech
        raise AudioError(f"{name}: the file is empty")
    if not isinstance(name, Url) and not os.access(name, os.R_OK):
        raise AudioError(f"{name}: Permission denied")


def is_file(name: str) -> bool:
    """Return whether an input can be read more than once, as a pipe cannot."""
    return isinstance(name, Url) or (name != STDIN and Path(name).is_file())


def describe_quietly(name: str) -> "Media | None":
    """Return what a local file's header says, if it can be read. Its faults are reported in its turn."""
    from stapes.audio import describe_audio

    with suppress(AudioError, OSError), muted():
        if not isinstance(name, Url) and is_file(name):  # a web address would be fetched whole
            return describe_audio(name)
    return None


def is_mono(name: str) -> bool:
    """Return whether a file has one track of one channel. False for a pipe, which looking would drain."""
    from stapes.audio import describe_audio

    try:
        return is_file(name) and [track.channels for track in describe_audio(as_audio(name)).tracks] == [1]
    except AudioError:  # reported in its turn
        return False
