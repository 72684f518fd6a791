"""Which call of the hotkey starts a recording, and which ends it."""

import time
from pathlib import Path

from stapes.desktop.locks import Lock
from stapes.errors import StapesError

_POLL_S = 0.005
_PATIENCE_S = 10.0


class Turn:
    """Whoever holds the lock records. Anyone else asks for the end by making a file."""

    def __init__(self, folder: Path) -> None:
        self._recording, self._deciding = Lock(folder / "recording.lock"), Lock(folder / "deciding.lock")
        self._request = folder / "stop"

    def begin_or_end(self) -> bool:
        """True if it is for this call to record. Calls in a race take effect one after the other."""
        deadline = time.monotonic() + _PATIENCE_S
        with self._deciding:
            while not self._recording.take():
                if not self.over:
                    self._request.touch()
                    return False
                if time.monotonic() > deadline:
                    raise StapesError("the last stapes dictate does not end; is it suspended?")
                time.sleep(_POLL_S)
            self._request.unlink(missing_ok=True)
            return True

    def is_taken(self) -> bool:
        with self._deciding:
            free = self._recording.take()
            self.release()
            return not free

    @property
    def over(self) -> bool:
        return self._request.exists()

    def release(self) -> None:
        """The next call starts a recording again."""
        self._recording.release()
