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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stapes.errors import OutputError
from stapes.results import Segment, Word
from stapes.util.storage import Url

FORMAT_VERSION = 1


class Part(NamedTuple):
    """The transcript of a span of the recording."""

    from_s: float
    to_s: float
    language: str | None
    segments: Sequence[Segment]


class Journal:
    def __init__(self, folder: Path | Url, outputs: Iterable[Path | Url], key: str) -> None:
        """`key` is everything that must be the same for earlier work to count."""
        self._outputs = sorted(outputs, key=str)
        # Named by the outputs alone, so that a run with other settings clears away this one's lines too.
        names = [_relative(path, folder) for path in self._outputs]
        self._path = folder / f"{_digest(repr(names))}.jsonl"
        self._heading = {"format_version": FORMAT_VERSION, "key": _digest(key)}

    def add_part(self, part: Part) -> None:
        if isinstance(self._path, Path):
            segments = [dataclasses.asdict(segment) for segment in part.segments]
            self._append({"part": part._asdict() | {"segments": segments}})

    def add_finish(self) -> None:
        self._append({"finished": self._stamps()})

    def is_finished(self) -> bool:
        """Whether the outputs were written, and are still as they were."""
        recorded = list(self._read("finished"))
        try:
            return bool(recorded) and self._stamps() in recorded
        except OSError:
            return False

    def longest_part(self, from_s: float) -> Part | None:
        """As much as the parts cover without a gap from `from_s` on."""
        if isinstance(self._path, Url):
            return None
        by_end: dict[float, Part] = {}
        for fields in self._read("part"):
            with suppress(KeyError, TypeError):  # a damaged line is as good as a lost one
                part = Part(**fields | {"segments": [_segment(one) for one in fields["segments"]]})
                if part.from_s < part.to_s and (part.from_s == from_s or part.from_s in by_end):
                    by_end.setdefault(part.to_s, part)
        if not by_end:
            return None
        chain = [by_end[max(by_end)]]
        while chain[-1].from_s != from_s:
            chain.append(by_end[chain[-1].from_s])
        return chain[0]._replace(from_s=from_s, segments=[s for part in chain[::-1] for s in part.segments])

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._path.unlink()

    def _stamps(self) -> list[list[object]]:
        return [
            [*path.stamp()]
            if isinstance(path, Url)
            else [(status := path.stat()).st_size, status.st_mtime_ns]
            for path in self._outputs
        ]

    def _append(self, entry: dict[str, object]) -> None:
        # The line break comes first, to set this line apart from a torn one. Scores may be NumPy's numbers.
        line = "\n" + json.dumps(self._heading | entry, default=lambda number: number.item())
        if isinstance(self._path, Url):
            self._path.write_bytes(line.encode())
            return
        for last_try in (False, True):
            self._path.parent.mkdir(exist_ok=True)
            try:
                with self._path.open("ab") as file:
                    file.write(line.encode())
                return
            except FileNotFoundError:  # another run has just removed the empty folder
                if last_try:
                    raise

    def _read(self, kind: str) -> Iterator[Any]:
        with suppress(FileNotFoundError):
            for line in self._path.read_bytes().split(b"\n"):
                try:
                    entry = json.loads(line)
                except ValueError:
                    continue
                if isinstance(entry, dict):
                    self._check_version(entry.get("format_version"))
                    if kind in entry and self._heading.items() <= entry.items():
                        yield entry[kind]

    def _check_version(self, version: object) -> None:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise OutputError(
                f"{self._path}: the resume state has format version {version}, and this stapes reads up to "
                f"version {FORMAT_VERSION}: upgrade stapes, or remove the folder to start afresh"
            )


def _relative(output: Path | Url, folder: Path | Url) -> str:
    if isinstance(output, Url):
        return output.removeprefix(str(folder.parent))
    return os.path.relpath(os.path.realpath(output), folder)


def _segment(fields: dict[str, Any]) -> Segment:
    words = None if fields["words"] is None else tuple(Word(**word) for word in fields["words"])
    fields.update(tokens=tuple(fields["tokens"]), words=words)
    return Segment(**fields)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
