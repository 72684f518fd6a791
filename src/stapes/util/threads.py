"""One piece of work on a thread of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def in_thread(name: str, work: Callable[[], _Result], *, daemon: bool | None = None) -> Future[_Result]:
    """Start `work` on a new thread, and return its future.

    An executor would not do: it takes no work once the main thread has ended, and is always waited for.
    """
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=f"stapes {name}", daemon=daemon).start()
    return future
