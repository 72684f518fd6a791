"""A model that is to be loaded, and the record of where it was placed."""

import os
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from stapes.checkpoints import ModelSource, locate, read_checkpoint
from stapes.engines import Engine
from stapes.engines.config import PRECISIONS, DeviceConfig
from stapes.errors import ModelError, OptionError, missing_extra
from stapes.hardware import Gpu
from stapes.model.dims import Dims
from stapes.model.variants import FAMILIES, Abilities
from stapes.ops.machine import usable_cores
from stapes.options import EngineName, LoadOptions
from stapes.util.stopwatch import Stopwatch

if TYPE_CHECKING:
    from stapes.engines.transducer import Transducer

ONLY_ONNX = "only the onnx engine runs Optimum's folders"


class Placement(NamedTuple):
    """A loaded model, and where it runs."""

    source: ModelSource
    config: DeviceConfig
    loaded: "Callable[[Stopwatch], Engine | Transducer]"
    kernels: str | None = None
    gpu: Gpu | None = None
    remark: str | None = None
    """What it would take to use a GPU that stays idle."""

    def __str__(self) -> str:
        config = self.config
        facts = {
            "device": config.device + (f" ({self.gpu.name})" if self.gpu else ""),
            "engine": config.engine,
            "kernels": self.kernels,
            "precision": config.precision,
            "threads": config.threads if config.backend == "cpu" else None,
        }
        line = ", ".join(f"{name} {fact}" for name, fact in facts.items() if fact)
        return f"{line}; {self.remark}" if self.remark else line


class ModelRequest:
    """A model and its options. It is found, and perhaps downloaded, only once something can run it."""

    def __init__(self, model: str | os.PathLike[str], options: LoadOptions) -> None:
        self.options = options
        self._model = model

    @cached_property
    def threads(self) -> int:
        return self.options.threads or usable_cores()

    @cached_property
    def _found(self) -> tuple[ModelSource, bool]:
        """Return the model's files, and whether they are an Optimum export."""
        try:
            return locate(self._model, self.options.adapter), False
        except ModelError:
            from stapes.checkpoints.formats import optimum

            if (source := optimum.find(self._model)) is None:
                raise
        if self.options.engine not in ("auto", "onnx") or self.options.adapter is not None:
            raise OptionError(f"{source.name}: {ONLY_ONNX}, with no adapter")
        return source, True

    @property
    def source(self) -> ModelSource:
        return self._found[0]

    @property
    def needs_onnx(self) -> bool:
        return self._found[1]

    @cached_property
    def abilities(self) -> Abilities:
        return FAMILIES["whisper" if self.needs_onnx else self.source.family]

    @cached_property
    def dims(self) -> Dims:
        if not self.needs_onnx:
            return read_checkpoint(self.source).dims
        from stapes.checkpoints.formats import optimum

        return optimum.read_dims(self.source)

    def load(self, config: DeviceConfig, gpu: Gpu | None = None) -> Placement:
        """Load the model on one of the optional engines, which is imported only now."""
        try:
            engine = import_module(f"stapes.engines.{config.engine}.engine")
        except ImportError as error:
            raise missing_extra(f"the {config.engine} engine", config.engine, error) from error
        return Placement(self.source, config, engine.load(self.source, config), gpu=gpu)


def check_precision(engine: EngineName, options: LoadOptions) -> None:
    if options.precision not in (None, *PRECISIONS[engine]):
        others = [other for other, precisions in PRECISIONS.items() if options.precision in precisions]
        raise OptionError(
            f"the {engine} engine has no precision {options.precision}: "
            f"use {' or '.join(PRECISIONS[engine])}, or the engine {' or '.join(others)}"
        )
