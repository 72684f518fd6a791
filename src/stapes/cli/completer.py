"""What Tab offers, read from the parsers each time. argcomplete speaks to the shell, and does the quoting.

A value's metavar says what it may be. Of its alternatives, those in lower case stand for themselves, and
those in upper case for a kind of value, as in `SECONDS|none`.
"""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

import argcomplete

from stapes.cli.command_names import COMMANDS
from stapes.cli.commands import find_command
from stapes.cli.flags import Parser, help_of
from stapes.conversion.targets import TARGETS
from stapes.languages import LANGUAGES
from stapes.options import Backend
from stapes.writers import FORMATS

_PATHS = ("FILE", "SCRIPT", "MANIFEST", "DEST", "MODEL")
_LISTS = ("FORMAT", "LANGUAGE")

Offers = dict[str, str]
"""Words, each with a description that may be empty."""


class _Finder(argcomplete.CompletionFinder):
    """Replaces argcomplete's search, which follows argparse and so sees no subcommand or operand of ours."""

    def collect_completions(
        self,
        active_parsers: list[argparse.ArgumentParser],
        parsed_args: argparse.Namespace,
        cword_prefix: str,
    ) -> list[str]:
        words = argcomplete.split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))[3]
        found = offers(words[int(os.environ["_ARGCOMPLETE"]) :], cword_prefix)
        self.get_display_completions().update(found)
        return list(found)


def answer_shell() -> None:
    """Give the shell the completions that it asks for, and end the process."""
    _Finder()(argparse.ArgumentParser(add_help=False))


def offers(words: Sequence[str], begun: str) -> Offers:
    """Return what the word that is `begun` may become, after these `words` of a command line."""
    command, rest = find_command(words)
    parser = command.make_parser()
    flag, equals, value = begun.partition("=")
    takes_flags = "--" not in rest
    if takes_flags and rest and (action := parser.action_of(rest[-1])) and action.nargs != 0:
        found = _values(action, begun)
    elif takes_flags and equals and (action := parser.action_of(flag)):
        found = {f"{flag}={word}": about for word, about in _values(action, value).items()}
    elif takes_flags and (begun.startswith("-") or not parser.operands):
        found = {name: help_of(action) for name, action in parser.flags.items()}
    else:
        found = ({} if words else COMMANDS) | _of_metavar(_next_operand(parser, rest), begun)
    return {word: about for word, about in found.items() if word.startswith(begun)}


def _next_operand(parser: Parser, words: Sequence[str]) -> str:
    place, is_value = 0, False
    for word in words:
        action = None if is_value else parser.action_of(word)
        place += not is_value and (word == "-" or not word.startswith("-"))
        is_value = action is not None and action.nargs != 0
    if place < len(parser.operands):
        return parser.operands[place]
    return parser.operands[-1] if parser.operands and "..." in parser.operands[-1] else ""


def _values(action: argparse.Action, begun: str) -> Offers:
    if action.choices:
        return dict.fromkeys(action.choices, "")
    return _of_metavar(str(action.metavar), begun)


def _of_metavar(metavar: str, begun: str) -> Offers:
    found: Offers = {}
    for kind in metavar.strip("[].").partition("[")[0].split("|"):
        if kind in _PATHS or kind == "DIR":
            found |= _paths(begun, files=kind != "DIR")
        before = begun[: begun.rfind(",") + 1] if kind in _LISTS else ""
        found |= {before + word: about for word, about in _words(kind).items()}
    return found


def _words(kind: str) -> Offers:
    match kind:
        case "MODEL":
            from stapes.checkpoints.hub import REPOSITORIES  # brings NumPy

            return REPOSITORIES
        case "LANGUAGE":
            return LANGUAGES | {name.lower(): code for code, name in LANGUAGES.items()}
        case "FORMAT":
            return dict.fromkeys([*FORMATS, "all"], "")
        case "DEVICE":
            return dict.fromkeys(["auto", "gpu", *get_args(Backend)], "")
        case "TYPE":
            return {name: "" for target in TARGETS.values() for name in target.types}
    return {kind: ""} if kind.islower() else {}


def _paths(begun: str, files: bool) -> Offers:
    folder, name = os.path.split(begun)
    found = {}
    with suppress(OSError), os.scandir(os.path.expanduser(folder) or ".") as entries:  # noqa: PTH111
        for entry in entries:
            is_folder = os.path.isdir(entry)  # noqa: PTH112 (it never raises)
            if (files or is_folder) and (name.startswith(".") or not entry.name.startswith(".")):
                found[begun.removesuffix(name) + entry.name + "/" * is_folder] = ""
    return dict(sorted(found.items()))
