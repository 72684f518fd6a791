"""Handing text to the desktop: to its clipboard, its focused window or its notifications.

The text goes to a program's standard input, and never through a shell or a command line.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from stapes.desktop.layouts import layout_that_garbles
from stapes.errors import OutputError, missing_extra
from stapes.writers.escaping import one_line

_Command = tuple[str, ...]
_COPIERS: dict[str, Sequence[_Command]] = {
    "WAYLAND_DISPLAY": [("wl-copy", "--type", "text/plain;charset=utf-8")],
    "DISPLAY": [("xclip", "-selection", "clipboard"), ("xsel", "--clipboard", "--input")],
}
_TIMEOUT_S, _S_PER_CHARACTER = 10.0, 0.1
_ON_UNIX = sys.platform not in ("darwin", "win32")


def copy_text(text: str) -> None:
    """Put the text on the clipboard, or raise OutputError."""
    if _ON_UNIX:
        # The clipboard of X is shared with Wayland's.
        return _run_one("copy", [one for name in _displays("copy") for one in _COPIERS[name]], text)
    try:
        import pyperclip

        pyperclip.copy(text)
    except ImportError as error:
        raise OutputError(str(missing_extra("copying", "live", error))) from error
    except RuntimeError as error:
        raise OutputError(f"cannot copy: {error}") from error


def type_text(text: str) -> None:
    """Type one line. A line break could send a message or run a command. Raises OutputError."""
    text = one_line(text)
    if _ON_UNIX:
        return _run_one("type", _typing_commands(text), text)
    if sys.platform == "darwin" and not _may_control_the_mac():
        raise OutputError("cannot type: allow it in System Settings, Privacy & Security, Accessibility")
    try:
        from pynput.keyboard import Controller, Key
    except ImportError as error:
        raise OutputError(str(missing_extra("typing", "live", error))) from error
    keyboard = Controller()
    try:
        for modifier in (Key.ctrl, Key.alt, Key.shift, Key.cmd):  # the hotkey may still be held
            keyboard.release(modifier)
        keyboard.type(text)
    except (Controller.InvalidCharacterException, OSError) as error:
        raise OutputError(f"cannot type: {error}") from error


def show_notification(message: str, seconds: int) -> None:
    """Show a desktop notification if `notify-send` is there, without waiting for it."""
    with suppress(OSError):
        subprocess.Popen(
            ["notify-send", "--app-name=stapes", f"--expire-time={1000 * seconds}", "--", message],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def _typing_commands(text: str) -> list[_Command]:
    if _displays("type")[0] == "DISPLAY":
        # For a letter that is on no key, xdotool changes the layout, and the window needs time to notice.
        delay_ms = "2" if text.isascii() else "25"
        return [("xdotool", "type", "--clearmodifiers", "--delay", delay_ms, "--file", "-")]
    # Not xdotool, which would reach only some windows and report success. GNOME and KDE refuse wtype.
    # ydotool presses the keys of a US keyboard, and would leave other letters out.
    return [("wtype", "-"), *[("ydotool", "type", "--file", "-")] * text.isascii()]


def _displays(verb: str) -> list[str]:
    if not (names := [name for name in _COPIERS if os.environ.get(name)]):
        raise OutputError(f"cannot {verb}: there is no desktop, as DISPLAY and WAYLAND_DISPLAY are not set")
    return names


def _run_one(verb: str, commands: Sequence[_Command], text: str) -> None:
    """Give the text to the first command that succeeds, or raise OutputError."""
    problems = []
    for command in commands:
        if (problem := _run(command, text)) is None:
            return
        problems.append(f"{command[0]} {problem}")
    raise OutputError(f"cannot {verb}: {', and '.join(problems)}")


def _run(command: _Command, text: str) -> str | None:
    """Return what went wrong, or None."""
    if shutil.which(command[0]) is None:
        return "is not installed"
    if command[0] == "ydotool" and (layout := layout_that_garbles(text)):
        return f"would press the wrong keys on the layout {layout}"
    # No pipes for its output: a copier stays behind to serve the clipboard, and would hold them open.
    with tempfile.TemporaryFile() as errors:
        try:
            status = subprocess.run(
                command,
                input=text.encode(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=os.environ | {"LC_ALL": "C.UTF-8"},
                timeout=_TIMEOUT_S + _S_PER_CHARACTER * len(text),
                start_new_session=True,
                check=False,
            ).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"failed ({error})"
        errors.seek(0)
        said = errors.readline().decode(errors="replace").strip()
    return f"failed ({said or f'status {status}'})" if status else None


def _may_control_the_mac() -> bool:
    """Return whether macOS lets us type. Without the permission, it drops every key in silence."""
    services = ctypes.CDLL("/System/Library/Frameworks/ApplicationServices.framework/ApplicationServices")
    services.AXIsProcessTrusted.restype = ctypes.c_bool
    return bool(services.AXIsProcessTrusted())
