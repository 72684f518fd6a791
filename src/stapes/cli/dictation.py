"""The call of `stapes dictate` that records: its flags, and the delivery of its text."""

import argparse
import math
import sys
import time
from pathlib import Path

from stapes.cli import console
from stapes.cli.flags import Parser, given
from stapes.cli.live_flags import add_microphone_flags, add_model_flags, list_microphones
from stapes.cli.stopping import ending_on_signal
from stapes.cli.values import as_seconds
from stapes.desktop.devices import find_device
from stapes.desktop.microphone import Microphone, as_wav, hushed_portaudio
from stapes.desktop.programs import copy_text, notify, type_text
from stapes.dictation import link
from stapes.dictation.places import kept_folder, runtime_folder
from stapes.dictation.session import Session, Settings
from stapes.dictation.turn import Turn
from stapes.errors import AudioError, OutputError, StapesError
from stapes.options import DEFAULT_MODEL, LoadOptions, Options
from stapes.writers.escaping import one_line

_EXAMPLES = {
    "stapes dictate": "speak, pause, and read it here",
    "stapes dictate --to type --language en": "for a hotkey: type into the focused window",
    "stapes dictate --to clipboard --pause none": "only a second call ends it",
}
_LONGEST_S = 30 * 24 * 3600
_BRIEF_S, _LONG_S = 2, 15


def run(argv: list[str], turn: Turn | None) -> int:
    """Without a turn, the call only asks something."""
    try:
        values = make_parser().parse_flags(argv)
        if values.list_microphones:
            return list_microphones()
        if turn is None or values.status or values.quit:
            return _ask(values.quit, turn is None and Turn(runtime_folder()).is_taken())
        _dictate(values, turn)
    except StapesError as error:
        _notify(f"stapes: {error}", _LONG_S)
        raise
    return 0


def _ask(quit: bool, recording: bool) -> int:
    answers = link.ask_all(runtime_folder(), "quit" if quit else "status")
    if not quit:
        print("recording" if recording else "not recording")
        for answer in answers:
            print(console.printable(f"{answer['model']} is warm in process {answer['process']}"))
    return 0


def _dictate(values: argparse.Namespace, turn: Turn) -> None:
    loading, options = given(LoadOptions, values), given(Options, values)
    settings = Settings(loading | {"model": values.model}, options, values.pause, values.idle)
    with hushed_portaudio(), Microphone(find_device(values.microphone)) as microphone:
        console.say(f"listening to {microphone.name}")
        if values.to != "stdout":
            _notify("Listening", _BRIEF_S)
        session = Session(microphone, turn, runtime_folder(), settings)
        with ending_on_signal(session.end):
            session.run()
        problems = [str(session.problem)] if session.problem else []
        if not session.transcribed and microphone.heard:
            problems.append(_keep("the recording", ".wav", as_wav(b"".join(session.blocks), microphone.rate)))
        if session.text:
            problems += _deliver(one_line(session.text), values.to)
        elif not problems:
            muted = session.blocks and not microphone.heard
            raise AudioError(microphone.mute_notice if muted else f"{microphone.name}: no speech was heard")
    if problems:
        raise (type(session.problem) if session.problem else OutputError)("; ".join(problems))


def _deliver(text: str, to: str) -> list[str]:
    """If it cannot go there: why, and where it is instead."""
    try:
        {"stdout": _print, "clipboard": copy_text, "type": type_text}[to](text)
        return []
    except OutputError as error:
        problems = [str(error), _keep("the text", ".txt", f"{text}\n".encode())]
    for where, other in (("the clipboard", copy_text), ("standard output", _print)):
        try:
            if other is _print or to == "type":
                other(text)
                problems[-1] += f", and on {where}"
        except OutputError:
            continue
    return problems


def _print(text: str) -> None:
    if sys.stdout is None:
        raise OutputError("there is no standard output")
    try:
        print(text, flush=True)
    except OSError as error:
        raise OutputError(f"standard output: cannot write: {error.strerror}") from error


def _keep(what: str, suffix: str, data: bytes) -> str:
    try:
        path = Path(kept_folder(), f"{time.strftime('%Y-%m-%d-%H%M%S')}-{time.time_ns() % 10**6:06}{suffix}")
        path.write_bytes(data)
    except (OSError, OutputError) as error:
        return f"{what} is in no file ({error})"
    return f"{what} is in {path}"


def _notify(message: str, seconds: int) -> None:
    if sys.stderr is None or not sys.stderr.isatty():
        notify(console.printable(message), seconds)


def _seconds(text: str) -> float:
    try:
        seconds = as_seconds(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_S:
        raise argparse.ArgumentTypeError(f"expected seconds from 0 to {_LONGEST_S}, not {text!r}")
    return seconds


def _pause(text: str) -> float | None:
    return None if text.lower() == "none" else _seconds(text) or None


def make_parser() -> Parser:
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
