"""What has been done of one job, as lines of JSON that are only ever appended.

Each line stands alone: it has the format's version, a digest of the input and the settings, and the span
that it covers. So a reader can pass over a torn line, or one from another run, and no lock is needed.
A line of a later format is refused, as this run would end by removing it.
A store cannot append, so there the file is one line, written when the job is finished.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from stapes.batch.jobs import BatchJob
from stapes.batch.resume_keys import ResumeKeys
from stapes.errors import OutputError
from stapes.results import Segment, Word
from stapes.util.files import open_private
from stapes.util.storage import Location, Url, stamp_of

FORMAT_VERSION = 1


class SavedSpan(NamedTuple):
    """The transcript of a span of the recording."""

    from_s: float
    to_s: float
    language: str | None
    segments: Sequence[Segment]
    warnings: Sequence[str] = ()
    language_probability: float | None = None


def join_spans(spans: Sequence[SavedSpan]) -> SavedSpan:
    """Return as one span those that follow each other without a gap."""
    return spans[-1]._replace(
        from_s=spans[0].from_s,
        segments=[segment for span in spans for segment in span.segments],
        warnings=[*dict.fromkeys(message for span in spans for message in span.warnings)],
    )


class Journal:
    def __init__(self, folder: Location, job: BatchJob, keys: ResumeKeys) -> None:
        self._job, self._keys = job, keys
        # Named by the outputs alone, so that a run with other settings clears away this one's lines too.
        names = [_relative(path, folder) for path in sorted(job.files.values(), key=str)]
        self._path = folder / f"{_digest(repr(names))}.jsonl"

    def add_span(self, span: SavedSpan) -> None:
        if isinstance(self._path, Path):
            segments = [dataclasses.asdict(one, dict_factory=_without_unset) for one in span.segments]
            self._append({"part": span._asdict() | {"segments": segments}})

    def add_finish(self, language: str | None) -> None:
        """`language` is that of the text, which the files' names may hold."""
        self._append({"finished": self._stamps(language), "language": language})

    def is_finished(self) -> bool:
        """Return whether the outputs were written, and are still as they were."""
        for entry in self._read("finished"):
            with suppress(OSError):
                if entry["finished"] == self._stamps(entry.get("language")):
                    return True
        return False

    def longest_span(self, from_s: float) -> SavedSpan | None:
        """Return as much as the saved spans cover without a gap from `from_s` on, joined into one."""
        if isinstance(self._path, Url):
            return None
        by_end: dict[float, SavedSpan] = {}
        for entry in self._read("part"):
            with suppress(KeyError, TypeError):  # a damaged line is as good as a lost one
                segments = [_segment(one) for one in entry["part"]["segments"]]
                span = SavedSpan(**entry["part"] | {"segments": segments})
                if span.from_s < span.to_s and (span.from_s == from_s or span.from_s in by_end):
                    by_end.setdefault(span.to_s, span)
        if not by_end:
            return None
        chain = [by_end[max(by_end)]]
        while chain[-1].from_s != from_s:
            chain.append(by_end[chain[-1].from_s])
        return join_spans(chain[::-1])

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._path.unlink()

    @cached_property
    def _key(self) -> str:
        return _digest(self._keys.key(self._job))

    @cached_property
    def _earlier_keys(self) -> list[str]:
        return [*map(_digest, self._keys.earlier_keys(self._job))]

    def _has_key(self, key: object) -> bool:
        can_resume = self._keys.fingerprint(self._job) is not None
        return can_resume and (key == self._key or key in self._earlier_keys)

    def _stamps(self, language: str | None) -> list[list[object]]:
        outputs = sorted(self._job.in_language(language).files.values(), key=str)
        # A store that gives no version is saved with "" for it.
        return [[size, "" if version is None else version] for size, version in map(stamp_of, outputs)]

    def _append(self, entry: dict[str, object]) -> None:
        heading = {"format_version": FORMAT_VERSION, "key": self._key}
        # The line break comes first, to set this line apart from a torn one. Scores may be NumPy's numbers.
        line = "\n" + json.dumps(heading | entry, default=lambda number: number.item())
        if isinstance(self._path, Url):
            self._path.write_bytes(line.encode())
        else:
            with open_private(self._path) as file:
                file.write(line.encode())

    def _read(self, kind: str) -> Iterator[dict[str, Any]]:
        """Yield this job's lines that have the field `kind`."""
        with suppress(FileNotFoundError):
            for line in self._path.read_bytes().split(b"\n"):
                try:
                    entry = json.loads(line)
                except ValueError:
                    continue
                if isinstance(entry, dict):
                    self._check_version(version := entry.get("format_version"))
                    if kind in entry and version == FORMAT_VERSION and self._has_key(entry.get("key")):
                        yield entry

    def _check_version(self, version: object) -> None:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise OutputError(
                f"{self._path}: the resume state has format version {version}, and this stapes reads up to "
                f"version {FORMAT_VERSION}: upgrade stapes, or remove the folder to start afresh"
            )


def _relative(output: Location, folder: Location) -> str:
    if isinstance(output, Url):
        return output.removeprefix(str(folder.parent))
    return os.path.relpath(os.path.realpath(output), folder)


def _without_unset(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None or name == "words"}


def _segment(fields: dict[str, Any]) -> Segment:
    words = None if fields["words"] is None else tuple(Word(**word) for word in fields["words"])
    fields.update(tokens=tuple(fields["tokens"]), words=words)
    return Segment(**fields)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
