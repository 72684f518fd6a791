"""Finding, starting and talking to the daemon. There is one for each way of loading a model."""

import hashlib
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from stapes import errors

if TYPE_CHECKING:
    from multiprocessing.connection import _ConnectionBase

Connection: TypeAlias = "_ConnectionBase[Any, Any]"  # a socket's, or on Windows a pipe's

PROTOCOL = 1
BROKEN = (OSError, EOFError, AuthenticationError)
"""What a connection raises when the other side has gone."""
_START_TIMEOUT_S = 60.0
_POLL_S = 0.02


def send(connection: Connection, **message: Any) -> None:
    """Send a message as JSON. The connection's own `send` and `recv` would unpickle."""
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> dict[str, Any]:
    """Return the next message, or raise the error that it reports."""
    message: dict[str, Any] = json.loads(connection.recv_bytes())
    if "error" in message:
        raise getattr(errors, message["kind"], errors.StapesError)(message["error"])
    return message


def address_file_of(folder: Path, load_options: dict[str, Any]) -> Path:
    """Return the file in which the daemon for these keywords of `load` leaves its address and its key.

    Its name changes with an adapter that is trained again, and with an upgrade of stapes.
    """
    names = (load_options["model"], load_options.get("adapter"))
    paths = [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    stamps = [
        (str(file.resolve()), file.stat().st_mtime_ns) for file in (*files, Path(__file__)) if file.is_file()
    ]
    identity = json.dumps([PROTOCOL, load_options, stamps, os.environ.get("STAPES_ISA")], sort_keys=True)
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:12]}.card"


def connect(folder: Path, load_options: dict[str, Any]) -> Connection:
    """Connect to the daemon, and start it if there is none. It answers once its model is loaded."""
    address_file, deadline = address_file_of(folder, load_options), time.monotonic() + _START_TIMEOUT_S
    process = None
    while (connection := _try_connect(address_file)) is None:
        if process is None:
            ask_all(folder, "quit")  # two models need not both take memory
        # It ends at once, and without an error, if an earlier one has not quite gone.
        if process is None or process.poll() == 0:
            process = _start(address_file, load_options)
        if process.poll() or time.monotonic() > deadline:
            said = address_file.with_suffix(".log").read_text(encoding="utf-8", errors="replace").strip()
            reason = said.rpartition("\n")[2] or "it does not answer"
            raise errors.ModelError(f"the background process did not start: {reason}")
        time.sleep(_POLL_S)
    return connection


def ask_all(folder: Path, request: str) -> list[dict[str, Any]]:
    """Send `status` or `quit` to every daemon, and return the answers. Running dictations finish first."""
    answers = []
    for address_file in folder.glob("*.card"):
        if (connection := _try_connect(address_file)) is not None:
            with connection, suppress(*BROKEN):
                send(connection, request=request)
                answers.append(receive(connection))
    return answers


def _try_connect(address_file: Path) -> "Connection | None":
    try:
        written = json.loads(address_file.read_bytes())
        return Client(written["address"], authkey=bytes.fromhex(written["key"]))
    except (*BROKEN, ValueError, KeyError):
        return None


def _start(address_file: Path, load_options: dict[str, Any]) -> "subprocess.Popen[bytes]":
    arguments, flags = (str(address_file), json.dumps(load_options)), 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with address_file.with_suffix(".log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "stapes.dictation.daemon", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            start_new_session=True,
            creationflags=flags,
        )
