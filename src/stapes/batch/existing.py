"""`skip_existing`: which transcripts are there already.

A name with a gap for the language is the hard case, as film.de.srt may be the transcript of a German film or
the downloaded subtitles of an English one. The cheapest witness that can tell is asked: the options, the
record of earlier runs, the tag of the audio track, and last the model.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch.inputs import describe_quietly, is_file
from stapes.batch.jobs import BatchJob
from stapes.batch.name_templates import UNDETERMINED, NameGap
from stapes.errors import AudioError
from stapes.languages import tagged_language
from stapes.options import Options
from stapes.util import output_record
from stapes.util.notices import muted
from stapes.util.output_files import digest_of
from stapes.util.storage import Location, Url, as_audio, resolved, stamp_of

if TYPE_CHECKING:
    import threading

    from stapes.api import Model

_TAG = re.compile(r"[A-Za-z]+(?:-(?:[A-Z]{2}|[A-Z][a-z]{3}|\d{3})\b)?")
_SURE = 0.8  # a detection below this probability does not settle it, so the recording is transcribed
_HAS_TITLES_S = 600.0  # a recording this long may open with minutes of music


def sort_out(jobs: Sequence[BatchJob], options: Options) -> tuple[list[BatchJob], list[BatchJob]]:
    """Return the jobs whose files are all there, and the others, with their `namesakes`."""
    folders = _Folders()
    done, left = list[BatchJob](), list[BatchJob]()
    for job in jobs:
        if job.gap is None:
            (done if all(map(folders.holds, job.files.values())) else left).append(job)
        else:
            job = job._replace(namesakes=folders.namesakes(job, job.gap))
            (done if _is_written(job, options) else left).append(job)
    return done, left


def only_missing(job: BatchJob, language: str | None) -> BatchJob:
    """Return a job that is named for its language, without the files that are there."""
    there = job.namesakes.get(language or UNDETERMINED, {})
    files = {format: path for format, path in job.files.items() if not (format in there or _exists(path))}
    return job._replace(files=files)


def is_heard_to_be_written(
    model: "Model", job: BatchJob, keywords: dict[str, Any], cancel: "threading.Event | None"
) -> bool:
    """Return whether 30 s of the recording are clearly in a language whose files are there."""
    options = Options(**keywords)
    if not _candidates(job, options) or job.speaker_files or not is_file(job.audio):
        return False
    media = describe_quietly(job.audio)
    length_s = (media and media.duration_s) or 0.0
    if length_s > _HAS_TITLES_S and not (options.start or options.end):
        keywords = keywords | {"start": length_s / 3}
    with suppress(AudioError), muted():  # transcribing it will tell of both
        heard = model.detect_language(as_audio(job.audio), cancel=cancel, **keywords)
        for language in _candidates(job, options):
            if heard.get(language, 0.0) >= _SURE:
                note_as_spoken(job, language, options)
                return True
    return False


def note_as_spoken(job: BatchJob, language: str | None, options: Options) -> None:
    """Record that the job's files in this language are in the recording's own, for later runs to know."""
    if job.gap is not None:
        there = {**job.in_language(language).files, **job.namesakes.get(language or UNDETERMINED, {})}
        for path in there.values():
            with suppress(OSError):
                output_record.add(resolved(path), digest_of(path.read_bytes()), _origin(options))


def _is_written(job: BatchJob, options: Options) -> bool:
    if options.task == "translate":
        return _is_whole(job, "en")
    if len(options.languages) == 1:
        return _is_whole(job, options.languages[0])
    candidates = _candidates(job, options)
    noted = (path for language in candidates for path in job.namesakes[language].values())
    if UNDETERMINED in candidates or any(_is_noted(path, options) for path in noted):
        return True
    return bool(candidates) and _track_language(job, options) in candidates


def _candidates(job: BatchJob, options: Options) -> list[str]:
    """Return the languages that the transcript may turn out to have, and whose files are all there."""
    if options.task == "translate":
        return []
    allowed = (*options.languages, UNDETERMINED) if options.languages else job.namesakes
    return [language for language in job.namesakes if language in allowed and _is_whole(job, language)]


def _is_whole(job: BatchJob, language: str) -> bool:
    return job.namesakes.get(language, {}).keys() == job.files.keys()


def _origin(options: Options) -> str:
    return f"the language of track {options.track}, channel {options.channel}"


def _is_noted(path: Location, options: Options) -> bool:
    try:
        return output_record.holds(resolved(path), digest_of(path.read_bytes()), _origin(options))
    except OSError:
        return False


def _track_language(job: BatchJob, options: Options) -> str | None:
    from stapes.audio.tracks import find_track

    media = describe_quietly(job.inputs[0])
    track = media and find_track(options.track, media.tracks)
    return tagged_language(track.language) if track else None


def _exists(path: Location) -> bool:
    try:
        return stamp_of(path).size is not None
    except OSError:
        return False


class _Folders:
    """Lists each folder once, so that the time grows with the library and not with its square."""

    def __init__(self) -> None:
        self._names: dict[Location, set[str]] = {}
        self._gaps: dict[Location, dict[tuple[NameGap, str], dict[str, str]]] = {}

    def holds(self, path: Location) -> bool:
        return path.path.name in self._listed(path.parent) if isinstance(path, Url) else _exists(path)

    def namesakes(self, job: BatchJob, gap: NameGap) -> dict[str, dict[str, Location]]:
        found = defaultdict[str, dict[str, Location]](dict)
        for format, path in job.files.items():
            for language, name in self._by_gap(path.parent).get((_folded(gap), format), {}).items():
                found[language][format] = path.parent / name
        return dict(found)

    def _by_gap(self, folder: Location) -> dict[tuple[NameGap, str], dict[str, str]]:
        """Return the folder's names by the rest of the name and the extension, and then by language."""
        if folder not in self._gaps:
            index = self._gaps[folder] = defaultdict(dict)
            for name in sorted(self._listed(folder)):
                stem, _, extension = name.rpartition(".")
                for tag in _TAG.finditer(stem):
                    if language := UNDETERMINED if tag[0] == UNDETERMINED else tagged_language(tag[0]):
                        gap = NameGap(stem[: tag.start()], stem[tag.end() :])
                        index[_folded(gap), extension.lower()][language] = name
        return self._gaps[folder]

    def _listed(self, folder: Location) -> set[str]:
        if folder not in self._names:
            self._names[folder] = set()
            with suppress(FileNotFoundError, NotADirectoryError):
                paths = folder.files("*").values() if isinstance(folder, Url) else Path(folder).iterdir()
                self._names[folder] = {path.name for path in paths}
        return self._names[folder]


def _folded(gap: NameGap) -> NameGap:
    """Return the name in one normal form, as macOS and its file shares change the form of accents."""
    import unicodedata

    return NameGap(*(unicodedata.normalize("NFC", os.path.normcase(part)) for part in gap))
