"""The install commands in hints fit how this copy was installed, and never ask an index for stapes."""

import json
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

import pytest

import stapes
from stapes.devices import installed
from stapes.devices.candidates import PREFERENCE, Candidate
from stapes.installation import install_extra, pip

METADATA = """\
Name: stapes
Requires-Dist: numpy>=2
Requires-Dist: jiwer>=4; extra == "eval"
Requires-Dist: stapes[eval]; extra == "train"
Requires-Dist: torch>=2.5; sys_platform != "win32" and extra == "train"
"""
PACKAGES = ["jiwer>=4", "torch>=2.5; sys_platform != 'win32'"]


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """A function from the record of an installation to what follows `pip install` in the hint."""
    (tmp_path / "METADATA").write_text(METADATA)
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))

    def hint(origin):
        if origin is not None:
            (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        return shlex.split(install_extra("train").partition("pip install")[2])

    return hint


def clone(folder):
    folder.mkdir()
    (folder / "pyproject.toml").touch()
    return folder


def test_a_clone_or_a_wheel_is_named_by_its_path(arguments, tmp_path):
    folder, wheel = clone(tmp_path / "Ann's clone"), tmp_path / "stapes-0.1.0-py3-none-any.whl"
    wheel.touch()
    assert arguments({"url": folder.as_uri(), "dir_info": {}}) == [f"{folder}[train]"]
    assert arguments({"url": folder.as_uri(), "dir_info": {"editable": True}}) == ["-e", f"{folder}[train]"]
    assert arguments({"url": wheel.as_uri(), "archive_info": {}}) == [f"{wheel}[train]"]


def test_a_repository_or_a_download_is_named_by_its_address(arguments):
    url = "https://example.org/stapes"
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "x"}
    assert arguments(origin) == [f"stapes[train] @ git+{url}@abc#subdirectory=x"]
    assert arguments({"url": f"{url}.whl", "archive_info": {}}) == [f"stapes[train] @ {url}.whl"]


def test_otherwise_the_packages_themselves_are_listed(arguments, tmp_path):
    assert arguments(None) == arguments(["damaged"]) == PACKAGES
    for folder in (tmp_path / "gone", clone(tmp_path / "$HOME")):
        assert arguments({"url": folder.as_uri(), "dir_info": {}}) == PACKAGES


def test_the_pip_is_that_of_this_python(arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/opt/env/bin/python")
    assert pip("install") == "/opt/env/bin/python -m pip install"
    (tmp_path / "INSTALLER").write_text("uv\n")
    assert pip("uninstall -y") == 'uv pip uninstall --python "/opt/env/bin/python"'


def test_a_hint_has_nothing_that_the_shells_of_windows_refuse(arguments, tmp_path, monkeypatch):
    """cmd.exe passes single quotes on, and PowerShell 5 has no &&."""
    arguments({"url": clone(tmp_path / "clone").as_uri(), "dir_info": {}})
    monkeypatch.setattr(installed, "runtime_builds", lambda: ["onnxruntime"])
    hints = [Candidate(*route).install_command for routes in PREFERENCE.values() for route in routes]
    assert [hint for hint in hints if re.search("'|&&", hint)] == []


def test_no_message_has_a_command_of_its_own_making():
    sources = (path for path in Path(stapes.__file__).parent.rglob("*.py") if path.name != "installation.py")
    pattern = re.compile(r"pip (un)?install\b")
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == []
