"""Carrying sound from a microphone or a pipe to live streams."""

import threading
from collections.abc import Callable, Sequence

from stapes.audio.pcm_stream import PipedAudio
from stapes.desktop.microphone import Microphone
from stapes.errors import AudioError, CancelledError
from stapes.live.stream import Live

_PIPE_LEAD_S = 40.0  # a pipe that is faster than speech waits, with enough in hand to fill a window


class Feeder(threading.Thread):
    """Feeds a source's blocks to its stream, or each of its channels to one, and then finishes them."""

    def __init__(
        self, source: Microphone | PipedAudio, lives: Sequence[Live], on_error: Callable[[str], None]
    ) -> None:
        """`on_error` is given the message, on this thread, if the source fails."""
        super().__init__(name="stapes feeder", daemon=True)
        self.failed = False
        self._source, self._lives, self._on_error = source, lives, on_error

    def run(self) -> None:
        try:
            for block in self._source:
                for channel, live in enumerate(self._lives):
                    if isinstance(block, bytes):
                        live.feed(block)
                    else:
                        live.feed(block[:, channel] if len(self._lives) > 1 else block)
                        live.catch_up(_PIPE_LEAD_S)
        except (AudioError, OSError) as error:
            self.failed = True
            self._on_error(str(error))
        except Exception as error:  # the model's, which the reader of the stream gets too
            self.failed = not isinstance(error, CancelledError)
        finally:
            self._finish()

    def stop(self) -> None:
        """End the input here. What has been fed is still transcribed."""
        if isinstance(self._source, Microphone):
            self._source.stop()
        else:  # a read cannot be interrupted
            self._finish()

    def _finish(self) -> None:
        for live in self._lives:
            live.finish()
