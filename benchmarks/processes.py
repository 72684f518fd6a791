"""Child processes that run an engine, and that use no CPU while another is being timed."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from common import HERE
from peers import Engine

# A child's peak memory starts from its parent's, so a bare interpreter of under 10 MB stands between.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss}")
sys.exit(bool(status))
"""


class EngineError(Exception):
    """An engine's process failed. The message ends with what it printed."""


@dataclass(frozen=True)
class Reply:
    seconds: float
    text: str
    segments: int | None
    peak_mb: float
    about: dict[str, Any]


class Worker:
    """An engine with its model loaded. It is suspended between requests, as idle threads may spin."""

    def __init__(self, engine: Engine, threads: int) -> None:
        self._name = engine.name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        self._process = subprocess.Popen(
            _worker_command(engine, threads),
            env=os.environ | engine.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )

    def transcribe(
        self,
        audio: Path,
        *,
        language: str,
        beam_size: int,
        timestamps: bool | None = None,
        limit_s: float | None = None,
    ) -> Reply:
        """Transcribe the samples in a .npy file. After a TimeoutError the worker is of no further use."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        request = {
            "audio": str(audio),
            "language": language,
            "beam_size": beam_size,
            "timestamps": timestamps,
        }
        with running(self._process):
            if self._process.poll() is None:
                requests.write(json.dumps(request).encode() + b"\n")
            if not select.select([replies], [], [], limit_s)[0]:
                raise TimeoutError
            line = replies.readline()
        if not line:
            raise EngineError(f"{self._name} ended with status {self._process.wait()}:\n{self.log()[-2000:]}")
        return Reply(**json.loads(line))

    def log(self) -> str:
        """Return what the engine has printed."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process, self._log:
            self._process.kill()


@contextmanager
def running(process: subprocess.Popen[bytes]) -> Iterator[None]:
    process.send_signal(signal.SIGCONT)
    try:
        yield
    finally:
        process.send_signal(signal.SIGSTOP)


@contextmanager
def busy_core() -> Iterator[None]:
    """Keep one of our cores busy with another process."""
    # It ends with its parent, in case that is killed.
    spin = (
        "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: sum(range(9999))"
    )
    with subprocess.Popen([sys.executable, "-IS", "-c", spin], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
            process.stdout.readline()
            yield
        finally:
            process.kill()


def run_whole(engine: Engine, threads: int, wav: Path) -> Reply:
    """Time a process from its start to its exit, as it transcribes one English file greedily."""
    command: Sequence[str | Path]
    shared = ("--language", "en", "--beam-size", "1", "--threads", str(threads))
    if engine.name == "stapes":
        command = (engine.python, "-m", "stapes", wav, "--model", engine.model, *shared)
    elif engine.program:
        flags = ("--flash-attn", "--no-gpu", "--no-timestamps", "--no-prints")
        command = (engine.program, "--file", wav, "--model", engine.model, *shared, *flags)
    else:
        command = (*_worker_command(engine, threads), wav)
    return run_measured(engine.name, command, engine.environment)


def run_measured(
    name: str, command: Sequence[str | Path], environment: dict[str, str] | None = None
) -> Reply:
    """Run a command, named by its program's path, and return its time, peak memory and output."""
    done = subprocess.run(
        [sys.executable, "-IS", "-c", LAUNCHER, *command],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise EngineError(f"{name} failed:\n{done.stderr[-2000:]}")
    text, _, usage = done.stdout.rstrip().rpartition("\n")
    seconds, kibibytes = map(float, usage.split())
    return Reply(seconds, text.strip(), None, kibibytes * 1024 / 1e6, {})


def _worker_command(engine: Engine, threads: int) -> tuple[str | Path, ...]:
    return engine.python, HERE / "worker.py", engine.name, engine.model, str(threads)
