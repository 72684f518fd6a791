"""The commands and programs in the Markdown pages are run, and their links lead somewhere.

Each block runs in an empty folder, with the files of `support/doc_fixtures.py`, and `tiny` as every model.
A command that cannot run there needs a line in NOT_RUN; `pytest -v -k not_run` lists them with their reasons.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import docx
import huggingface_hub.constants  # noqa: F401 (it reads the cache's place once, and must not see ours)
import numpy as np
import pytest
import soxr
from markdown_it import MarkdownIt

from stapes.checkpoints import locate
from stapes.cli import main
from stapes.cli.command_names import COMMANDS, DEFAULT_COMMAND
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from tests.support.command_lines import parse, stapes_arguments, words_of
from tests.support.doc_fixtures import RATE, make_hub, makers, provide
from tests.support.speaker_weights import install_networks
from tests.support.waiting import PATIENCE_S

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "benchmarks/**/*.md")
    for page in sorted(ROOT.glob(pattern))
]
NOT_CODE = ("toml", "text", "json", "csv")
NOT_RUN = {
    r"\bpip3?x? |\buv |-m venv|^(sudo )?apt(-get)? |^micromamba |^git clone|^cd |\bbin/activate": "installs",
    r"https://|-m zipfile|^docker ": "downloads",
    r"\bpytest\b|^\.ci/": "runs the tests",
    r"^(python )?benchmarks/": "is a benchmark",
    r"--device (gpu|directml|webgpu|cuda|rocm)|^export VK_DRIVER_FILES": "needs a GPU",
    r"\b(?!http://127)\w+://|--ray (?!local)|^ray start": "needs a bucket or a cluster",
    r"^stapes (listen|dictate|record)|^arecord ": "needs a microphone",
    r"--host 0\.0\.0\.0": "would answer other machines",
    r"--cache-dir": "needs a hub, which checkpoints/test_hub.py has",
    r"^xcrun ": "needs a Mac",
}
# Other programs, training, searching for 4- and 5-bit scales, and packing a model that was just written.
SLOW = r"stapes (doctor|bench|finetune|serve)|--ray|OpenAI\(|redirect\(\)"
SLOW += r"|\.mlpackage|q[45]_|--(model|load) \S+\.(gguf|bin)"
# No other line depends on these, so each runs once, and does not make its whole block slow.
APART = r"stapes (doctor|bench|convert small small.gguf --quantize q5_k)"
SERVER = "http://127.0.0.1:8000"
SAMPLE_PHRASE = "smallest bone"


class Block(NamedTuple):
    place: str
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        lines = [re.sub(r"(^|\s+)# .*", "", line) for line in lines]
        return [command.strip() for line in lines for command in line.split(" && ") if command.strip()]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    """Yield a page's Markdown tokens, both block and inline."""
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield token
        yield from token.children or ()


def reason_not_to_run(command):
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, command)), None)


def files_in(folder):
    return [path for path in folder.rglob("[!.]*") if path.is_file()]


def text_of(file):
    if file.suffix == ".docx":
        return "\n".join(paragraph.text for paragraph in docx.Document(file).paragraphs)
    return file.read_text()


def case(value, name, text):
    return pytest.param(value, id=name, marks=[pytest.mark.slow] * bool(re.search(SLOW, text)))


BLOCKS = [
    Block(f"{name_of(page)}:{token.map[0] + 1}", token.info, token.content)
    for page in PAGES
    for token in tokens(page)
    if token.type in ("fence", "code_block")
]
SHELL = [block for block in BLOCKS if block.language in ("sh", "console")]
PYTHON = [block for block in BLOCKS if block.language == "python"]
ALL_COMMANDS = list(dict.fromkeys(command for block in SHELL for command in block.commands))


def scripts():
    """Yield the commands that can be run, in groups that share a folder."""
    for block in SHELL:
        commands = [one for one in block.commands if not (reason_not_to_run(one) or re.match(APART, one))]
        if commands:
            yield case(commands, block.place, "\n".join(commands))
    for command in ALL_COMMANDS:
        if re.match(APART, command) and not reason_not_to_run(command):
            yield case([command], command, command)


class Terminal:
    """Runs what a reader would type."""

    def __init__(self, makers, stack, capfd):
        self.makers, self._stack, self._capfd, self._server = makers, stack, capfd, None

    def serve(self, *flags):
        """Start a server on free ports, in place of those that the docs name."""
        from tests.support.serving import Server

        self._server = self._stack.enter_context(Server(*flags, *["--wyoming", 0] * ("--wyoming" in flags)))

    def localised(self, text):
        return text.replace(SERVER, self._server.url) if SERVER in text else text

    def run(self, command):
        words, arguments = words_of(command), stapes_arguments(command)
        if words[0] == "curl" and SERVER in command:
            if not shutil.which("curl"):
                pytest.skip("needs curl")
            provide(re.findall(r"=@(\S+)", command), self.makers)
            assert SAMPLE_PHRASE in self._in_shell(self.localised(command))
            return
        assert arguments is not None, f"{command}: teach this test to run it, or give it a line in NOT_RUN"
        name = arguments[0] if arguments[0] in COMMANDS else DEFAULT_COMMAND
        if name == "serve":
            self.serve(*arguments[1:])
            return
        values, operands = parse(arguments)
        outputs = [getattr(values, flag, None) for flag in ("output", "output_dir", "save", "report")]
        outputs += operands[1:] if name == "convert" else []
        outputs += words[words.index(">") + 1 :] if ">" in words else []
        outputs = [Path(output).expanduser() for output in outputs if output]
        provide([word for word in words if Path(word) not in outputs], self.makers)
        if {"|", ">", "--ray"} & set(words):  # Ray must be started by a process that has not imported it
            printed = self._in_shell(command)
        else:
            status = main(arguments + ["--epochs", "1"] * (name == "finetune"))
            printed, complaints = self._capfd.readouterr()
            assert status == 0, f"{command}\n{complaints}"
        files = [file for output in outputs for file in files_in(output) or [output]]
        files = [file for file in files if file.suffix not in MEDIA_SUFFIXES]  # beside their subtitles
        assert all(file.is_file() and file.stat().st_size for file in files), command
        if name in ("transcribe", "align") and not getattr(values, "save", None):
            transcripts = [text_of(file) for file in files if file.suffix != ".jsonl"] or [printed]
            transcripts = [text for text in transcripts if not text.startswith("SPEAKER ")]  # not RTTM
            is_english = getattr(values, "language", "en") == "en"
            assert all(SAMPLE_PHRASE in text if is_english else text.strip() for text in transcripts), command

    def _in_shell(self, command):
        ours = f'stapes() {{ {shlex.quote(sys.executable)} -m stapes "$@"; }}; '
        done = subprocess.run(
            ["sh", "-c", ours + command], capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout


@pytest.fixture(scope="module")
def tiny():
    return locate("tiny").path


@pytest.fixture
def terminal(request, tmp_path, monkeypatch, capfd, samples, tiny):
    if os.name != "posix":
        pytest.skip("needs sh and symbolic links")
    if "diarize" in str(request.node.callspec.params):
        install_networks()
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HF_HUB_CACHE", str(make_hub(tmp_path / "hub", tiny)))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield Terminal(makers(samples, tiny), stack, capfd)
    shutil.rmtree(tmp_path)  # some blocks write several models


def test_every_block_is_run_or_is_no_code():
    assert SHELL and PYTHON
    assert [one.place for one in BLOCKS if one not in SHELL + PYTHON and one.language not in NOT_CODE] == []


@pytest.mark.parametrize("commands", list(scripts()))
def test_shell(commands, terminal, monkeypatch, tmp_path):
    if any("models remove" in command for command in commands):  # the other tests share their packed weights
        monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    if any("~" in command for command in commands):
        (tmp_path / ".config/fish/completions").mkdir(parents=True)
        monkeypatch.setenv("HOME", str(tmp_path))
    for command in commands:
        terminal.run(command)


@pytest.mark.parametrize("text", [case(block.text, block.place, block.text) for block in PYTHON])
def test_python(text, terminal, model, samples):
    named = re.findall(r'"([\w-]+\.[a-z]\w{1,3})"', text)
    provide(named, terminal.makers)
    if SERVER in text:
        terminal.serve()
    if "redirect()" in text:  # it changes what `import` means, and then runs another program's command
        provide(["talk.mp4"], terminal.makers)
        subprocess.run(
            [sys.executable, "-c", text, "talk.mp4", "--model", "tiny"], check=True, timeout=PATIENCE_S
        )
        assert SAMPLE_PHRASE in Path("talk.txt").read_text()
        return
    given = {
        "model": model,
        "source": np.array_split(soxr.resample(samples, RATE, 48_000), 12),
        "pcm": (soxr.resample(samples, RATE, 24_000) * 32000).astype("<i2").tobytes(),
    }
    printed = []
    exec(terminal.localised(text), given | {"print": lambda *values, **_: printed.extend(map(str, values))})
    assert all(Path(name).stat().st_size for name in named)
    if re.search(r"print\(.*(\.text|\.transcript|writer)", text):
        assert SAMPLE_PHRASE in " ".join(" ".join(printed).split())


@pytest.mark.parametrize(
    "command",
    [pytest.param(one, id=f"{why}: {one}") for one in ALL_COMMANDS if (why := reason_not_to_run(one))],
)
def test_what_is_not_run_is_well_formed(command):
    if (arguments := stapes_arguments(command)) is not None and "install" not in words_of(command):
        parse(arguments)
    for word in words_of(command):
        assert (ROOT / word).exists() or not word.startswith(("benchmarks/", "tests/", ".ci/", "samples/"))


@pytest.mark.slow
def test_the_benchmarks_take_the_flags_that_are_shown():
    shown = [token.content for page in PAGES for token in tokens(page) if token.type == "code_inline"]
    lines = [words_of(one)[1:] for one in ALL_COMMANDS + shown if re.match(r"python benchmarks/\w+\.py", one)]
    # A script is stopped once its flags are read. One that is named alone may need its operands.
    program = """
import argparse, json, runpy, sys
class Parsed(Exception): pass
def parse_args(parser, parse=argparse.ArgumentParser.parse_args):
    raise Parsed(sys.argv[1:] and parse(parser))
argparse.ArgumentParser.parse_args = parse_args
sys.path.insert(0, "benchmarks")
for sys.argv in json.loads(sys.argv[1]):
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Parsed:
        print("parsed")
"""
    done = subprocess.run(
        [sys.executable, "-c", program, json.dumps(lines)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.stdout.split() == ["parsed"] * len(lines), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
class TestPage:
    def test_commands_within_sentences_parse(self, page):
        for token in tokens(page):
            if token.type == "code_inline" and re.search(r"\bstapes [\w-]", token.content):
                parse([word for word in stapes_arguments(token.content) or [] if word != "..."])

    def test_extras_exist(self, page):
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        lists = re.findall(r"(?:['\"`]\.|stapes)\[([a-z\d,]+)\]", page.read_text(encoding="utf-8"))
        assert {name for names in lists for name in names.split(",")} <= project[
            "optional-dependencies"
        ].keys()

    def test_links_lead_somewhere(self, page):
        links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
        broken = []
        for link in (link for link in links if link and "://" not in link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
        assert not broken


def anchors(page):
    """Return the anchors that GitHub makes from a page's headings."""
    found = list(tokens(page))
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
