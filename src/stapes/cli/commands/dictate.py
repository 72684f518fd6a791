"""`stapes dictate`: one call starts recording, and the next ends it. The first delivers the text.

The user waits for the text from the second call on, so the imports that it does not need are local.
"""

import math
import sys
from typing import TYPE_CHECKING

from stapes.cli import console
from stapes.dictation.places import runtime_folder
from stapes.dictation.toggle import RecordingToggle
from stapes.errors import StapesError

if TYPE_CHECKING:
    from argparse import Namespace

    from stapes.cli.flags import Parser

_EXAMPLES = {
    "stapes dictate": "speak, pause, and read it here",
    "stapes dictate --to type --language en": "for a hotkey: type into the focused window",
    "stapes dictate --to clipboard --pause none": "only a second call ends it",
}
_LONGEST_S = 30 * 24 * 3600
_BRIEF_S, _LONG_S = 2, 15
_NOT_A_PRESS = ("-h", "--help", "--status", "--quit", "--list-microphones", "--list_microphones")


def main(argv: list[str]) -> int:
    toggle = None if set(argv) & set(_NOT_A_PRESS) else RecordingToggle(runtime_folder())
    if toggle is not None and not toggle.press():
        return 0
    try:
        return _run(argv, toggle)
    except StapesError as error:
        _tell_desktop(f"stapes: {console.with_flags(str(error))}", _LONG_S)
        raise
    finally:
        if toggle is not None:
            toggle.release()


def _run(argv: list[str], toggle: RecordingToggle | None) -> int:
    """Record if the call was a press of the toggle, and otherwise answer its question."""
    from stapes.cli.live.flags import list_microphones
    from stapes.dictation.ipc import ask_all

    values = make_parser().parse_flags(argv)
    if values.list_microphones:
        return list_microphones()
    if values.quit:
        ask_all(runtime_folder(), "quit")
    elif values.status or toggle is None:
        recording = toggle is None and RecordingToggle(runtime_folder()).is_recording()
        print("recording" if recording else "not recording")
        for answer in ask_all(runtime_folder(), "status"):
            print(console.printable(f"{answer['model']} is warm in process {answer['process']}"))
    else:
        _dictate(values, toggle)
    return 0


def _dictate(values: "Namespace", toggle: RecordingToggle) -> None:
    from stapes.cli.flags import given
    from stapes.cli.live.signals import ending_on_signal
    from stapes.cli.loading import check_abilities
    from stapes.cli.model_flags import default_model, use_store
    from stapes.desktop.devices import find_device
    from stapes.desktop.microphone import Microphone, quiet_portaudio
    from stapes.dictation.delivery import deliver
    from stapes.dictation.session import DictationSession, DictationSettings
    from stapes.options import LoadOptions, Options

    use_store(values)
    load_options = given(LoadOptions, values) | {"model": values.model or default_model(values)}
    settings = DictationSettings(load_options, given(Options, values), values.pause, values.idle)
    check_abilities(load_options["model"], settings.options)
    with quiet_portaudio(), Microphone(find_device(values.microphone)) as microphone:
        console.say(f"listening to {microphone.name}")
        if values.to != "stdout":
            _tell_desktop("Listening", _BRIEF_S)
        session = DictationSession(microphone, toggle, runtime_folder(), settings)
        with ending_on_signal(session.end):
            session.run()
        deliver(session, microphone, values.to)


def _tell_desktop(message: str, seconds: int) -> None:
    """Show a notification to a user who has no terminal, as under a hotkey."""
    from stapes.desktop.programs import show_notification

    if sys.stderr is None or not sys.stderr.isatty():
        show_notification(console.printable(message), seconds)


def _seconds(text: str) -> float:
    from argparse import ArgumentTypeError

    from stapes.cli.values import as_seconds

    try:
        seconds = as_seconds(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_S:
        raise ArgumentTypeError(f"expected seconds from 0 to {_LONGEST_S}, not {text!r}")
    return seconds


def _pause(text: str) -> float | None:
    return None if text.lower() == "none" else _seconds(text) or None


def make_parser() -> "Parser":
    from stapes.cli.flags import Parser
    from stapes.cli.live.flags import add_microphone_flags, add_model_flags
    from stapes.options import DEFAULT_MODEL

    parser = Parser("dictate", _EXAMPLES, "One call starts recording. The next, or a pause, ends it.")
    add = parser.add_argument
    add(
        "--to",
        choices=("stdout", "clipboard", "type"),
        default="stdout",
        metavar="stdout|clipboard|type",
        help="where the text goes (default: stdout)",
    )
    add(
        "--pause",
        type=_pause,
        default=2.0,
        metavar="SECONDS|none",
        help="the quiet that ends it (default: 2)",
    )
    add(
        "--idle",
        type=_seconds,
        default=900.0,
        metavar="TIME",
        help="how long the model stays warm afterwards (default: 15:00)",
    )
    add("--status", action="store_true", help="say whether it is recording, and which model is warm")
    add("--quit", action="store_true", help="end the background process")
    add_microphone_flags(parser)
    add_model_flags(parser, DEFAULT_MODEL)
    return parser
