"""Deciding whether a press of the hotkey starts a recording, or stops the one that is running."""

import time
from pathlib import Path

from filelock import FileLock, Timeout

from stapes.errors import StapesError

_POLL_S = 0.005
_TIMEOUT_S = 10.0


class RecordingToggle:
    """The process that holds the lock records. Any other asks it to stop by making a file."""

    def __init__(self, folder: Path) -> None:
        # A thread other than the one that starts the recording releases the lock.
        self._recording = FileLock(folder / "recording.lock", mode=0o600, thread_local=False)
        self._deciding = FileLock(folder / "deciding.lock", mode=0o600)
        self._stop_file = folder / "stop"

    def press(self) -> bool:
        """Return True if this process is to record, or else stop the one that does.

        Presses in a race take effect one after the other.
        """
        deadline = time.monotonic() + _TIMEOUT_S
        with self._deciding.acquire(poll_interval=_POLL_S):
            while not self._try_acquire():
                if not self.stop_requested:
                    self._stop_file.touch()
                    return False
                if time.monotonic() > deadline:
                    raise StapesError("the last stapes dictate does not end; is it suspended?")
                time.sleep(_POLL_S)
            self._stop_file.unlink(missing_ok=True)
            return True

    def is_recording(self) -> bool:
        """Return whether another process records."""
        with self._deciding.acquire(poll_interval=_POLL_S):
            free = self._try_acquire()
            self.release()
            return not free

    @property
    def stop_requested(self) -> bool:
        return self._stop_file.exists()

    def release(self) -> None:
        """Let the next press start a recording again."""
        self._recording.release()

    def _try_acquire(self) -> bool:
        try:
            self._recording.acquire(blocking=False)
        except Timeout:
            return False
        return True
