"""Choosing an engine and a device for a model, and loading it there."""

import os
from importlib import import_module
from typing import NamedTuple, cast

from stapes.checkpoints import Source, locate
from stapes.engines.cpu import CpuPlan
from stapes.engines.plan import PRECISIONS, Loaded, Plan
from stapes.errors import OptionError
from stapes.ops.machine import usable_cores
from stapes.options import Backend, LoadOptions


class Choice(NamedTuple):
    source: Source
    plan: Plan
    loaded: Loaded
    kernels: str | None = None


def choose(model: str | os.PathLike[str], options: LoadOptions) -> Choice:
    backend = cast(Backend, "cpu" if options.device_kind == "auto" else options.device_kind)
    engine = options.engine if options.engine != "auto" else "native" if backend == "cpu" else "onnx"
    if options.precision and options.precision not in PRECISIONS[engine]:
        raise OptionError(f"the {engine} engine has no precision {options.precision}")
    if engine == "native":
        cpu = CpuPlan.of(options)
        source = locate(model, options.adapter)
        return Choice(
            source, Plan(engine, "cpu", 0, cpu.precision, cpu.threads), cpu.load(source), cpu.kernels
        )
    source = locate(model, options.adapter)
    threads = options.threads or usable_cores()
    plan = Plan(engine, backend, options.device_number or 0, options.precision or "f32", threads)
    return Choice(source, plan, import_module(f"stapes.engines.{engine}_engine").load(source, plan))
