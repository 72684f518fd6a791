"""One dictation, from the microphone to its text."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stapes.desktop.microphone import BLOCK_S, Microphone
from stapes.dictation import ipc
from stapes.dictation.toggle import RecordingToggle
from stapes.errors import AudioError, ModelError, StapesError
from stapes.util.notices import notify

LONGEST_S = 3600
_TRIES = 3
_SLOW_LOAD_S = 10.0
_POLL_S = 0.004


class DictationSettings(NamedTuple):
    load_options: dict[str, Any]
    """The keywords of `load`."""
    options: dict[str, Any]
    pause_s: float | None
    idle_s: float


class DictationSession:
    """Records, and streams the sound to the daemon. `text` and `blocks` survive any failure."""

    def __init__(
        self, microphone: Microphone, toggle: RecordingToggle, folder: Path, settings: DictationSettings
    ) -> None:
        self.text = ""
        self.blocks: list[bytes] = []
        self.problem: StapesError | None = None
        self.transcribed = False
        """Whether the text is that of all the blocks."""
        self._microphone, self._toggle, self._folder, self._settings = microphone, toggle, folder, settings
        self._new_blocks = self._record()
        self._ending = threading.Event()

    def run(self) -> None:
        watcher = threading.Thread(target=self._stop_when_asked, name="stapes hotkey", daemon=True)
        watcher.start()
        try:
            self._transcribe_with_retries()
        except StapesError as error:
            self.problem = error
        finally:
            self.end()
            watcher.join()
        for _ in self._new_blocks:
            pass

    def end(self) -> None:
        """Stop recording, and let the rest be transcribed."""
        self._ending.set()

    def _stop_when_asked(self) -> None:
        while not (self._toggle.stop_requested or self._ending.wait(_POLL_S)):
            pass
        self._microphone.stop()
        self._toggle.release()

    def _record(self) -> Iterator[bytes]:
        try:
            for block in self._microphone:
                self.blocks.append(block)
                if len(self.blocks) == round(LONGEST_S / BLOCK_S):
                    notify("the dictation was ended after an hour")
                    self.end()
                yield block
        except AudioError as error:
            self.problem = self.problem or error
            self.end()

    def _transcribe_with_retries(self) -> None:
        for _ in range(_TRIES):
            with suppress(*ipc.BROKEN), ipc.connect(self._folder, self._settings.load_options) as connection:
                return self._transcribe(connection)
        raise ModelError(f"the background process ended {_TRIES} times; there may be too little memory")

    def _transcribe(self, connection: ipc.Connection) -> None:
        _, options, pause_s, idle_s = self._settings
        options = options | {"sample_rate": self._microphone.rate}
        ipc.send(connection, request="dictate", options=options, pause_s=pause_s, idle_s=idle_s)
        if not connection.poll(_SLOW_LOAD_S):
            notify("the model is still loading or downloading; nothing is lost meanwhile")
        ipc.receive(connection)
        text = ""
        earlier = [b"".join(self.blocks)] if self.blocks else []  # which a daemon that has died was given
        for blocks in (earlier, self._new_blocks, [b""]):
            for block in blocks:
                connection.send_bytes(block)
                answer = ipc.receive(connection)
                text += answer["text"]
                self.text = max(self.text, text.strip(), key=len)
                for message in answer["warnings"]:
                    notify(message)
                if answer["over"]:
                    self.end()
        self.text, self.transcribed = text.strip(), True
