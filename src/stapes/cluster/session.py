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
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, NamedTuple, Self
from unittest import mock

from stapes.errors import OptionError, StapesError, missing_extra
from stapes.ops.machine import usable_cores
from stapes.options import LoadOptions

LOCAL = "local"

_CONNECT_TIMEOUT_S = 10
# More threads make one file quicker, but each does less. They are chosen so as to leave no core over.
_THREAD_CHOICES = (4, 3, 2, 1)


@contextmanager
def kept_local() -> Iterator[None]:
    """A cluster that is started in this block talks to no other host. Ray must not have been imported yet."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes it listen on loopback alone
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code in it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with mock.patch.dict(os.environ, settings):
        _import_ray()
        # Without a dashboard this process only gathers usage statistics. Even when those are off it asks
        # three clouds' metadata services who they are, and Ray has no setting against that.
        with ExitStack() as patched:
            try:
                patched.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            except (AttributeError, ImportError) as error:
                raise StapesError(
                    "--ray local: this version of Ray cannot be kept from contacting other hosts: "
                    "upgrade stapes, or start a cluster yourself and give --ray auto"
                ) from error
            yield


@contextmanager
def connected(address: str, threads: int | None) -> Iterator[None]:
    """`address` is "local", or whatever `ray.init` takes."""
    if address == LOCAL:
        cores = max(usable_cores(), threads or 1)
        with kept_local(), _session(address, num_cpus=cores, include_dashboard=False):
            yield
    else:
        _import_ray()
        _knock(address)
        with _session(address):
            yield


def _import_ray() -> None:
    try:
        import ray  # noqa: F401
    except ImportError as error:
        raise missing_extra("--ray", "ray", error) from error


def _knock(address: str) -> None:
    """Ray would keep trying for many minutes."""
    if address == "auto":
        return
    parts = re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d{1,5})", address)
    if parts is None or int(parts[2]) > 65535:
        raise OptionError(f"--ray takes local, auto, HOST:PORT or ray://HOST:PORT, not {address!r}")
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
            raise StapesError(f"--ray {address}: {' '.join(str(error).split()):.300}") from error
        if ours is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)  # Ray has put its own in place
        with redirect_stdout(io.StringIO()):  # where Ray tells at length what we tell in a line
            yield
    finally:
        ray.shutdown()


def node_resources() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


class Shape(NamedTuple):
    """What one worker takes of a node."""

    cpus: int
    gpus: int

    @classmethod
    def of(cls, options: LoadOptions, nodes: list[dict[str, float]]) -> Self:
        if options.device_kind not in ("auto", "cpu"):
            return cls(options.threads or 1, 1)
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
        return cls(options.threads or next(n for n in _THREAD_CHOICES if not any(c % n for c in cores)), 0)

    def room_in(self, nodes: list[dict[str, float]]) -> int:
        return sum(
            int(min(node.get("CPU", 0) // self.cpus, node.get("GPU", 0) if self.gpus else math.inf))
            for node in nodes
        )

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus > 1)}{' and a GPU' * self.gpus}"
