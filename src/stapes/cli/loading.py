"""Loading the model of a command, and saying where it runs."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import stapes
from stapes.cli import console, process
from stapes.devices.families import expected_abilities
from stapes.model.refusals import check_options
from stapes.options import Options

if TYPE_CHECKING:
    from stapes.api import Model
    from stapes.cli.request import CommandLine


def load_model(request: "CommandLine") -> "Model":
    began = time.perf_counter()
    process.import_library()
    check_abilities(request.model, request.options)
    model = stapes.load(request.model, **request.load_options)
    if request.verbose:
        console.say(f"model {model.name}, loaded in {time.perf_counter() - began:.2f} s")
    say_placement(model, request.load_options.get("device"), always=request.verbose)
    return model


def check_abilities(model: str | Path, options: Mapping[str, Any]) -> None:
    """Refuse what the model cannot do, before it is downloaded or anybody begins to speak."""
    check_options(str(model), expected_abilities(model), Options(**options))


def say_placement(model: "Model", device: str | None, *, always: bool = False) -> None:
    """Say where the model runs, unless there was nothing to choose from."""
    from stapes.hardware import find_gpus

    if always or (device != "cpu" if device else model.engine != "native" or find_gpus()):
        console.say(console.with_flags(model.placement))
