"""Running a command in a root that holds only what it is given, with no network and no environment."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GLIBC = (
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libmvec.so.1",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
)
# A user with no name, and so no home.
_BWRAP = ("bwrap", "--unshare-all", "--uid", "4321", "--die-with-parent", "--clearenv")
_BASICS = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/tmp")


def skip_without_namespaces():
    if sys.platform != "linux" or shutil.which("bwrap") is None:
        pytest.skip("needs Linux and bubblewrap")
    trial = subprocess.run([*_BWRAP, "--ro-bind", "/", "/", *_BASICS, "/bin/true"], capture_output=True)
    if trial.returncode:
        pytest.skip(f"namespaces are not allowed here: {os.fsdecode(trial.stderr).strip()}")


def loader_and_libraries():
    """The path of the dynamic loader, and the folder of the system's libraries."""
    listing = subprocess.run(["ldd", "/bin/true"], capture_output=True, text=True, check=True).stdout
    loader, libc = (Path(re.search(rf"/\S*/{name}\S*", listing)[0]) for name in ("ld-", "libc.so"))
    return loader, libc.parent


def bare_root(*readable, placed=(), writable=(), **variables):
    """The start of a command line. `placed` pairs a path with another that it is to have, read-only."""
    command = [*_BWRAP, *_BASICS]
    for path, place in [*((path, path) for path in readable), *placed]:
        command += ["--ro-bind", path, place]
    for path in writable:
        command += ["--bind", path, path]
    for name, value in variables.items():
        command += ["--setenv", name, value]
    return [*command, "--"]
