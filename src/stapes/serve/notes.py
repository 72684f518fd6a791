"""The library's warnings name a client's files, so they go to that client and not to the log."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stapes.errors import StapesWarning

_here = threading.local()


@contextmanager
def routed_warnings() -> Iterator[None]:
    """Make `noting` work. Python has one hook for warnings, which all threads share."""
    with warnings.catch_warnings():
        show_others = warnings.showwarning

        def show(message: Warning | str, *place: Any, **more: Any) -> None:
            if (notes := getattr(_here, "notes", None)) is None or not isinstance(message, StapesWarning):
                show_others(message, *place, **more)
            elif str(message) not in notes:
                notes.append(str(message))

        warnings.simplefilter("always", StapesWarning)
        warnings.showwarning = show
        yield


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Add this thread's warnings to a list."""
    _here.notes = notes
    try:
        yield
    finally:
        _here.notes = None
