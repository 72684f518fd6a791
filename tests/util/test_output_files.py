"""Drafts, the record of outputs, and runs that write at once."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import stapes
from stapes.cli import main
from stapes.util import output_record
from stapes.util.dirs import state_folder
from stapes.util.drafts import draft_folder, remove_stale_drafts
from stapes.util.files import write_atomically
from stapes.util.output_files import Provenance, write_bytes
from tests.support.folders import kept, names, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and kill -9")

WRITER = """
import sys
from pathlib import Path
from stapes.util.drafts import draft_folder
from stapes.util.files import write_atomically
with write_atomically(Path("file")), draft_folder(Path()) as folder:
    (folder / "weights").touch()
    print(flush=True)
    sys.stdin.read()
"""
KILLED_IN_FSYNC = """
import os, sys, stapes
os.fsync = lambda _: os.kill(os.getpid(), 9)
stapes.load(sys.argv[1], threads=1)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


def test_drafts_are_private_and_what_they_become_is_not():
    before = os.umask(0o027)
    try:
        with write_atomically(Path("file")), draft_folder(Path()) as draft:
            assert [path.stat().st_mode & 0o077 for path in Path().iterdir()] == [0, 0, 0]
            draft.rename("folder")
    finally:
        os.umask(before)
    assert {name: Path(name).stat().st_mode & 0o777 for name in names()} == {"file": 0o640, "folder": 0o750}


def test_drafts_go_once_their_process_has_and_not_before():
    write(".mine.part", "")
    with subprocess.Popen(
        [sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        remove_stale_drafts(Path())
        assert len(names()) == 4
        writer.kill()
    remove_stale_drafts(Path())
    assert names() == [".mine.part"]


@pytest.mark.parametrize("then", ["load", "remove"])
def test_the_draft_of_a_killed_packing_is_removed(stored, monkeypatch, then):
    monkeypatch.setenv("STAPES_CACHE", "cache")
    monkeypatch.setenv("HF_HUB_CACHE", "hub")
    assert subprocess.run([sys.executable, "-c", KILLED_IN_FSYNC, "q8_0.gguf"]).returncode == -9
    assert len(list(Path("cache").rglob("*.part"))) == 1
    stapes.load("safetensors", threads=1) if then == "load" else main(
        ["models", "remove", "--all", "--packed"]
    )
    assert not list(Path("cache").rglob("*.part"))


def test_the_draft_of_a_killed_conversion_is_not_in_the_next_ones_way(stored):
    write("model/.stapes-0123456789ab.part/model.safetensors", "half")
    stapes.convert("q8_0.gguf", "model", to="safetensors")
    assert not list(Path("model").glob(".*"))


@pytest.mark.filterwarnings("ignore::stapes.StapesWarning")
def test_writers_that_race_for_one_name_lose_nothing():
    texts = [b"%d" % number for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write_bytes(Path("t.txt"), text, Provenance(text.decode())), texts))
    assert sorted([*kept(), Path("t.txt").read_bytes()]) == sorted(texts)


def test_the_record_is_bounded_keeps_the_newest_and_names_nothing(monkeypatch):
    monkeypatch.setattr(output_record, "_MOST_LINES", 4)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for number in range(3000):
        output_record.add(Path("secret.txt"), str(number), "secret.wav")
        assert output_record.holds(Path("secret.txt"), str(number), "secret.wav")
    assert not output_record.holds(Path("secret.txt"), "2999", "other.wav")
    stored = b"".join(path.read_bytes() for path in state_folder().glob("outputs-v1/*"))
    assert 256 * 2 <= len(stored.splitlines()) <= 256 * 4 and b"secret" not in stored
