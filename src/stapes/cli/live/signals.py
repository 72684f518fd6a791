"""Signals in commands that record: the first Ctrl-C ends the input, and only a second ends the work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def ending_on_signal(end: Callable[[], None]) -> Iterator[None]:
    """Call `end` on a new thread at the first signal to stop, and then restore the usual handlers."""
    numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
    ]
    handlers = {number: signal.getsignal(number) for number in numbers}
    handlers = {number: handler for number, handler in handlers.items() if handler != signal.SIG_IGN}
    if threading.current_thread() is not threading.main_thread():
        handlers = {}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def ended(*_: object) -> None:
        restore()
        # The interrupted code may hold a lock that `end` needs.
        threading.Thread(target=end, daemon=True).start()

    for number in handlers:
        signal.signal(number, ended)
    try:
        yield
    finally:
        restore()
