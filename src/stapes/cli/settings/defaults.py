"""Which settings apply to a command line, and the flags that they become."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from stapes.batch.naming import is_saved
from stapes.cli import console
from stapes.cli.command_names import DEFAULT_COMMAND
from stapes.cli.flags import Parser
from stapes.cli.settings import remembered
from stapes.cli.settings.sources import Rank, Setting, read_settings
from stapes.cli.settings.spelling import flags_for
from stapes.devices.families import cannot_run_with, expected_abilities
from stapes.errors import ModelError, OptionError
from stapes.model.refusals import foreign_options
from stapes.model.variants import FAMILIES, Abilities
from stapes.options import Options
from stapes.util.notices import notify
from stapes.util.option_text import TRUTH
from stapes.util.storage import url_or_path
from stapes.writers import ALL_FORMATS, FormatOptions, check_options_apply, format_of

# These take every setting outside a table that they have a flag for. To the others, a flag of the same name
# may mean something else, as --precision does to finetune, so they take only the settings of the machine.
TRANSCRIBING = (DEFAULT_COMMAND, "serve", "dictate", "listen", "align", "eval", "bench")
_OF_THE_MACHINE = {"cache_dir", "offline", "device", "threads", "microphone"}
_OF_THE_DEFAULT_COMMAND = {"format", "output_dir", "speakers", "diarize", "num_speakers", "voices"}
_OF_ONE_RUN = {
    *("help", "version", "output", "report", "save", "load", "model_path", "audio"),
    *("force", "all", "packed", "status", "quit", "list_microphones"),
}
# A setting gives way to any of these from a higher rank.
_RIVALS = {
    "model": ("load", "model_path", "adapter"),
    "adapter": ("load", "model_path", "model"),
    "output_dir": ("output", "save"),
    "vad_threshold": ("vad",),
}
# A setting has no effect without one of these.
_NEEDS = {
    "output_name": ("output_dir",),
    "ray": ("output_dir",),
    "skip_existing": ("output_dir", "output"),
    "speakers": ("dialogue", "diarize"),
    "num_speakers": ("diarize",),
    "voices": ("diarize",),
    "speaker_model": ("diarize",),
}
_OF_DECODING = {one.name for one in dataclasses.fields(Options)} - {"glossary"}
_FORMAT_OPTIONS = {one.name for one in dataclasses.fields(FormatOptions)}


class Default(NamedTuple):
    setting: Setting
    key: str
    """The option's own name, with underscores."""
    words: list[str]
    unused: str | None = None
    """Why it plays no part in this run."""

    @property
    def text(self) -> str:
        return ",".join(word.partition("=")[2] for word in self.words)

    def __str__(self) -> str:
        line = f"{self.setting.key} = {self.text}, from {self.setting.origin}"
        return f"{line}; not used, as {self.unused}" if self.unused else line


@contextmanager
def with_defaults(command: str, argv: list[str], parser_of: Callable[[str], Parser]) -> Iterator[list[str]]:
    """Yield the command's words with the settings before them. An error about one learns where it is from."""
    parser = parser_of(command)
    try:
        typed, operands = parser.typed(argv)
    except OptionError:  # the command has the better words for it
        typed, operands = {"help": ""}, []
    if typed.keys() & {"help", "version"}:
        yield argv
        return
    defaults = _resolve(command, typed, operands, defaults_for(command, parser, parser_of, typed))
    used = [one for one in defaults if one.unused is None]
    if TRUTH.get(({one.key: one.text for one in used} | typed).get("verbose", "").lower()):
        for one in defaults:
            console.say(str(one))
    token = remembered.set(frozenset(one.key for one in used))
    try:
        yield [word for one in used for word in one.words] + argv
    except (OptionError, ModelError) as error:
        named = [one for one in used if re.search(rf"\b{one.key.replace('_', '[-_]')}\b", str(error))]
        origins = "; ".join(f"{one.setting.key} is from {one.setting.origin}" for one in named)
        raise (type(error)(f"{error} ({origins})") if named else error) from None
    finally:
        remembered.reset(token)


def defaults_for(
    command: str, parser: Parser, parser_of: Callable[[str], Parser], typed: Collection[str] = ()
) -> list[Default]:
    """Return the settings that are meant for a command, the weakest first. Raises for a wrong one."""
    found: dict[tuple[str, Rank], Default] = {}
    for setting in read_settings():
        if setting.command not in (None, command):
            continue
        key = parser.key_of(f"--{setting.key}")
        if key is None or key in _OF_ONE_RUN:
            _check_stranger(setting, parser, parser_of)
        elif setting.command or _takes_shared(command, key):
            if twin := found.get((key, setting.rank)):
                raise OptionError(f"{setting.origin}: {setting.key} is also set by {twin.setting.origin}")
            # A flag is the way round a variable of somebody else's, as Kubernetes sets STAPES_PORT to a URL.
            is_spared = setting.rank is Rank.ENVIRONMENT and key in typed
            words = [f"--{key}={setting.value}"] if is_spared else flags_for(setting, parser)
            found[key, setting.rank] = Default(setting, key, words)
    return [*found.values()]


def _takes_shared(command: str, key: str) -> bool:
    if command in TRANSCRIBING:
        return command == DEFAULT_COMMAND or key not in _OF_THE_DEFAULT_COMMAND
    return key in _OF_THE_MACHINE


def _check_stranger(setting: Setting, parser: Parser, parser_of: Callable[[str], Parser]) -> None:
    """Raise for a key that no command takes. A variable may be another program's, so it gets a warning."""
    flag = f"--{setting.key}"
    if setting.key.replace("-", "_") in _OF_ONE_RUN:
        problem = f"{setting.key} belongs to one run, and can be given only as a flag"
    elif not setting.command and any(parser_of(other).key_of(flag) for other in TRANSCRIBING):
        return
    else:
        advice = (parser if setting.command else parser_of(DEFAULT_COMMAND)).advice_for(flag.lower())
        if advice is None and setting.rank is Rank.ENVIRONMENT:
            return
        advice = advice or (
            "" if setting.command else "a flag of finetune or convert goes in that command's table"
        )
        as_keys = re.sub(r"--([\w-]+)|`(\w+)`", lambda name: (name[1] or name[2]).replace("-", "_"), advice)
        problem = f"unknown setting {setting.key!r}" + f"; {as_keys}" * bool(advice)
    if setting.rank is not Rank.ENVIRONMENT:
        raise OptionError(f"{setting.origin}: {problem}")
    notify(f"{setting.origin} is ignored: {problem}")


def _is_for_another_family(default: Default, model: str) -> bool:
    """Return whether the model would refuse a setting that only says how others are to run."""

    def is_foreign(abilities: Abilities) -> bool:
        return default.key in foreign_options(abilities) or cannot_run_with(
            abilities, default.key, default.text
        )

    # In this order, the model's files are seldom looked at.
    return any(map(is_foreign, FAMILIES.values())) and is_foreign(expected_abilities(model))


def _resolve(
    command: str, typed: dict[str, str], operands: list[str], defaults: list[Default]
) -> list[Default]:
    """Mark each default that is beaten, or that this run has no use for."""
    ranks = {one.key: one.setting.rank for one in defaults} | dict.fromkeys(typed, Rank.COMMAND_LINE)
    origins = {one.key: one.setting.origin for one in defaults} | dict.fromkeys(typed, "the command line")

    def beaten(one: Default) -> str | None:
        rivals = (one.key, *_RIVALS.get(one.key, ()))
        winner = next((key for key in rivals if ranks.get(key, Rank.FILE) > one.setting.rank), None)
        if winner is None and one.key == "format" and format_of(typed.get("output", "")):
            winner = "output"
        return winner and f"{winner} is set by {origins[winner]}"

    defaults = [one._replace(unused=beaten(one)) for one in defaults]
    values = {one.key: one.text for one in defaults if one.unused is None} | typed
    in_force = {key for key, text in values.items() if text.lower() not in ("false", "0")}
    if values.get("output") == "-":
        in_force.discard("output")
    formats = [name.strip() for name in values.get("format", "").lower().split(",") if name.strip()]
    formats = [*ALL_FORMATS, *formats] if "all" in formats else formats
    lacks_folder = len(formats) > 1 and "output_dir" not in in_force and "format" not in typed
    if lacks_folder or not formats:
        formats = [format_of(values.get("output", "")) or ("srt" if command == "align" else "txt")]

    only_saved = (
        command == DEFAULT_COMMAND and operands and all(is_saved(url_or_path(one)) for one in operands)
    )

    model = next((values[key] for key in ("load", "model_path", "model") if values.get(key)), "")

    def idle(one: Default) -> str | None:
        if only_saved and one.key in _OF_DECODING:
            return "a saved transcript is not transcribed"
        if all(_is_for_another_family(one, name) for name in model.split(",")):
            return f"it does not apply to {model}"
        if one.key in _NEEDS and command not in ("listen", "serve") and in_force.isdisjoint(_NEEDS[one.key]):
            return f"there is no {_NEEDS[one.key][0]}"
        if one.key == "format" and lacks_folder:
            return "several formats need output_dir"
        try:
            check_options_apply(formats, _FORMAT_OPTIONS & {one.key})
        except OptionError:
            return f"it does not shape {' or '.join(formats)}"
        return None

    return [one._replace(unused=one.unused or idle(one)) for one in defaults]
