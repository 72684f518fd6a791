"""The flags of a command line whose inputs are all saved transcripts."""

import argparse
from dataclasses import fields

from stapes.errors import OptionError
from stapes.options import Options
from stapes.util.notices import notify

_TAKEN = ("glossary", "language")
# With any of these the user expects another transcript, which no warning would make up for.
_NEED_THE_RECORDING = ("task", "start", "end", "track", "channel", "diarize")


def take_saved_flags(values: argparse.Namespace, name: str) -> tuple[str, ...]:
    """Remove the options that only a model could honour, and return the speakers' new names."""
    names = tuple(vars(values).pop("speakers", ()))
    given = [
        one.name
        for one in fields(Options)
        if one.name not in _TAKEN and vars(values).pop(one.name, one.default) != one.default
    ]
    for option in given:
        if option in _NEED_THE_RECORDING:
            raise OptionError(f"{name}: `{option}` needs the recording, and this is a saved transcript")
    if given:
        flags = ", ".join(f"`{option}`" for option in given)
        notify(f"{name}: a saved transcript is not transcribed again, so {flags} can have no effect")
    return names
