"""A model's family before it is loaded, so that a refusal does not wait for a download."""

import os
from contextlib import suppress

from stapes.errors import ModelError, OptionError
from stapes.model.variants import FAMILIES, WHISPER, Abilities
from stapes.options import LoadOptions


def expected_abilities(model: str | os.PathLike[str]) -> Abilities:
    """Return what a model can do, by its files if they are here, or else by its name, or else as Whisper."""
    name = os.fspath(model)
    if "/" in name or os.path.lexists(name):  # a plain name needs none of the readers
        from stapes.checkpoints import locate
        from stapes.util import model_store

        # Loading it says what is wrong.
        with suppress(ModelError), model_store.using(model_store.current.get().changed(None, offline=True)):
            return FAMILIES[locate(model).family]
    return next((one for one in FAMILIES.values() if name.lower() in one.names), WHISPER)


def cannot_run_with(abilities: Abilities, option: str, value: str | None) -> bool:
    """Return whether a family's engines have no use for this value of a field of `LoadOptions`."""
    if option == "engine":
        return value in WHISPER.engines and value not in abilities.engines
    on_gpus = (option == "device" and value not in ("auto", "cpu")) or (option, value) == ("precision", "f16")
    return on_gpus and not abilities.runs_on_gpus


def check_placement(name: str, abilities: Abilities, options: LoadOptions) -> None:
    for option in ("engine", "device", "precision"):
        if cannot_run_with(abilities, option, value := getattr(options, option)):
            raise OptionError(
                f"{name}: {abilities.title} runs only on the CPU's native engine, and not with "
                f"`{option}` {value}; Whisper models such as turbo do"
            )
