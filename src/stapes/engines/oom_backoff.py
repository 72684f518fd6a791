"""An engine that halves its batch when memory runs out, and goes on."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from stapes.engines import Alignment, DecodeRequest, DecodeResult, Engine
from stapes.engines.gpu_memory import is_out_of_memory
from stapes.ops import Floats
from stapes.options import Options
from stapes.util.notices import notify

_Result = TypeVar("_Result")


@dataclass
class _Guest:
    """All that it takes to do a window's work again."""

    options: Options
    place: int | None
    """Its slot in the inner engine, unless it has to wait for one."""
    samples: Floats | None = None
    thin: bool = False
    attempt: DecodeRequest | None = None


class OomBackoffEngine:
    """Windows that no longer fit wait their turn. Attempts are seeded, so redoing one changes nothing."""

    def __init__(self, make: Callable[[int], Engine], windows: int, refusal: Callable[[], Exception]) -> None:
        """`make` gives an engine for so many windows, and `refusal` the error if even one is too many."""
        self._make, self._refusal = make, refusal
        self._guests: dict[int, _Guest] = {}
        self._inner: Engine | None = None
        self.capacity = windows
        self.card = self._survive(lambda engine: engine.card)

    def check(self, options: Options) -> None:
        # Callers' threads come here, so it must not build an engine.
        if (inner := self._inner) is not None:
            inner.check(options)

    def admit(self, options: Options) -> int | None:
        if len(self._guests) >= self.capacity:
            return None
        slot = min(set(range(self.capacity)) - self._guests.keys())
        place = None if self._inner is None else self._inner.admit(options)
        if place is None and self._guests:
            return None
        self._guests[slot] = _Guest(options, place)
        return slot

    def release(self, slot: int) -> None:
        if (guest := self._guests.pop(slot, None)) is not None:
            self._unseat(guest)

    def encode(self, slot: int, samples: Floats, *, thin: bool, between_layers: Callable[[], None]) -> bool:
        guest = self._guests[slot]
        guest.samples = None
        thinned = self._seated(
            guest,
            lambda engine, place: engine.encode(place, samples, thin=thin, between_layers=between_layers),
        )
        guest.samples, guest.thin = samples, thin
        return thinned

    def languages(self, slot: int) -> dict[str, float]:
        return self._seated(self._guests[slot], lambda engine, place: engine.languages(place))

    def submit(self, slot: int, attempt: DecodeRequest) -> None:
        self._seated(self._guests[slot], lambda engine, place: engine.submit(place, attempt))
        self._guests[slot].attempt = attempt

    def align(self, slot: int, prompt: Sequence[int], text: Sequence[int], positions: int) -> Alignment:
        return self._seated(
            self._guests[slot], lambda engine, place: engine.align(place, prompt, text, positions)
        )

    def advance(self) -> dict[int, DecodeResult | Exception]:
        def advance(engine: Engine) -> dict[int, DecodeResult | Exception]:
            for guest in self._guests.values():
                if guest.place is None and guest.attempt is not None:
                    self._seat(engine, guest)
            return engine.advance()

        if not self._guests:
            return {}
        by_place = self._survive(advance)
        ended = {slot: by_place[one.place] for slot, one in self._guests.items() if one.place in by_place}
        for slot in ended:
            self._guests[slot].attempt = None
        return ended

    def _seated(self, guest: _Guest, work: Callable[[Engine, int], _Result]) -> _Result:
        def sit_and_work(engine: Engine) -> _Result:
            while guest.place is None:
                if not self._seat(engine, guest):
                    self._unseat(next(one for one in self._guests.values() if one.place is not None))
            return work(engine, guest.place)

        return self._survive(sit_and_work)

    def _seat(self, engine: Engine, guest: _Guest) -> bool:
        guest.place = engine.admit(guest.options)
        if guest.place is not None and guest.samples is not None:
            engine.encode(guest.place, guest.samples, thin=guest.thin, between_layers=lambda: None)
            if guest.attempt is not None:
                engine.submit(guest.place, guest.attempt)
        return guest.place is not None

    def _unseat(self, guest: _Guest) -> None:
        if guest.place is not None and self._inner is not None:
            self._inner.release(guest.place)
        guest.place = None

    def _survive(self, work: Callable[[Engine], _Result]) -> _Result:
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
            for guest in self._guests.values():
                guest.place = None
            gc.collect()
            if self.capacity == 1:
                raise self._refusal()
            self.capacity //= 2
            message = f"ran out of memory: going on with {self.capacity} at a time in the batch"
            notify(message)
