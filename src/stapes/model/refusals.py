"""Refusing what a family cannot do, by the table of variants, in a line that names a model that can."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from stapes.errors import OptionError
from stapes.languages import LANGUAGES
from stapes.model.variants import Abilities
from stapes.options import Options, Unasked

_OF_PROMPTS = ("prompt", "condition_on_previous_text")
_OF_SEARCH = ("beam_size", "patience", "length_penalty", "temperature", "best_of", "seed", "suppress_tokens")


def foreign_options(abilities: Abilities) -> tuple[str, ...]:
    """Return the options that steer a kind of decoding which the family lacks."""
    return (*_OF_PROMPTS * (not abilities.takes_prompt), *_OF_SEARCH * (not abilities.searches))


def share_of(options: Mapping[str, Any], abilities: Abilities, among: Iterable[Abilities]) -> dict[str, Any]:
    """Of options that several models are given together, return all but those that only others can use."""
    is_alone = all(one is abilities for one in among)
    return {
        name: value for name, value in options.items() if is_alone or name not in foreign_options(abilities)
    }


def check_options(name: str, abilities: Abilities, options: Options) -> None:
    """Raise OptionError for what was asked for and cannot be done."""
    title, beam = abilities.title, options.beam_size
    if options.task == "translate" and not abilities.translates:
        raise OptionError(f"{name}: {title} cannot translate, as `task` asks; small, medium and large-v3 can")
    if (options.prompt or "").strip() and not abilities.takes_prompt:
        raise OptionError(f"{name}: {title} takes a `glossary`, but no `prompt`; small and turbo take both")
    if beam > 1 and not isinstance(beam, Unasked) and not abilities.searches:
        raise OptionError(f"{name}: {title} has no beam search for `beam_size` {beam}; small and turbo have")
    for code in options.languages:
        if abilities.languages is not None and code not in abilities.languages:
            raise OptionError(
                f"{name}: {title} does not know the `language` {LANGUAGES[code]}, "
                f"only {len(abilities.languages)} European ones; turbo does"
            )


def without_effect(abilities: Abilities, options: Options) -> list[str]:
    """Return the options that were changed in vain. Clients send some by habit, so they are no error."""
    defaults = {one.name: one.default for one in fields(Options)}
    # These ask for what it does anyway: one greedy text, with nothing held back.
    is_met = {
        "prompt": True,
        "beam_size": True,
        "best_of": options.best_of == 1,
        "temperature": options.temperatures[0] == 0,
        "suppress_tokens": {*options.suppress_tokens} <= {-1},
    }
    return [
        name
        for name in foreign_options(abilities)
        if getattr(options, name) != defaults[name] and not is_met.get(name)
    ]


def no_language(name: str, abilities: Abilities, need: str = "") -> OptionError:
    """Return the error for work that must know the language. `need` names a use that a given one serves."""
    cause = f"{name}: {abilities.title} does not tell which language it hears"
    if need:
        return OptionError(f"{cause}, which {need} needs: give one `language`, or use small or turbo")
    return OptionError(f"{cause}; tiny, small and turbo do")


def check_tunable(name: str, abilities: Abilities) -> None:
    if not abilities.tunable:
        raise OptionError(f"{name}: stapes cannot tune {abilities.title}; it can tune small and turbo")
