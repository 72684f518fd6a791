"""The pages of `--help`."""

import dataclasses
import re
import subprocess
import sys

import pytest

from stapes.cli import main
from stapes.cli.command_names import COMMANDS
from stapes.cli.commands import find_command
from stapes.options import LoadOptions, Options
from tests.support.command_lines import parse, stapes_arguments


@pytest.fixture
def page(capsys):
    def read(*command):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--help"])
        return capsys.readouterr().out

    return read


@pytest.mark.parametrize("name", COMMANDS)
def test_examples_come_first_and_parse(name, page):
    examples, usage, *_ = page(name).split("\n\n")
    heading, *lines = examples.splitlines()
    assert heading == "examples:"
    assert re.match(rf"usage: stapes \[?{name}\b", usage)
    arguments = list(map(stapes_arguments, lines))
    assert find_command(arguments[0])[0] is find_command([name])[0]
    for one in arguments:
        parse(one)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_shown_with_its_value_and_explained(name, page):
    text = page(name)
    for flag, action in find_command([name])[0].make_parser().flags.items():
        assert action.help and (action.nargs == 0 or action.metavar), flag
        assert flag in text or "--[no-]" + flag[2:].removeprefix("no-") in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_first_page_offers_every_command_and_option(page):
    text = page().replace("[no-]", "")
    for name in COMMANDS:
        assert f"\n  {name} " in text
    for field in dataclasses.fields(Options) + dataclasses.fields(LoadOptions):
        assert "--" + field.name.replace("_", "-") in text
    assert "--beam_size" not in text


def test_a_short_flag_means_the_same_in_every_command():
    meanings = {}
    for name in COMMANDS:
        for flag, action in find_command([name])[0].make_parser().flags.items():
            if len(flag) == 2:
                # -o is --output-dir, or an --output that is a folder.
                meanings.setdefault(flag, set()).add(
                    action.metavar if flag == "-o" else action.option_strings[1]
                )
    assert meanings == {
        "-h": {"--help"},
        "-v": {"--verbose"},
        "-m": {"--model"},
        "-f": {"--format"},
        "-o": {"DIR"},
    }


def test_no_page_loads_anything_heavy():
    program = """
import contextlib, sys
from stapes.cli import main
for name in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run(
        [sys.executable, "-c", program, *COMMANDS], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("examples:") == len(COMMANDS)
    assert not set(done.stderr.split()) & {"numpy", "rich", "av", "huggingface_hub", "argcomplete", "fsspec"}
