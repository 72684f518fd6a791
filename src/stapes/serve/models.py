"""The served models in memory: each is lent to the work that needs it, and may be freed while none does."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import stapes
from stapes.devices.families import expected_abilities
from stapes.errors import StapesError
from stapes.model.refusals import check_options
from stapes.options import Options
from stapes.serve.errors import ApiError, log
from stapes.util import notices

_LOADING_POLL_S = 0.1
_WARM_UP_RATE = 8000  # not the model's, so that the resampler is loaded too


@dataclass
class _Slot:
    model: stapes.Model | None
    """None while it is unloaded."""
    languages: tuple[str, ...]
    users: int = 0
    last_used: float = field(default_factory=time.monotonic)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)


class ModelPool:
    """But for `load`, it is used only on the event loop's thread."""

    def __init__(self, sources: Mapping[str, str], stopping: asyncio.Event) -> None:
        self._sources, self._stopping = sources, stopping
        self._load_options: Mapping[str, Any] = {}
        self._slots: dict[str, _Slot] = {}
        self.abilities = {name: expected_abilities(source) for name, source in sources.items()}

    @property
    def ready(self) -> bool:
        """Whether every model has been loaded once."""
        return bool(self._slots)

    @property
    def loaded(self) -> int:
        return sum(slot.model is not None for slot in self._slots.values())

    def load(
        self,
        load_options: Mapping[str, Any],
        defaults_for: Callable[[str], Mapping[str, Any]],
        prepare: Callable[[stapes.Model], None],
    ) -> dict[str, str]:
        """Load every model and run it once, so that the first request is quick. Return where each runs."""
        import stapes.audio.ffmpeg

        self._load_options = {**load_options, "offline": True}  # a request must never start a download
        models = {name: stapes.load(source, **load_options) for name, source in self._sources.items()}
        self.abilities = {name: model.abilities for name, model in models.items()}
        for name, model in models.items():
            model.check_options(**defaults_for(name))
            silence = np.zeros(_WARM_UP_RATE, np.float32)
            prompt = "Hello." if model.abilities.takes_prompt else None
            model.transcribe(silence, sample_rate=_WARM_UP_RATE, vad="off", temperature=0, prompt=prompt)
            prepare(model)
        self._slots = {name: _Slot(model, model.languages) for name, model in models.items()}
        return {name: model.placement for name, model in models.items()}

    async def languages(self, name: str) -> tuple[str, ...]:
        """Return the codes that a model knows, without loading it again."""
        return (await self._slot(name)).languages

    async def check_options(self, name: str, options: Mapping[str, Any]) -> None:
        """Raise OptionError for what a model would refuse, as far as that is known without loading it."""
        if (slot := self._slots.get(name)) and slot.model:
            async with self.use(name) as model:
                with notices.muted():  # they come again with the work
                    await asyncio.to_thread(model.check_options, **options)
        else:
            check_options(name, self.abilities[name], Options(**options))

    @asynccontextmanager
    async def use(self, name: str) -> AsyncIterator[stapes.Model]:
        """Keep a model in memory until the block ends, loading it first if need be."""
        slot = await self._slot(name)
        slot.users += 1
        try:
            async with slot.changing:
                # Not `to_thread`, whose copy of the context would send the operator's warnings to a client.
                in_thread = asyncio.get_running_loop().run_in_executor
                model = slot.model = slot.model or await in_thread(None, self._load_again, name)
            yield model
        finally:
            slot.users, slot.last_used = slot.users - 1, time.monotonic()

    async def unload_idle(self, idle_s: float) -> None:
        for name, slot in self._slots.items():
            if (model := slot.model) and not slot.users and time.monotonic() - slot.last_used >= idle_s:
                async with slot.changing:
                    slot.model = None
                    await asyncio.to_thread(model.close)
                log.info("unloaded %s", name)

    async def _slot(self, name: str) -> _Slot:
        while not self._slots:
            if self._stopping.is_set():
                raise ApiError.shutting_down()
            await asyncio.sleep(_LOADING_POLL_S)
        return self._slots[name]

    def _load_again(self, name: str) -> stapes.Model:
        try:
            model = stapes.load(self._sources[name], **self._load_options)
        except StapesError as error:  # it names the operator's files, which clients need not learn
            log.error("cannot load %s again: %s", name, error)
            raise ApiError(503, "model_unavailable", f"{name} cannot be loaded at present") from None
        log.info("loaded %s", name)
        return model
