"""What Tab offers, and that it does so in the real shells."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stapes.cli import main
from stapes.cli.command_names import COMMANDS
from stapes.cli.commands import find_command
from stapes.cli.completer import offers
from tests.support.waiting import PATIENCE_S

# What is typed before Tab, and the words that stapes then gets.
TYPED = {
    "stapes fine": ["finetune"],
    "stapes my": ["my talk.mp4"],
    "stapes talks/a.wav --langu": ["talks/a.wav", "--language"],
    "stapes talks/a.wav --language=fren": ["talks/a.wav", "--language=french"],
    "stapes convert tur": ["convert", "turbo"],
    "stapes serve --vad si": ["serve", "--vad", "silero"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("talks").mkdir()
    for name in ("my talk.mp4", "tiny.gguf", "talks/a.wav", ".hidden"):
        Path(name).touch()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t", "transcribe talks/ tiny.gguf"),
        ("a.wav t", "talks/ tiny.gguf"),
        ("a.wav --exact talks/", "talks/a.wav"),
        ("a.wav .h", ".hidden"),
        ("--model tin", "tiny tiny.en tiny.gguf"),
        ("-o t", "talks/"),
        ("--output_format srt,v", "srt,vtt"),
        ("--language en,spa", "en,spanish"),
        ("--language yu", "yue"),
        ("--task ", "transcribe translate"),
        ("--device=c", "--device=cpu --device=cuda --device=coreml"),
        ("--ray ", "local auto"),
        ("--beam-size ", ""),
        ("--no-ti", "--no-timestamps"),
        ("-- --", ""),
        ("convert --to g", "gguf ggml"),
        ("convert --quantize q5", "q5_0 q5_k"),
        ("convert --to gguf tiny tin", "tiny.gguf"),
        ("convert tiny x.gguf t", ""),
        ("models ", "list download remove"),
        ("models remove base sm", "small small.en"),
        ("eval --data t", "talks/ tiny.gguf"),
        ("doctor ", "-h --help --json"),
        ("completion z", "zsh"),
    ],
)
def test_offers(line, expected):
    *words, begun = line.split(" ")
    assert set(offers(words, begun)) == set(expected.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_offered(name):
    assert name in offers([], "")
    assert offers([name], "-").keys() == find_command([name])[0].make_parser().flags.keys()


@pytest.fixture
def environment(shell, tmp_path_factory, capsys):
    """A home with the shell's script, and a `stapes` that completes as ours does but only notes its words."""
    if not shutil.which(shell) or os.name != "posix":
        pytest.skip(f"needs {shell}")
    home = tmp_path_factory.mktemp("home")
    assert main(["completion", shell]) == 0
    (home / "script").write_text(capsys.readouterr().out)
    (home / "stapes").write_text(
        f'#!/bin/sh\n[ -n "$_ARGCOMPLETE" ] && exec {shlex.quote(sys.executable)} -m stapes\n'
        'IFS="|"; echo "$*" >> ~/words\n'
    )
    (home / "stapes").chmod(0o755)
    own = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "ZDOTDIR"))}
    return own | {"HOME": str(home), "PATH": f"{home}:{os.environ['PATH']}", "TERM": "xterm"}


@pytest.mark.parametrize(
    ("shell", "flags", "setup"),
    [("bash", ["--norc"], ""), ("zsh", ["-f"], "autoload -U compinit; compinit -u -D; ")],
)
def test_tab_in_a_terminal(shell, flags, setup, environment):
    keyboard, terminal = os.openpty()
    keys = f"{setup}source ~/script\n" + "".join(f"{line}\t\n" for line in TYPED) + "exit\n"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        [shell, *flags, "-i"], env=environment, start_new_session=True, **streams
    ) as process:
        try:
            os.write(keyboard, keys.encode())
            process.wait(PATIENCE_S)
        finally:
            process.kill()
            os.close(terminal)
            os.close(keyboard)
    lines = Path(environment["HOME"], "words").read_text().splitlines()
    assert [line.split("|") for line in lines] == list(TYPED.values())


@pytest.mark.parametrize("shell", ["fish"])
def test_fish(shell, environment):
    script = "source ~/script; for line in $argv; complete --do-complete $line; end"
    done = subprocess.run(
        [shell, "-N", "-c", script, *TYPED], env=environment, capture_output=True, text=True
    )
    found = [line.partition("\t") for line in done.stdout.splitlines()]
    assert [word for word, _, _ in found] == [words[-1] for words in TYPED.values()], done.stderr
    assert found[0][2] == COMMANDS["finetune"]
