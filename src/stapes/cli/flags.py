"""The parser of every subcommand: its help, its flags from dataclasses, and openai-whisper's spellings."""

import argparse
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, get_type_hints

from stapes.cli.command_names import DEFAULT_COMMAND
from stapes.cli.values import flag_settings, nonempty
from stapes.errors import OptionError
from stapes.options import DEFAULT_MODEL
from stapes.util.option_text import TRUTH

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

MODEL_NAMES = "tiny, base, small, medium, large-v3, turbo, a hub id or a path"


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse makes one for every flag, and would import shutil to ask for the terminal's width.
        super().__init__(prog, max_help_position=32, width=100)

    def _format_action_invocation(self, action: argparse.Action) -> str:
        """Each flag once: argparse repeats the value after every spelling, and spells out every --no-."""
        if isinstance(action, argparse.BooleanOptionalAction):
            return "--[no-]" + action.option_strings[0].removeprefix("--")
        flags = ", ".join(action.option_strings)
        return flags if action.nargs == 0 else f"{flags} {action.metavar}"


class Parser(argparse.ArgumentParser):
    """Raises OptionError instead of printing its usage, and lets files and flags come in any order."""

    def __init__(
        self,
        command: str,
        examples: Mapping[str, str],
        description: str,
        *,
        operands: str = "",
        required: str = "",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        """`examples` maps command lines to what they do. `operands` and `required` flags make the usage.

        `aliases` maps flags that the help does not show to those that it does.
        """
        is_default = command == DEFAULT_COMMAND
        usage = ["stapes", f"[{command}]" if is_default else command, operands, required, "[options]"]
        super().__init__(
            prog="stapes" if is_default else f"stapes {command}",
            usage=" ".join(filter(None, usage)),
            description=description,
            formatter_class=_Formatter,
            allow_abbrev=False,
        )
        self.examples, self.operands = examples, operands.split()
        self._aliases = aliases or {}

    def error(self, message: str) -> NoReturn:
        raise OptionError(message.removeprefix("argument "))

    def format_help(self) -> str:
        width = max(len(line) for line, purpose in self.examples.items() if purpose)
        lines = (f"  {line:{width}}  # {why}" if why else f"  {line}" for line, why in self.examples.items())
        return "\n".join(["examples:", *lines, "", super().format_help()])

    def add_model(self, purpose: str = MODEL_NAMES, usual: str = DEFAULT_MODEL, **settings: Any) -> None:
        """`usual` is the default that the help names. `settings` are those of `add_argument`."""
        settings = {"type": nonempty, "default": usual, **settings}
        self.add_argument("-m", "--model", metavar="MODEL", help=f"{purpose} (default: {usual})", **settings)

    def add_options(
        self, title: str, options: "type[DataclassInstance]", without: Collection[str] = ()
    ) -> None:
        """Add a flag for each field. One that is not given stays out of the result: see `given`."""
        group = self.add_argument_group(title)
        hints = get_type_hints(options)
        for field in dataclasses.fields(options):
            if field.name not in without:
                group.add_argument(
                    "--" + field.name.replace("_", "-"),
                    default=argparse.SUPPRESS,
                    help=_help(field).replace("%", "%%"),
                    **flag_settings(hints[field.name], field.metadata["metavar"]),
                )

    @property
    def flags(self) -> Mapping[str, argparse.Action]:
        return self._option_string_actions

    def action_of(self, flag: str) -> argparse.Action | None:
        """In any of its spellings."""
        return self.flags.get(self._canonical(flag))

    def parse_flags(self, argv: Sequence[str], advice: str = "") -> argparse.Namespace:
        """For a command that has no operands."""
        values, words = self.parse(argv)
        if words:
            self.error(
                f"{self.prog} takes only flags, not {words[0]!r}; {advice or f'see {self.prog} --help'}"
            )
        return values

    def parse(self, argv: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """The values of the flags, and the other words in their order."""
        flags: list[str] = []
        operands: list[str] = []
        words = list(reversed(argv))
        while words:
            word = words.pop()
            if word == "--":
                operands += reversed(words)
                break
            if word == "-" or not word.startswith("-"):
                operands.append(word)
            else:
                flags += self._respell(word, words)
        return self.parse_args(flags), operands

    def _respell(self, word: str, rest: list[str]) -> list[str]:
        """One flag as argparse knows it, taking its value off the end of `rest`."""
        typed, equals, value = word.partition("=")
        name = self._canonical(typed)
        action = self.flags.get(name)
        if action is None:
            self.error(f"unknown option {typed}{self._suggestion(name)}")
        if action.nargs != 0:
            if not equals and rest and self.action_of(rest[-1]) is None:
                value, equals = rest.pop(), "="
            # Joined, so that argparse does not take a value such as -1,50257 for a flag.
            return [f"{name}={value}" if equals and value != "--" else name]
        if not equals:
            # Standing apart, 0 or 1 may be a file's name.
            value = rest.pop() if rest and rest[-1].lower() in ("true", "false") else "true"
        if value.lower() not in TRUTH:
            self.error(f"{typed}: expected True or False, not {value!r}")
        if TRUTH[value.lower()]:
            return [name]
        negatable = isinstance(action, argparse.BooleanOptionalAction)
        return [other for other in action.option_strings if negatable and other != name]

    def _canonical(self, flag: str) -> str:
        flag = flag.replace("_", "-")
        return self._aliases.get(flag, flag)

    def _suggestion(self, name: str) -> str:
        import difflib

        near = difflib.get_close_matches(name, self.flags, n=1, cutoff=0.75)
        return f"; did you mean {near[0]}?" if near else f"; see {self.prog} --help"


def given(options: "type[DataclassInstance]", values: argparse.Namespace) -> dict[str, Any]:
    """The fields of `options` that the command line sets, with the terms of a glossary for its path.

    They are checked now, as a model may have to be downloaded before they are used.
    """
    fields = {f.name: getattr(values, f.name) for f in dataclasses.fields(options) if f.name in values}
    if "glossary" in fields:
        from stapes.cli.glossary import read_glossary

        fields["glossary"] = read_glossary(fields["glossary"])
    options(**fields)
    return fields


def _help(field: "dataclasses.Field[Any]") -> str:
    text: str = field.metadata["help"]
    default = field.default
    if default is None or default is False or default == () or "(default" in text:
        return text
    values = default if isinstance(default, tuple) else ["on" if default is True else default]
    return f"{text} (default: {','.join(f'{v:g}' if isinstance(v, float) else str(v) for v in values)})"
