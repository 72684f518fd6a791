"""The default number of threads on the systems that have no sysfs."""

import ctypes
import os
from types import SimpleNamespace

import psutil
import pytest

from stapes.ops import machine

M2_PRO = {
    "hw.physicalcpu": b"\x0c",
    "hw.nperflevels": b"\x02",
    "hw.perflevel0.name": b"Performance",
    "hw.perflevel0.physicalcpu": b"\x08",
    "hw.perflevel1.name": b"Efficiency",
    "hw.perflevel1.physicalcpu": b"\x04",
}


@pytest.mark.parametrize(
    ("platform", "facts", "cores"),
    [("win32", {}, 6), ("darwin", M2_PRO, 8), ("darwin", {"hw.physicalcpu": b"\x04"}, 4), ("darwin", {}, 12)],
)
def test_second_threads_and_efficiency_cores_do_not_count(monkeypatch, tmp_path, platform, facts, cores):
    def sysctlbyname(name, value, *_):
        value.value = facts.get(name.decode(), b"")

    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 12)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 12 if logical else 6)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform=platform), raising=False)
    assert machine.usable_cores(tmp_path) == cores
