"""The process that keeps a model loaded. `ipc.connect` starts it, with the arguments of `main`."""

import json
import math
import os
import secrets
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

import stapes
from stapes.dictation.ipc import BROKEN, Connection, receive, send
from stapes.errors import StapesError
from stapes.util import notices
from stapes.util.files import write_atomically

if TYPE_CHECKING:
    from stapes.live import Live

# The last word before a shorter pause waits for the next, which punctuates better and costs no time.
_LONGEST_PAUSE_S = 2.0
# Sound that has given no word for this much longer than the pause is noise.
_NOISE_S = 3.0
_FIRST_WORD_S = 15.0
_MOST_BEHIND_S = 60.0
_FIRST_CLIENT_S = 30.0  # how long to wait for a first dictation


class Daemon:
    def __init__(self, load_options: dict[str, Any]) -> None:
        self._load_options = load_options
        self._model: stapes.Model | Exception | None = None
        self._changed = threading.Condition()
        self._clients, self._quitting = 0, False
        self._deadline = time.monotonic() + _FIRST_CLIENT_S
        self.warnings: deque[str] = deque()
        """Those that no client has been sent yet."""

    def load(self) -> None:
        model: stapes.Model | Exception
        try:
            model = stapes.load(**self._load_options)
        except Exception as error:
            model = error
        with self._changed:
            self._model = model
            self._changed.notify_all()

    def accept(self, listener: Listener) -> None:
        while True:
            with suppress(*BROKEN):
                threading.Thread(target=self._serve, args=[listener.accept()], daemon=True).start()

    def wait_until_idle(self) -> None:
        with self._changed:
            while self._clients or not (self._quitting or time.monotonic() >= self._deadline):
                self._changed.wait(None if self._clients else self._deadline - time.monotonic())

    def _serve(self, connection: Connection) -> None:
        with self._changed:
            self._clients += 1
        idle_s = None
        with connection, suppress(*BROKEN):
            try:
                message = receive(connection)
                if message["request"] == "dictate":
                    idle_s = message["idle_s"]
                    self._dictate(connection, message["options"], message["pause_s"])
                else:
                    self._quitting |= message["request"] == "quit"
                    send(connection, model=self._load_options["model"], process=os.getpid())
            except BROKEN:
                pass
            except Exception as error:
                said = str(error) if isinstance(error, StapesError) else f"{type(error).__name__}: {error}"
                send(connection, error=said, kind=type(error).__name__)
        with self._changed:
            self._clients -= 1
            if idle_s is not None:
                self._deadline = time.monotonic() + idle_s
            self._changed.notify_all()

    def _dictate(self, connection: Connection, options: dict[str, Any], pause_s: float | None) -> None:
        """Answer each block of PCM with the words that are new. An empty block asks for the last."""
        with self._changed:
            self._changed.wait_for(lambda: self._model is not None)
        if not isinstance(self._model, stapes.Model):
            self._quitting = True
            raise self._model if isinstance(self._model, StapesError) else StapesError(repr(self._model))
        with self._model.listen(**options) as live:
            live.pause_s = min(max(pause_s or _LONGEST_PAUSE_S, live.pause_s), _LONGEST_PAUSE_S)
            live.buffer_s = math.inf  # after a daemon has died, the whole dictation so far is one block
            end = _EndDetector(live, options["sample_rate"], pause_s)
            send(connection)
            while block := connection.recv_bytes():
                live.feed(block)
                live.catch_up(_MOST_BEHIND_S)
                text = end.update(len(block))
                send(connection, text=text, over=end.reached, warnings=self._take_warnings())
            live.result()
            send(connection, text=end.update(0), over=True, warnings=self._take_warnings())

    def _take_warnings(self) -> list[str]:
        with self._changed:
            return [self.warnings.popleft() for _ in range(len(self.warnings))]


class _EndDetector:
    """Endpointing for a whole dictation: it is over when no word has come for `pause_s`."""

    def __init__(self, live: "Live", rate: int, pause_s: float | None) -> None:
        self._live, self._rate, self._pause_s = live, rate, pause_s
        self._fed_s = 0.0
        self._last_word_s: float | None = None
        self._open_utterances = 0

    def update(self, n_bytes: int) -> str:
        """Count a block, and return the text that was committed since the last one."""
        self._fed_s += n_bytes / 2 / self._rate
        events = self._live.poll()
        for event in events:
            self._open_utterances += (event.kind == "started") - (event.kind == "ended")
            if event.words:
                self._last_word_s = event.words[-1].end
        return "".join(event.text for event in events if event.kind == "committed")

    @property
    def reached(self) -> bool:
        if self._pause_s is None:
            return False
        due_s = (
            max(_FIRST_WORD_S, self._pause_s)
            if self._last_word_s is None
            else self._last_word_s + self._pause_s
        )
        return self._fed_s - self._live.behind_s >= due_s + _NOISE_S * bool(self._open_utterances)


def main(address_file: Path, load_options: dict[str, Any]) -> None:
    lock = FileLock(address_file.with_suffix(".lock"), mode=0o600)  # held until the process ends
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return
    if sys.platform == "win32":
        address = rf"\\.\pipe\stapes-{secrets.token_hex(16)}"
    else:
        address = str(address_file.with_suffix(".sock"))
        Path(address).unlink(missing_ok=True)
    daemon, key = Daemon(load_options), secrets.token_bytes(32)
    listener = Listener(address, backlog=8, authkey=key)
    with write_atomically(address_file, private=True) as file:
        file.write(json.dumps({"address": address, "key": key.hex()}).encode())
    with notices.redirect_process(daemon.warnings.append):
        threading.Thread(target=daemon.accept, args=[listener], daemon=True).start()
        daemon.load()
        os.chdir(address_file.parent)  # so as not to hold on to the caller's folder
        daemon.wait_until_idle()
    for suffix in (".card", ".sock", ".log"):
        with suppress(OSError):
            address_file.with_suffix(suffix).unlink()
    os._exit(0)  # a caller that connects just now finds it gone, and starts another


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
