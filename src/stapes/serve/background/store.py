"""Jobs and their transcripts in SQLite: in a folder that the operator names, or else only in memory.

A job's recordings are on disk before its row is, and go only after its outcome is. So a kill at any moment
leaves at worst a file without a job, which the next start removes.
"""

import dataclasses
import json
import os
import re
import shutil
import sqlite3
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from stapes.batch.journal import SavedSpan
from stapes.errors import StapesError
from stapes.results import Result
from stapes.serve.jobs import Upload
from stapes.serve.requests import TranscriptionRequest
from stapes.util.files import open_private

FORMAT_VERSION = 1
DATABASE, RECORDINGS = "jobs.sqlite", "recordings"

_RECORDING = re.compile(r"(job_[0-9a-f]{32})\.\d+")
_SETTINGS = """
PRAGMA locking_mode = EXCLUSIVE;  -- one server for a folder; the lock ends with the process
PRAGMA journal_mode = TRUNCATE;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA foreign_keys = ON;
"""
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY, job TEXT NOT NULL);
-- Each `result` and `span` is JSON, compressed with zlib.
CREATE TABLE IF NOT EXISTS results (id TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, result BLOB);
CREATE TABLE IF NOT EXISTS spans (id TEXT REFERENCES jobs ON DELETE CASCADE, span BLOB);
CREATE INDEX IF NOT EXISTS spans_of_job ON spans (id);
-- A row for each run of a job that has neither ended nor saved a span. A crash leaves it there.
CREATE TABLE IF NOT EXISTS runs (id TEXT REFERENCES jobs ON DELETE CASCADE);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(kw_only=True)
class Job:
    id: str
    owner: str | None
    """The digest of the key that made it."""
    request: TranscriptionRequest
    file_names: list[str]
    created_at: float
    finished_at: float | None = None
    status: Literal["queued", "running", "completed", "failed", "cancelled"] = "queued"
    done_s: float = 0.0
    total_s: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: tuple[int, str, str, str | None] | None = None
    """The arguments of the `ApiError` with which it failed."""


_JOB, _RESULT, _SPAN = TypeAdapter(Job), TypeAdapter(Result), TypeAdapter(SavedSpan)


class JobStore:
    """Any thread may use it. Trouble with the disk raises OSError."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        # A folder of our own is private, whatever the operator's is. Its files are named by the jobs' ids.
        self._recordings_folder = folder and folder / RECORDINGS
        self._lock = threading.Lock()
        try:
            self._database = _open(folder)
            rows = self._rows("SELECT job FROM jobs ORDER BY rowid")
            self.found = [_JOB.validate_python(json.loads(text)) for text in rows]
            """The jobs of earlier servers, the oldest first."""
            self.crashes = Counter[str](self._rows("SELECT id FROM runs"))
            """By a job's id, how many servers in a row have died while it ran, before it saved anything."""
            self._remove_orphans()
        except (OSError, sqlite3.Error, ValueError) as error:
            raise StapesError(f"{folder}: cannot keep jobs there: {_cause(error)}") from None

    def add(self, job: Job, uploads: Sequence[Upload]) -> None:
        """Keep a new job. Only a folder takes its recordings too."""
        try:
            for path, upload in zip(self._recordings(job), uploads, strict=False):
                with open_private(path) as file:
                    shutil.copyfileobj(upload.rewound(), file)
                    file.flush()
                    os.fsync(file.fileno())
            if self._recordings_folder:
                _sync_folder(self._recordings_folder)
            with self._transaction() as database:
                database.execute("INSERT INTO jobs VALUES (?, ?)", (job.id, _json(job)))
        except OSError:
            self._remove_recordings(job)
            raise

    def open_recordings(self, job: Job, files: ExitStack) -> list[Upload]:
        paths = zip(self._recordings(job), job.file_names, strict=True)
        return [Upload(files.enter_context(path.open("rb")), name) for path, name in paths]

    def begin_run(self, job: Job) -> None:
        if self.folder:
            with self._transaction() as database:
                database.execute("INSERT INTO runs VALUES (?)", (job.id,))

    def end_runs(self, job: Job) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM runs WHERE id = ?", (job.id,))

    def add_span(self, job: Job, span: SavedSpan) -> None:
        """Keep the transcript up to the span's end, if there is a folder from which to go on."""
        if self.folder:
            with self._transaction() as database:
                database.execute("INSERT INTO spans VALUES (?, ?)", (job.id, _packed(span._asdict())))
                database.execute("DELETE FROM runs WHERE id = ?", (job.id,))
                _update(database, dataclasses.replace(job, status="queued", done_s=span.to_s))

    def spans(self, job: Job) -> list[SavedSpan]:
        rows = self._rows("SELECT span FROM spans WHERE id = ? ORDER BY rowid", job.id)
        return [_SPAN.validate_python(_unpacked(data)) for data in rows]

    def finish(self, job: Job, result: Result | None) -> None:
        packed = result and _packed(result)
        with self._transaction() as database:
            database.execute("DELETE FROM spans WHERE id = ?", (job.id,))
            database.execute("DELETE FROM runs WHERE id = ?", (job.id,))
            database.execute("INSERT INTO results VALUES (?, ?)", (job.id, packed))
            _update(database, job)
        self._remove_recordings(job)

    def result(self, job: Job) -> Result | None:
        """Return a completed job's transcript, unless it has just been deleted."""
        rows = self._rows("SELECT result FROM results WHERE id = ?", job.id)
        return _RESULT.validate_python(_unpacked(rows[0])) if rows else None

    def delete(self, job: Job) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM jobs WHERE id = ?", (job.id,))
        self._remove_recordings(job)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.DatabaseError as error:
            raise OSError(None, str(error)) from None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as database:
            return [value for (value,) in database.execute(query, values)]

    def _recordings(self, job: Job) -> list[Path]:
        folder = self._recordings_folder
        return [folder / f"{job.id}.{n}" for n in range(len(job.file_names))] if folder else []

    def _remove_recordings(self, job: Job) -> None:
        for path in self._recordings(job):
            with suppress(OSError):  # the next start tries again
                path.unlink()

    def _remove_orphans(self) -> None:
        unfinished = {job.id for job in self.found if job.finished_at is None}
        for path in self._recordings_folder.iterdir() if self._recordings_folder else ():
            if (ours := _RECORDING.fullmatch(path.name)) and ours[1] not in unfinished:
                path.unlink()


def _open(folder: Path | None) -> sqlite3.Connection:
    if folder:
        open_private(folder / DATABASE).close()  # SQLite gives its journal the same mode
        (folder / RECORDINGS).mkdir(0o700, exist_ok=True)
    database = sqlite3.connect(folder / DATABASE if folder else ":memory:", 0, check_same_thread=False)
    with ExitStack() as on_failure:
        on_failure.callback(database.close)
        ((version,),) = database.execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{DATABASE} has format version {version}, and this stapes reads up to version "
                f"{FORMAT_VERSION}: upgrade stapes, or name another folder"
            )
        database.executescript(_SETTINGS + _SCHEMA)
        on_failure.pop_all()
    return database


def _cause(error: Exception) -> str:
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
        return "another server is using it"
    if isinstance(error, sqlite3.Error):
        return f"{DATABASE}: {error}"
    if isinstance(error, ValidationError | json.JSONDecodeError):  # the message may quote a request
        return f"{DATABASE} is damaged"
    return getattr(error, "strerror", None) or str(error)


def _update(database: sqlite3.Connection, job: Job) -> None:
    database.execute("UPDATE jobs SET job = ? WHERE id = ?", (_json(job), job.id))


def _json(value: object) -> str:
    # Besides dataclasses there are only NumPy's numbers.
    return json.dumps(value, default=lambda one: vars(one) if dataclasses.is_dataclass(one) else one.item())


def _packed(value: object) -> bytes:
    return zlib.compress(_json(value).encode())


def _unpacked(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))


def _sync_folder(folder: Path) -> None:
    """Make the names of new files outlive a power cut. Windows has no such call, and needs none."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
