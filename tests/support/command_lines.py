"""Reading the command lines that the help and the docs show."""

import re
import shlex
from pathlib import Path

from stapes.cli.commands import find_command


def words_of(line):
    return shlex.split(line, comments=True)


def stapes_arguments(line):
    """What stapes gets from this line of shell, or None if the line does not run it."""
    words = words_of(line)
    for place, word in enumerate(words):
        is_run = place == 0 or words[place - 1] in ("|", "-m") or re.fullmatch(r"\w+=.*", words[place - 1])
        if is_run and word.rpartition("/")[2] == "stapes":
            rest = words[place + 1 :]
            return rest[: next((at for at, one in enumerate(rest) if one in ("|", ">", ">>")), len(rest))]
    return None


def documented(page, phrase):
    """What stapes gets from the first command on a page of the docs that has this phrase."""
    lines = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8").splitlines()
    return stapes_arguments(next(line for line in lines if line.startswith("stapes ") and phrase in line))


def parse(arguments):
    """The flags' values and the operands. Raises OptionError if the real parser refuses them."""
    command, rest = find_command(arguments)
    parser = command.make_parser()
    values, operands = parser.parse([word for word in rest if word not in ("--help", "--version")])
    assert len(operands) <= len(parser.operands) or "..." in "".join(parser.operands), operands
    return values, operands
