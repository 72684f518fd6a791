"""The cache stays where the docs say that it is."""

import sys
from pathlib import Path

import platformdirs
import pytest
from platformdirs import macos, unix, windows

from stapes.util.dirs import cache_folder, state_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="describes each system with POSIX paths")


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    for name in ("STAPES_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("system", "folder"),
    [
        (unix.Unix, "/home/ann/.cache/stapes"),
        (macos.MacOS, "/home/ann/Library/Caches/stapes"),
        (windows.Windows, "/AppData/Local/stapes"),
    ],
)
def test_each_systems_folder(monkeypatch, system, folder):
    monkeypatch.setattr("stapes.util.dirs._on_linux", lambda *_: None)
    monkeypatch.setattr(platformdirs, "PlatformDirs", system)
    monkeypatch.setattr(windows, "get_win_folder", lambda name: "/AppData/Local")
    assert cache_folder() == Path(folder)


@pytest.mark.parametrize("base", ["", "/scratch", "/scratch/", "relative"])
def test_the_quick_way_agrees_with_platformdirs(monkeypatch, base):
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, base)
    assert cache_folder() == platformdirs.user_cache_path("stapes")
    assert state_folder() == platformdirs.user_state_path("stapes")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the quick way")
def test_the_plain_case_imports_nothing(monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    assert (cache_folder(), state_folder()) == (
        Path("/home/ann/.cache/stapes"),
        Path("/home/ann/.local/state/stapes"),
    )


def test_variables_move_it(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/scratch")
    assert cache_folder() == Path("/scratch/stapes")
    monkeypatch.setenv("STAPES_CACHE", "here")
    assert cache_folder() == Path("here")


@pytest.mark.parametrize("folder", [cache_folder, state_folder])
def test_a_user_with_no_home_gets_a_private_temporary_folder(monkeypatch, tmp_path, folder):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert folder().parent.parent == tmp_path
    assert folder().parent.stat().st_mode & 0o077 == 0
