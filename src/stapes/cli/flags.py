"""The parser of every subcommand: its help, its flags from dataclasses, and openai-whisper's spellings."""

import argparse
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from stapes.cli.command_names import DEFAULT_COMMAND
from stapes.cli.values import flag_settings, nonempty
from stapes.errors import OptionError
from stapes.options import DEFAULT_MODEL, LoadOptions
from stapes.util.notices import notify
from stapes.util.option_text import TRUTH

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

MODEL_NAMES = "tiny, base, small, medium, large-v3, turbo, a hub id or a path"
_WIDTH = 100
_MAX_HELP_COLUMN = 32
_LOUDER_THAN_SPEECH = 0.2  # RMS


class _Argparse(argparse.ArgumentParser):
    """Converts and checks the values of flags. It raises instead of exiting, and shows our help."""

    def __init__(self, prog: str, format_help: Callable[[], str]) -> None:
        # argparse makes a formatter for every flag, and would import shutil to ask for the terminal's width.
        formatter = partial(argparse.HelpFormatter, width=_WIDTH)
        super().__init__(prog, formatter_class=formatter, add_help=False, allow_abbrev=False)
        self._own_help = format_help

    def error(self, message: str) -> NoReturn:
        raise OptionError(message.removeprefix("argument "))

    def format_help(self) -> str:
        return self._own_help()


class FlagGroup:
    """Flags under one heading of the help."""

    def __init__(
        self, parser: argparse.ArgumentParser, flags: dict[str, argparse.Action], title: str, description: str
    ) -> None:
        # A parser would format each flag as it is added, to check it, and a group does not.
        self._parser, self._flags = parser.add_argument_group(), flags
        self.title, self.description = title, description
        self.actions: list[argparse.Action] = []
        self.repeated: list[argparse.Action] = []

    def add_argument(self, *spellings: str, **settings: Any) -> None:
        """Add a flag, as `ArgumentParser.add_argument` does."""
        action = self._parser.add_argument(*spellings, **settings)
        self.actions.append(action)
        self.repeated += [action] * (settings.get("action") == "append")
        self._flags |= dict.fromkeys(action.option_strings, action)


class Parser:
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
        self.prog = "stapes" if is_default else f"stapes {command}"
        self.operands = operands.split()
        self.flags: dict[str, argparse.Action] = {}
        """By each spelling that argparse knows."""
        self._examples, self._usage, self._description = examples, " ".join(filter(None, usage)), description
        self._aliases = aliases or {}
        self._groups: list[FlagGroup] = []
        self._argparse = _Argparse(self.prog, self.format_help)
        self.set_defaults = self._argparse.set_defaults
        self.add_argument = self.add_argument_group("options").add_argument
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")

    def add_argument_group(self, title: str, description: str = "") -> FlagGroup:
        self._groups.append(FlagGroup(self._argparse, self.flags, title, description))
        return self._groups[-1]

    def format_help(self) -> str:
        """Return the page of `--help`. argparse has no public way to show a flag once, or as --[no-]flag."""
        width = max(len(line) for line, purpose in self._examples.items() if purpose)
        lines = ["examples:"]
        lines += (
            f"  {line:{width}}  # {why}" if why else f"  {line}" for line, why in self._examples.items()
        )
        lines += ["", f"usage: {self._usage}", "", self._description]
        column = min(max(len(_invocation(action)) for action in self.flags.values()) + 4, _MAX_HELP_COLUMN)
        for group in (group for group in self._groups if group.actions):
            lines += ["", f"{group.title}:", *([f"  {group.description}", ""] if group.description else [])]
            lines += (line for action in group.actions for line in _help_lines(action, column))
        return "\n".join(lines) + "\n"

    def add_model(self, purpose: str = MODEL_NAMES, usual: str = DEFAULT_MODEL, **settings: Any) -> None:
        """Add --model. `usual` is the default that the help names, and `settings` go to `add_argument`."""
        self.set_defaults(usual_model=usual)
        settings = {"type": nonempty, **settings}
        self.add_argument("-m", "--model", metavar="MODEL", help=f"{purpose} (default: {usual})", **settings)

    def add_store_options(self) -> None:
        """Add the flags that say where models are kept, to a command that has no others of `LoadOptions`."""
        others = {one.name for one in dataclasses.fields(LoadOptions)} - {"cache_dir", "offline"}
        self.add_options("where models come from", LoadOptions, others)

    def add_options(
        self, title: str, options: "type[DataclassInstance]", without: Collection[str] = ()
    ) -> None:
        """Add a flag for each field. One that is not given stays out of the result: see `given`."""
        group = self.add_argument_group(title)
        for field in dataclasses.fields(options):
            if field.name not in without:
                assert not isinstance(field.type, str), "a flag's type hint must not be quoted"
                group.add_argument(
                    "--" + field.name.replace("_", "-"),
                    default=argparse.SUPPRESS,
                    help=_help(field).replace("%", "%%"),
                    **flag_settings(field.type, field.metadata["metavar"]),
                )

    def action_of(self, flag: str) -> argparse.Action | None:
        """Return the action of a flag in any of its spellings, or None if the command lacks it."""
        return self.flags.get(self._canonical(flag))

    def key_of(self, flag: str) -> str | None:
        """Return the name of a flag's option, such as beam_size, or None if the command lacks it."""
        return _key(action) if (action := self.action_of(flag)) else None

    def repeats(self, flag: str) -> bool:
        """Return whether each use of a flag gives one more value, which may hold commas."""
        return any(self.action_of(flag) in group.repeated for group in self._groups)

    def advice_for(self, flag: str) -> str | None:
        """Return what may have been meant by a flag that the command lacks."""
        import difflib

        from stapes.foreign_options import answer_for

        near = difflib.get_close_matches(self._canonical(flag), self.flags, n=1, cutoff=0.75)
        return answer_for(flag) or (f"did you mean {near[0]}?" if near else None)

    def parse_flags(self, argv: Sequence[str], advice: str = "") -> argparse.Namespace:
        """Return the values of the flags, for a command that has no operands."""
        values, words = self.parse(argv)
        if words:
            raise OptionError(
                f"{self.prog} takes only flags, not {words[0]!r}; {advice or f'see {self.prog} --help'}"
            )
        return values

    def parse(self, argv: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """Return the values of the flags, and the other words in their order."""
        flags, operands = self._split(argv)
        return self._argparse.parse_args([word for _, words in flags for word in words]), operands

    def typed(self, argv: Sequence[str]) -> tuple[dict[str, str], list[str]]:
        """Return the unchecked text of each option that these words set, by its key, and the operands."""
        flags, operands = self._split(argv)
        texts: dict[str, str] = {}
        for action, words in flags:
            key, text = _key(action), words[0].partition("=")[2] if words else ""
            if action.nargs == 0:
                text = str(
                    bool(words) and (words[0] == action.option_strings[0] or not _is_negatable(action))
                )
            texts[key] = f"{texts[key]},{text}" if key in texts and _adds_up(action) else text
        return texts, operands

    def _split(self, argv: Sequence[str]) -> tuple[list[tuple[argparse.Action, list[str]]], list[str]]:
        """Return each flag with its words for argparse, and the operands."""
        flags, operands = [], list[str]()
        words = list(reversed(argv))
        while words:
            word = words.pop()
            if word == "--":
                operands += reversed(words)
                break
            if word == "-" or not word.startswith("-"):
                operands.append(word)
            else:
                respelled = self._respell(word, words)
                flags.append((self.flags[self._canonical(word.partition("=")[0])], respelled))
        return flags, operands

    def _respell(self, word: str, rest: list[str]) -> list[str]:
        """Return one flag as argparse knows it, taking its value off the end of `rest`."""
        typed, equals, value = word.partition("=")
        name = self._canonical(typed)
        action = self.flags.get(name)
        if action is None:
            raise OptionError(f"unknown option {typed}; {self.advice_for(name) or f'see {self.prog} --help'}")
        if action.nargs != 0:
            if not equals and rest and self.action_of(rest[-1]) is None:
                value, equals = rest.pop(), "="
            # Joined, so that argparse does not take a value such as -1,50257 for a flag.
            return [f"{name}={value}" if equals and value != "--" else name]
        if not equals:
            # Standing apart, 0 or 1 may be a file's name.
            value = rest.pop() if rest and rest[-1].lower() in ("true", "false") else "true"
        if value.lower() not in TRUTH:
            raise OptionError(f"{typed}: expected True or False, not {value!r}")
        if TRUTH[value.lower()]:
            return [name]
        return [other for other in action.option_strings if _is_negatable(action) and other != name]

    def _canonical(self, flag: str) -> str:
        flag = flag.replace("_", "-")
        return self._aliases.get(flag, flag)


def given(options: "type[DataclassInstance]", values: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of `options` that the command line sets, with the terms of a glossary for its path.

    They are checked now, as a model may have to be downloaded before they are used.
    """
    fields = {f.name: getattr(values, f.name) for f in dataclasses.fields(options) if f.name in values}
    if "glossary" in fields:
        from stapes.cli.glossary import read_glossary

        fields["glossary"] = read_glossary(fields["glossary"])
    options(**fields)
    if (rms := fields.get("vad_threshold") or 0) >= _LOUDER_THAN_SPEECH:
        notify(
            f"`vad_threshold` is a level and not faster-whisper's probability: little speech reaches {rms:g}"
        )
    return fields


def help_of(action: argparse.Action) -> str:
    return (action.help or "").replace("%%", "%")


def _adds_up(action: argparse.Action) -> bool:
    return isinstance(action, argparse._AppendAction)


def _key(action: argparse.Action) -> str:
    return next(flag for flag in action.option_strings if flag.startswith("--"))[2:].replace("-", "_")


def _is_negatable(action: argparse.Action) -> bool:
    return isinstance(action, argparse.BooleanOptionalAction)


def _invocation(action: argparse.Action) -> str:
    if _is_negatable(action):
        return "--[no-]" + action.option_strings[0].removeprefix("--")
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {action.metavar}"


def _help_lines(action: argparse.Action, column: int) -> list[str]:
    import textwrap

    flag = f"  {_invocation(action)}"
    lines = [" " * column + line for line in textwrap.wrap(help_of(action), _WIDTH - column)]
    if lines and len(flag) + 2 <= column:
        return [flag + lines[0][len(flag) :], *lines[1:]]
    return [flag, *lines]


def _help(field: "dataclasses.Field[Any]") -> str:
    text: str = field.metadata["help"]
    default = field.default
    if default is None or default is False or default == () or "(default" in text:
        return text
    values = default if isinstance(default, tuple) else ["on" if default is True else default]
    return f"{text} (default: {','.join(f'{v:g}' if isinstance(v, float) else str(v) for v in values)})"
