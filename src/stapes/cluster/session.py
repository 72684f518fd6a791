"""Starting a Ray cluster on this machine, or joining one, and sizing a worker for it."""

import io
import logging
import math
import os
import re
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple, Self

from stapes.errors import OptionError, StapesError, missing_extra
from stapes.ops.machine import usable_cores
from stapes.options import LoadOptions

LOCAL = "local"

_CONNECT_TIMEOUT_S = 10
_NO_SUCH_PORT = 1 << 16
# More threads make one file quicker, but each does less. They are chosen so as to leave no core over.
_THREAD_CHOICES = (4, 3, 2, 1)


@contextmanager
def kept_local() -> Iterator[dict[str, Any]]:
    """Yield the keywords of `ray.init` with which a cluster started in this block talks to no other host.

    Ray must not have been imported yet.
    """
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes it listen on loopback alone
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code in it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        _import_ray()
        # Even with no dashboard and no usage statistics, Ray starts its API server, which asks three clouds'
        # metadata services who they are. It goes on without that server if it cannot bind the port.
        yield {"include_dashboard": False, "dashboard_port": _NO_SUCH_PORT}
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)


@contextmanager
def connected(address: str, threads: int | None) -> Iterator[None]:
    """Start or join a cluster for this block. `address` is "local", or whatever `ray.init` takes."""
    if address == LOCAL:
        cores = max(usable_cores(), threads or 1)
        with kept_local() as settings, _session(address, num_cpus=cores, **settings):
            yield
    else:
        _import_ray()
        _check_reachable(address)
        with _session(address):
            yield


def _import_ray() -> None:
    try:
        import ray  # noqa: F401
    except ImportError as error:
        raise missing_extra("`ray`", "ray", error) from error


def _check_reachable(address: str) -> None:
    """Raise at once if nothing listens there, since Ray would keep trying for many minutes."""
    if address == "auto":
        return
    parts = re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d{1,5})", address)
    if parts is None or int(parts[2]) > 65535:
        raise OptionError(f"`ray` takes local, auto, HOST:PORT or ray://HOST:PORT, not {address!r}")
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise StapesError(f"{address}: no Ray cluster answers there: {error.strerror or error}") from error


@contextmanager
def _session(address: str, **settings: Any) -> Iterator[None]:
    import ray

    ours = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **settings)
        except Exception as error:
            raise StapesError(f"`ray` {address}: {' '.join(str(error).split()):.300}") from error
        if ours is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)  # Ray has put its own in place
        with redirect_stdout(io.StringIO()):  # where Ray tells at length what we tell in a line
            yield
    finally:
        ray.shutdown()


def node_resources() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


class WorkerResources(NamedTuple):
    """What one worker takes of a node."""

    cpus: int
    gpus: int

    @classmethod
    def of(cls, options: LoadOptions, nodes: list[dict[str, float]]) -> Self:
        if options.device_kind not in ("auto", "cpu"):
            return cls(options.threads or 1, 1)
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
        return cls(options.threads or next(n for n in _THREAD_CHOICES if not any(c % n for c in cores)), 0)

    def capacity(self, nodes: list[dict[str, float]]) -> int:
        """Return how many such workers the nodes hold."""
        return sum(
            int(min(node.get("CPU", 0) // self.cpus, node.get("GPU", 0) if self.gpus else math.inf))
            for node in nodes
        )

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus > 1)}{' and a GPU' * self.gpus}"
