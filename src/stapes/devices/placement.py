"""Choosing an engine and a device for a model, and loading it there."""

import os
from functools import cached_property
from importlib import import_module
from typing import NamedTuple

from stapes.checkpoints import ModelSource, locate, read_checkpoint
from stapes.engines.config import PRECISIONS, DeviceConfig, EngineFactory
from stapes.engines.native.engine import NativeConfig
from stapes.errors import ModelError, OptionError, missing_extra
from stapes.hardware import Gpu, find_gpus
from stapes.model.dims import Dims
from stapes.ops.machine import choose_kernel_set, kernel_sets, usable_cores
from stapes.options import EngineName, LoadOptions, Precision

ONLY_ONNX = "only the onnx engine runs Optimum's folders"

_CPU_ONLY = ("native", "litert")
_WITHOUT_KERNELS: tuple[EngineName, ...] = ("onnx", "ctranslate2", "torch")


class Placement(NamedTuple):
    source: ModelSource
    plan: DeviceConfig
    loaded: EngineFactory
    kernels: str | None = None
    gpu: Gpu | None = None
    remark: str | None = None

    def __str__(self) -> str:
        plan = self.plan
        facts = {
            "device": plan.device + (f" ({self.gpu.name})" if self.gpu else ""),
            "engine": plan.engine,
            "kernels": self.kernels,
            "precision": plan.precision,
            "threads": plan.threads if plan.backend == "cpu" else None,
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
    def dims(self) -> Dims:
        if not self.needs_onnx:
            return read_checkpoint(self.source).dims
        from stapes.checkpoints.formats import optimum

        return optimum.read_dims(self.source)

    def load(self, plan: DeviceConfig, gpu: Gpu | None = None) -> Placement:
        """On any engine but the native one."""
        try:
            engine = import_module(f"stapes.engines.{plan.engine}.engine")
        except ImportError as error:
            raise missing_extra(f"the {plan.engine} engine", plan.engine, error) from error
        return Placement(self.source, plan, engine.load(self.source, plan), gpu=gpu)


def place_model(model: str | os.PathLike[str], options: LoadOptions) -> Placement:
    """Raises unless the model runs where it was asked to. `auto` warns if it passes over a GPU."""
    engine, kind, wanted = options.engine, options.device_kind, ModelRequest(model, options)
    if engine != "auto":
        check_precision(engine, options)
    if engine in _CPU_ONLY and kind not in ("auto", "cpu"):
        raise OptionError(f"the {engine} engine runs only on the CPU, and not on device {options.device}")
    kernels_forced = engine == "auto" and bool(os.environ.get("STAPES_ISA"))
    if kind == "cpu" or (kind == "auto" and (engine in _CPU_ONLY or kernels_forced)):
        return on_cpu(wanted)
    gpus = find_gpus()
    if kind == "auto" and not gpus:
        return on_cpu(wanted)
    from stapes.devices import gpu_placement

    return gpu_placement.fastest(wanted, gpus) if kind == "auto" else gpu_placement.as_asked(wanted, gpus)


def check_precision(engine: EngineName, options: LoadOptions) -> None:
    if options.precision not in (None, *PRECISIONS[engine]):
        others = [other for other, precisions in PRECISIONS.items() if options.precision in precisions]
        raise OptionError(
            f"the {engine} engine has no precision {options.precision}: "
            f"use {' or '.join(PRECISIONS[engine])}, or the engine {' or '.join(others)}"
        )


def on_cpu(wanted: ModelRequest) -> Placement:
    options = wanted.options
    engine = _cpu_engine(wanted) if options.engine == "auto" else options.engine
    check_precision(engine, options)
    if engine != "native":
        usual: Precision = "int8" if engine == "ctranslate2" else "f32"
        _check_installed(engine)
        return wanted.load(DeviceConfig(engine, "cpu", 0, options.precision or usual, wanted.threads))
    cpu = NativeConfig.of(options)
    plan = DeviceConfig(engine, "cpu", 0, cpu.precision, cpu.threads)
    return Placement(wanted.source, plan, cpu.load(wanted.source), cpu.kernels)


def _cpu_engine(wanted: ModelRequest) -> EngineName:
    if not kernel_sets() and not os.environ.get("STAPES_ISA"):  # any other is faster than NumPy
        from stapes.devices.installed import is_installed

        return next((one for one in _WITHOUT_KERNELS if is_installed(one, "cpu")), "native")
    check_precision("native", wanted.options)
    choose_kernel_set(wanted.options.precision or "int8")  # a refusal should not wait for a download
    return "onnx" if wanted.needs_onnx else "native"


def _check_installed(engine: EngineName) -> None:
    from stapes.devices.installed import MODULES, is_installed

    if not is_installed(engine, "cpu"):
        raise missing_extra(f"the {engine} engine", engine, ImportError(name=MODULES[engine]))
