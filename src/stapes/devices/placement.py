"""Choosing an engine and a device for a model, and loading it there."""

import os

from stapes.devices.cpu_placement import on_cpu
from stapes.devices.families import check_placement, expected_abilities
from stapes.devices.request import ModelRequest, Placement, check_precision
from stapes.errors import OptionError
from stapes.hardware import find_gpus
from stapes.options import LoadOptions

_CPU_ONLY = ("native", "litert")


def place_model(model: str | os.PathLike[str], options: LoadOptions) -> Placement:
    """Load a model on the engine and device that `options` ask for, or raise if it cannot run there.

    `auto` warns if it passes over a GPU.
    """
    engine, kind, request = options.engine, options.device_kind, ModelRequest(model, options)
    if (engine, kind, options.precision) != ("auto", "auto", None):
        check_placement(os.fspath(model), expected_abilities(model), options)
    if engine != "auto":
        check_precision(engine, options)
    if engine in _CPU_ONLY and kind not in ("auto", "cpu"):
        raise OptionError(f"the {engine} engine runs only on the CPU, and not on device {options.device}")
    kernels_forced = engine == "auto" and bool(os.environ.get("STAPES_ISA"))
    if kind == "cpu" or (kind == "auto" and (engine in _CPU_ONLY or kernels_forced)):
        return on_cpu(request)
    gpus = find_gpus()
    if kind == "auto" and not gpus:
        return on_cpu(request)
    from stapes.devices import gpu_placement

    return gpu_placement.fastest(request, gpus) if kind == "auto" else gpu_placement.as_asked(request, gpus)
