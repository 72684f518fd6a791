"""The subcommands. Each is a module of this package, imported only when it is needed."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, cast

from stapes.cli.command_names import COMMANDS, DEFAULT_COMMAND

if TYPE_CHECKING:
    from stapes.cli.flags import Parser


class Command(Protocol):
    def make_parser(self) -> "Parser": ...

    def main(self, argv: list[str]) -> int: ...


def find_command(argv: Sequence[str]) -> tuple[Command, list[str]]:
    """Return the module of the command that `argv` names, and the words that are left for it."""
    name, rest = split_command(argv)
    return cast(Command, importlib.import_module(f"stapes.cli.commands.{name}")), rest


def split_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    name, *rest = argv if argv and argv[0] in COMMANDS else [DEFAULT_COMMAND, *argv]
    return name, rest


def parser_of(name: str) -> "Parser":
    return find_command([name])[0].make_parser()
