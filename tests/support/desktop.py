"""A private sound server with a virtual microphone, a private display, and the command running on them."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.support.waiting import PATIENCE_S, wait_until

FIRST_CLAUSE_S = 3.6
"""Of the sample: "The smallest bone in your body sits inside your ear"."""


def need(*programs):
    if missing := [program for program in programs if shutil.which(program) is None]:
        pytest.skip(f"needs {', '.join(missing)}")


def pcm(samples):
    return np.clip(np.asarray(samples) * 32768, -32768, 32767).astype("<i2").tobytes()


class Command:
    """`stapes ...` in the background. `out` and `err` grow as it writes."""

    def __init__(self, *arguments, env=None, stdin=subprocess.DEVNULL):
        command = [sys.executable, "-m", "stapes", *map(str, arguments)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=env, stdin=stdin, stdout=pipe, stderr=pipe, bufsize=0)
        self._said = bytearray(), bytearray()
        self._readers = [
            threading.Thread(target=self._read, args=pair, daemon=True)
            for pair in zip((self.process.stdout, self.process.stderr), self._said, strict=True)
        ]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _read(pipe, said):
        with pipe:
            while data := pipe.read(4096):
                said += data

    out = property(lambda self: self._said[0].decode(errors="replace"))
    err = property(lambda self: self._said[1].decode(errors="replace"))

    def says(self, text, times=1):
        wait_until(lambda: (self.out + self.err).count(text) >= times or self.process.poll() is not None)
        if (self.out + self.err).count(text) < times:
            self.end()
        assert (self.out + self.err).count(text) >= times, self.out + self.err

    def end(self):
        status = self.process.wait(PATIENCE_S)
        for reader in self._readers:
            reader.join(PATIENCE_S)
        return status


class Desktop:
    def __init__(self, folder):
        self.folder, self.commands = folder, []
        ours = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "PULSE_SOURCE", "PULSE_SINK")
        self.env = {name: value for name, value in os.environ.items() if name not in ours} | {
            "PULSE_SERVER": f"unix:{folder}/sound",
            **dict.fromkeys(("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(folder)),
        }

    def run(self, *command, **settings):
        return subprocess.run(command, env=self.env, capture_output=True, timeout=PATIENCE_S, **settings)

    def stapes(self, *arguments, env=None, **settings):
        self.commands.append(Command(*arguments, env=self.env | (env or {}), **settings))
        return self.commands[-1]

    def plug(self, name, description):
        """A microphone that hears what is played into `mouth`. Gives what `unplug` takes."""
        properties = f"source_properties=\"device.description='{description}'\""
        module = ("module-remap-source", "master=mouth.monitor", f"source_name={name}", properties)
        return self.run("pactl", "load-module", *module, check=True).stdout.strip()

    def unplug(self, module):
        self.run("pactl", "unload-module", module, check=True)

    def play(self, samples, sink="mouth"):
        """Returns when it has been played."""
        raw = ("--raw", "--rate=16000", "--channels=1", "--format=s16le", "--latency-msec=200")
        self.run("pacat", f"--device={sink}", *raw, input=pcm(samples), check=True)


@contextmanager
def sound_server():
    need("pulseaudio", "pactl", "pacat")
    if find_spec("sounddevice") is None:
        pytest.skip("needs sounddevice")
    # Not pytest's folder, whose name may be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="stapes-", ignore_cleanup_errors=True) as folder:
        desktop = Desktop(Path(folder))
        modules = [
            f"module-native-protocol-unix socket={folder}/sound auth-anonymous=1",
            *(f"module-null-sink sink_name={name} rate=48000 norewinds=1" for name in ("mouth", "speakers")),
        ]
        command = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        command += [f"--load={module}" for module in modules]
        with subprocess.Popen(command, env=desktop.env, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: desktop.run("pactl", "set-default-sink", "speakers").returncode == 0)
                desktop.plug("desk", "Desk Microphone")
                desktop.run("pactl", "set-default-source", "desk", check=True)
                yield desktop
            finally:
                for one in desktop.commands:
                    one.process.kill()
                desktop.stapes("dictate", "--quit").end()
                server.terminate()


@contextmanager
def display():
    """Gives its name."""
    need("Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "640x480x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


_WINDOW = """
import pathlib, sys, tkinter
root = tkinter.Tk()
box = tkinter.Text(root)
box.pack()
root.wait_visibility()
box.focus_force()
def keep():
    draft = pathlib.Path(sys.argv[1] + ".part")
    draft.write_text(box.get("1.0", "end-1c"), encoding="utf-8")
    if root.focus_get() is box:
        draft.replace(sys.argv[1])
    root.after(20, keep)
keep()
root.mainloop()
"""


@contextmanager
def window(name, folder):
    """A text box with the focus. Gives a function for what it holds."""
    pytest.importorskip("tkinter")
    path, env = folder / "window.txt", os.environ | {"DISPLAY": name, "LC_ALL": "C.UTF-8"}
    with subprocess.Popen([sys.executable, "-c", _WINDOW, path], env=env) as program:
        try:
            wait_until(path.exists)
            yield lambda: path.read_text(encoding="utf-8")
        finally:
            program.terminate()
