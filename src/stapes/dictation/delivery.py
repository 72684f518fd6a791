"""Getting a dictation's text to the user, and saving whatever cannot be delivered."""

import sys
import time
from pathlib import Path
from typing import Literal

from stapes.desktop.microphone import Microphone, as_wav
from stapes.desktop.programs import copy_text, type_text
from stapes.dictation.places import undelivered_folder
from stapes.dictation.session import DictationSession
from stapes.errors import AudioError, OutputError
from stapes.util.files import write_atomically
from stapes.writers.escaping import one_line

Destination = Literal["stdout", "clipboard", "type"]


def deliver(session: DictationSession, microphone: Microphone, to: Destination) -> None:
    """Hand over the text of a session that has ended. An error says where the text or the sound is saved."""
    problems = [str(session.problem)] if session.problem else []
    if not session.transcribed and microphone.has_signal:
        problems.append(_save("the recording", ".wav", as_wav(b"".join(session.blocks), microphone.rate)))
    if session.text:
        problems += _deliver_text(one_line(session.text), to)
    elif not problems:
        muted = session.blocks and not microphone.has_signal
        raise AudioError(microphone.mute_notice if muted else f"{microphone.name}: no speech was heard")
    if problems:
        raise (type(session.problem) if session.problem else OutputError)("; ".join(problems))


def _deliver_text(text: str, to: Destination) -> list[str]:
    """Return nothing on success; otherwise why it failed, and where the text is instead."""
    try:
        {"stdout": _print, "clipboard": copy_text, "type": type_text}[to](text)
        return []
    except OutputError as error:
        problems = [str(error), _save("the text", ".txt", f"{text}\n".encode())]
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


def _save(what: str, suffix: str, data: bytes) -> str:
    """Write a file of a new name, and return the sentence that tells the user of it."""
    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{time.time_ns() % 10**6:06}{suffix}"
    try:
        path = Path(undelivered_folder(), name)
        with write_atomically(path, private=True) as file:
            file.write(data)
    except (OSError, OutputError) as error:
        return f"{what} is in no file ({error})"
    return f"{what} is in {path}"
