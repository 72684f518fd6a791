"""What only a program may do to its process: encodings, BLAS threads, signals and the exit."""

import gc
import importlib.util
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

# After Ctrl-C, the time allowed for removing drafts before the process ends without waiting for its threads.
_GRACE_S = 0.5

interrupted = threading.Event()
"""Set by Ctrl-C, for work that an exception in the main thread does not reach."""


class _Interrupt(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def run_as_program(command: Callable[[], int]) -> int:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)
        _write_utf8()
        _limit_blas_threads()
        return command()
    except _Interrupt as interrupt:
        _die_of(interrupt.number)
    finally:
        _drop_unwritable_output()
        gc.freeze()  # the collections at exit would walk every object only to free memory


def import_library() -> None:
    """Import NumPy and the engine."""
    if "stapes.api" not in sys.modules:
        with importing():
            importlib.import_module("stapes.api")


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector away from a block of imports: modules make many objects, and they all stay."""
    count = len(sys.modules)
    gc.disable()
    try:
        yield
        if len(sys.modules) > count:
            gc.freeze()
    finally:
        gc.enable()


def _write_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _limit_blas_threads() -> None:
    """Keep OpenBLAS from starting threads, which only fight ours, unless NumPy is the engine."""
    if os.environ.get("STAPES_ISA") != "numpy" and importlib.util.find_spec("stapes._kernels"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _interrupt(number: int, frame: FrameType | None) -> None:
    if interrupted.is_set():
        return  # a second Ctrl-C would cut the cleaning short, and the deadline is near anyway
    deadline = threading.Timer(_GRACE_S, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    interrupted.set()
    raise _Interrupt(number)


def _die_of(number: int) -> NoReturn:
    """End the process by this signal: a shell does not stop its loop for a mere exit status."""
    if os.name == "posix":
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    os._exit(128 + number)


def _drop_unwritable_output() -> None:
    """Discard what cannot be flushed, or Python would complain at exit of a closed pipe or a full disk."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
