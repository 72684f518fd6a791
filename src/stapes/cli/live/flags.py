"""The flags that `listen`, `dictate` and `record` share."""

import dataclasses

from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.values import nonempty
from stapes.errors import AudioError
from stapes.options import LoadOptions, Options

_LIVE = {"language", "task", "prompt", "glossary", "vad", "vad_threshold", "beam_size", "exact"}


def add_model_flags(parser: Parser, default: str) -> None:
    parser.add_model(usual=default)
    parser.add_options("running the model", LoadOptions)
    parser.add_options(
        "transcribing", Options, without={one.name for one in dataclasses.fields(Options)} - _LIVE
    )


def add_microphone_flags(parser: Parser, several: bool = False) -> None:
    parser.add_argument(
        "--microphone",
        type=nonempty,
        action="append" if several else "store",
        metavar="NAME",
        help="a part of its name, or system for what the computer plays" + "; one for each speaker" * several,
    )
    parser.add_argument("--list-microphones", action="store_true", help="show their names")


def list_microphones() -> int:
    from stapes.desktop.devices import list_devices

    if not (devices := list_devices()):
        raise AudioError("no microphone was found")
    for device in devices:
        notes = ["default"] * device.default + ["the system's audio"] * device.loopback
        print(console.printable(device.name + (f"  ({', '.join(notes)})" if notes else "")))
    return 0
