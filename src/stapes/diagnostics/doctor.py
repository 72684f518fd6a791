"""All that `stapes doctor` finds out, as plain data."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, get_args

from stapes import hardware
from stapes.devices import installed, probe
from stapes.devices.gpu_placement import worth_trying
from stapes.devices.routes import ORDER, Route, easiest, routes_to
from stapes.diagnostics.selftest import SelfTest, Verdict
from stapes.engines.config import DeviceConfig
from stapes.engines.gpu_memory import MODEL_SHAPES, windows_that_fit
from stapes.engines.onnx.providers import PROVIDERS
from stapes.errors import OptionError
from stapes.hardware import Gpu, amd
from stapes.hardware.processor import cpu_features, cpu_name
from stapes.ops.machine import NUMPY, choose_kernel_set, kernel_sets, usable_cores
from stapes.options import DEFAULT_MODEL, EngineName, LoadOptions

_TESTS_AT_ONCE = 4
_GPU_MODELS = ("turbo", "small", "base", "tiny")
_FORMATS = {"native": "packed", "torch": "safetensors"}
_OF_GPU = ("vendor", "name", "discrete", "total_bytes", "free_bytes", "trouble")


def examine() -> dict[str, Any]:
    gpus = hardware.ask_drivers(hardware.find_gpus())
    routes, cpu = _routes(gpus), _describe_cpu()
    present = [route for route in routes if route.is_installed]
    with (
        tempfile.TemporaryDirectory(prefix="stapes-doctor-", ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(min(_TESTS_AT_ONCE, usable_cores())) as pool,
    ):
        verdicts = dict(zip(present, pool.map(SelfTest(Path(scratch)).run, present), strict=True))
    working = {route: verdict for route, verdict in verdicts.items() if verdict.error is None}
    return {
        "cpu": cpu,
        "gpus": [_describe_gpu(place, gpu) for place, gpu in enumerate(gpus)],
        "engines": [_describe_route(route, verdicts.get(route)) for route in routes],
        "conflicts": probe.onnx_conflicts(),
        "recommendation": _recommend(gpus, cpu, working),
    }


def _routes(gpus: list[Gpu]) -> list[Route]:
    """The CPU's, each GPU's, and those of a runtime that was built for a GPU that we do not see."""
    routes = [*(Route(engine, "cpu") for engine in get_args(EngineName)), *routes_to(gpus)]
    seen = {route[:2] for route in routes}
    others = dict.fromkeys(Route(*way) for ways in ORDER.values() for way in ways if way not in seen)
    return routes + [route for route in others if route.engine != "ctranslate2" and route.is_installed]


def _describe_cpu() -> dict[str, Any]:
    try:
        kernels = choose_kernel_set("int8")
    except OptionError:  # the test of the native engine says why
        kernels = None
    return {
        "name": cpu_name(),
        "cores": usable_cores(),
        "features": cpu_features(),
        "kernels": kernels,
        "kernel_sets": list(kernel_sets()),
    }


def _describe_gpu(place: int, gpu: Gpu) -> dict[str, Any]:
    facts = {"device": f"gpu:{place}"} | {name: getattr(gpu, name) for name in _OF_GPU}
    if gpu.vendor == "amd" and sys.platform == "linux":
        facts["rocm"] = {
            "gfx_target": gpu.gfx,
            "version": amd.rocm_version() or installed.torch_toolkit("rocm"),
            "kfd_access": not (gpu.trouble or "").startswith("/dev/kfd"),
            "override_needed": amd.needed_override(gpu.gfx),
            "override_set": os.environ.get(amd.OVERRIDE),
        }
        facts["trouble"] = gpu.trouble or amd.target_trouble(gpu.gfx)
    return facts


def _describe_route(route: Route, verdict: Verdict | None) -> dict[str, Any]:
    return {
        "engine": route.engine,
        "device": route.device,
        "gpu": route.gpu and route.gpu.name,
        "provider": PROVIDERS[route.backend].name if route.engine == "onnx" else None,
        "status": "not installed" if verdict is None else "failed" if verdict.error else "ok",
        "precision": verdict and verdict.precision,
        "error": verdict and verdict.error,
        "install": None if verdict else route.install_command,
    }


def _recommend(gpus: list[Gpu], cpu: dict[str, Any], working: dict[Route, Verdict]) -> dict[str, Any] | None:
    """What `auto` would take, with the best model for it."""
    wanted = worth_trying(gpus, LoadOptions(), lambda: MODEL_SHAPES[_GPU_MODELS[0]])
    on_cpu = [route for route in working if route.backend == "cpu"]
    on_cpu.sort(key=lambda route: route.engine == "native" and cpu["kernels"] == NUMPY)
    for route in [*(one for one in wanted if one in working), *on_cpu]:
        precision: Any = working[route].precision
        if route.gpu:
            plan = DeviceConfig(route.engine, route.backend, route.number, precision, 1, route.gpu.free_bytes)
            model = next((one for one in _GPU_MODELS if windows_that_fit(MODEL_SHAPES[one], plan)), None)
        else:
            model = "base" if cpu["cores"] == 1 or cpu["kernels"] in (NUMPY, "portable") else DEFAULT_MODEL
        if model:
            better = None if route.gpu or not wanted else easiest(wanted)
            return {
                "engine": route.engine,
                "device": route.device,
                "format": f"{_FORMATS.get(route.engine, route.engine)} {precision}",
                "model": model,
                "command": f"stapes FILE --model {model} --engine {route.engine} --device {route.device}",
                "install": better.install_command if better and not better.is_installed else None,
            }
    return None
