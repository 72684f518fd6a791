"""The flags that `listen`, `dictate` and `record` share."""

import dataclasses
from typing import get_type_hints

from stapes.cli import console
from stapes.cli.flags import Parser, nonempty
from stapes.options import LoadOptions, Options

_LIVE = ("language", "task", "prompt", "glossary", "vad", "vad_threshold", "beam_size", "exact")


def add_model_flags(parser: Parser, default: str) -> None:
    parser.add_argument(
        "-m",
        "--model",
        type=nonempty,
        default=default,
        metavar="NAME|HUB_ID|PATH",
        help=f"tiny, base, small, medium, large-v3, turbo and others (default: {default})",
    )
    hints = get_type_hints(Options)
    fields = [
        (one.name, hints[one.name], dataclasses.field(default=one.default, metadata=one.metadata))
        for one in dataclasses.fields(Options)
        if one.name in _LIVE
    ]
    parser.add_options("running the model", LoadOptions)
    parser.add_options("transcribing", dataclasses.make_dataclass("LiveOptions", fields))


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
    from stapes.errors import AudioError

    if not (devices := list_devices()):
        raise AudioError("no microphone was found")
    for device in devices:
        notes = ["default"] * device.default + ["the system's audio"] * device.loopback
        print(console.printable(device.name + (f"  ({', '.join(notes)})" if notes else "")))
    return 0
