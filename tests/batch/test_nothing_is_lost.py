"""Random sequences of commands, kills and edits by hand, after which all of a user's bytes are there."""

import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import stapes
from stapes.cli import main
from tests.support.folders import KEPT, Echo, killed, record, result_of, write

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs fork and kill -9"),
    pytest.mark.filterwarnings("ignore::stapes.StapesWarning", "ignore:.*use of fork:DeprecationWarning"),
]
RECORDINGS = ["mon/a.wav", "mon/b.wav", "tue/a.wav", "tue/b.wav"]
FILES = ["out/a.txt", "out/b.txt", "out/a.srt", "mon/a.txt", "out/m.gguf"]


class Desk:
    """A folder, and what must not be lost from it."""

    def __init__(self, seed, models):
        self.random, self.models, self.serial = random.Random(seed), models, 0
        self.written, self.heard = set(), set()
        Path("out").mkdir()
        for name in RECORDINGS:
            self.record(name)

    def play(self, steps):
        for _ in range(steps):
            self.random.choices([self.run, self.kill, self.edit, self.record], [4, 3, 3, 1])[0]()
            self.check()

    def files(self):
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def unique(self):
        self.serial += 1
        return f"{self.serial:04}"

    def change(self, name, save, content):
        """What the user writes over is no longer wanted."""
        if Path(name).exists():
            self.written.discard(old := Path(name).read_bytes())
            self.heard -= {*re.findall(rb"(take\d+)/", old)}
        save(name, content)
        self.written.add(content)

    def record(self, name=None):
        self.change(name or self.random.choice(RECORDINGS), record, f"take{self.unique()} ".encode() * 4)

    def edit(self):
        path = Path(self.random.choice([*FILES, *sorted(Path().glob(f"*/{KEPT}/*"))[:2]]))
        before, line = path.read_bytes() if path.exists() else b"", f"edit{self.unique()}\n".encode()
        # The last keeps the file's size.
        self.change(path, write, self.random.choice([line, before + line, line + before[len(line) :]]))

    def command(self):
        choice = self.random.choice
        flags = f"--beam-size {choice('12')}"
        model = self.models / choice(["safetensors", "q8_0.gguf"])
        lines = [
            f"{choice(['mon', 'tue'])} -o out -f {choice(['txt', 'txt,srt'])} {flags}",
            f"{choice(['mon', 'tue'])} -o out {flags}",
            f"mon -o mon {flags}",
            f"{choice(RECORDINGS)} --output {choice(FILES + RECORDINGS)} {flags}",
            f"-m {model} --save {choice(FILES + RECORDINGS)}",
            f"convert {model} {choice(FILES)} --to gguf --force",
        ]
        if (line := choice([*lines, None])) is not None:
            return lambda: main(line.split())
        result, path = result_of(f"take{self.unique()}/0"), choice(FILES[:-1])  # a model's name is refused
        return lambda: stapes.write(result, path)

    def run(self):
        assert self.command()() in (None, 0, 2)

    def kill(self):
        killed(self.command(), at=self.random.randrange(70))

    def check(self):
        files = {path: data for path, data in self.files().items() if not re.search("resume|part", str(path))}
        assert not self.written - {*files.values()}, "a user's file is lost"
        takes = {path: {*re.findall(rb"(take\d+)/", data)} for path, data in files.items()}
        assert all(len(one) <= 1 for one in takes.values()), "two recordings are joined"
        heard = set().union(*takes.values())
        assert not self.heard - heard, "a recording's only transcript is lost"
        self.heard = heard
        copies = Counter(
            (path.parent, path.name[0], path.suffix, data)
            for path, data in files.items()
            if path.parent.name == KEPT and data
        )
        assert max(copies.values(), default=1) == 1, "copies pile up"


@pytest.fixture
def desk(stored, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("desk"))
    monkeypatch.setattr(stapes, "load", lambda *_, **__: Echo())
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the processes die, and not the machine
    return lambda seed: Desk(seed, stored)


@pytest.mark.parametrize("seed", range(5))
def test_every_byte_that_a_user_wrote_can_be_found(desk, seed):
    desk(seed).play(60)
    for folder in ("out", "mon"):
        assert main(["mon", "-o", folder]) == 0
    assert not list(Path().rglob("*.part*"))


def test_that_fails_if_any_file_is_taken_for_ours(desk, monkeypatch):
    monkeypatch.setattr("stapes.util.output_record.holds", lambda *_: True)
    with pytest.raises(AssertionError, match="is lost"):
        desk(0).play(60)


def test_a_kill_at_any_point_of_replacing_loses_nothing(desk):
    write("a.wav", "word")
    main(["a.wav", "-o", "."])  # imports
    for at in range(1000):
        mine = write("a.txt", f"edit {at}").read_bytes()
        was_killed = killed(lambda: main(["a.wav", "-o", "."]), at)
        assert mine in [path.read_bytes() for path in Path().rglob("a*.txt")]
        if not was_killed:
            break
    assert 10 < at < 999 and not list(Path().glob("*.part"))
