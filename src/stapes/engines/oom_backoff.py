"""An engine that halves its batch when memory runs out, and goes on."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from stapes.engines import EncodeRequest, Engine, Request
from stapes.engines.gpu_memory import is_out_of_memory
from stapes.options import Options
from stapes.util.notices import notify

_Result = TypeVar("_Result")


@dataclass
class _WindowState:
    """All that it takes to do a window's work again on a new engine."""

    options: Options
    inner_window: int | None
    """Its number in the inner engine, unless it waits for room there."""
    last_encode: EncodeRequest | None = None
    pending: Request | None = None
    """The request whose answer the caller waits for."""
    sent: Request | None = None
    """The request in the inner engine: the pending one, or the encode that has to be redone first."""


class OomBackoffEngine:
    """Preempts the windows that no longer fit, and recomputes them later, as vLLM does.

    Sampling is seeded, so redoing a request changes nothing.
    """

    def __init__(self, make: Callable[[int], Engine], windows: int, refusal: Callable[[], Exception]) -> None:
        """`make` gives an engine for so many windows, and `refusal` the error if even one is too many."""
        self._make, self._refusal = make, refusal
        self._windows: dict[int, _WindowState] = {}
        self._inner: Engine | None = None
        self.capacity = windows
        self.spec = self._with_backoff(lambda engine: engine.spec)

    def check(self, options: Options) -> None:
        # Callers' threads come here, so it must not build an engine.
        if (inner := self._inner) is not None:
            inner.check(options)

    def admit(self, options: Options) -> int | None:
        if len(self._windows) >= self.capacity:
            return None
        inner_window = None if self._inner is None else self._inner.admit(options)
        if inner_window is None and self._windows:
            return None
        window = min(set(range(self.capacity)) - self._windows.keys())
        self._windows[window] = _WindowState(options, inner_window)
        return window

    def release(self, window: int) -> None:
        state = self._windows.pop(window, None)
        if state is not None and state.inner_window is not None and self._inner is not None:
            self._inner.release(state.inner_window)

    def submit(self, window: int, request: Request) -> None:
        state = self._windows[window]
        state.pending = request
        if isinstance(request, EncodeRequest):
            state.last_encode = request
        self._with_backoff(lambda engine: _send(engine, state))

    def advance(self) -> dict[int, Any]:
        inner_answers = self._with_backoff(self._advance_inner) if self._windows else {}
        answers = {}
        for window, state in self._windows.items():
            if state.inner_window in inner_answers:
                answer = inner_answers[state.inner_window]
                if state.sent is state.pending or isinstance(answer, Exception):
                    answers[window], state.pending = answer, None
                state.sent = None
        return answers

    def _advance_inner(self, engine: Engine) -> dict[int, Any]:
        for state in self._windows.values():
            _send(engine, state)
        answers = engine.advance()
        for answer in answers.values():
            if isinstance(answer, Exception) and is_out_of_memory(answer):
                raise answer
        return answers

    def _with_backoff(self, work: Callable[[Engine], _Result]) -> _Result:
        while True:
            try:
                if self._inner is None:
                    self._inner = self._make(self.capacity)
                return work(self._inner)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            # Out here, the error's traceback no longer holds on to the old engine's memory.
            self._inner = None
            for state in self._windows.values():
                state.inner_window = state.sent = None
            gc.collect()
            if self.capacity == 1:
                raise self._refusal()
            self.capacity //= 2
            notify(f"ran out of memory: going on with {self.capacity} at a time in the batch")


def _send(engine: Engine, state: _WindowState) -> None:
    """Submit the window's next request, if it has one and the engine has room for it."""
    request = state.pending
    if request is None or state.sent is not None:
        return
    if state.inner_window is None:
        state.inner_window, request = engine.admit(state.options), state.last_encode or request
    if state.inner_window is not None:
        state.sent = request
        engine.submit(state.inner_window, request)
