"""All that `stapes doctor` finds out, as plain data."""

import math
import os
import platform
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, get_args

from stapes import hardware
from stapes.devices import installed, probe
from stapes.devices.candidates import PREFERENCE, Candidate, candidates_for, easiest_to_install
from stapes.devices.gpu_placement import worth_trying
from stapes.diagnostics.selftest import SelfTest, SelfTestResult
from stapes.engines.config import DeviceConfig
from stapes.engines.gpu_memory import windows_that_fit
from stapes.engines.onnx.providers import PROVIDERS
from stapes.errors import OptionError
from stapes.hardware import Gpu, amd, nvidia
from stapes.hardware.processor import cpu_features, cpu_name
from stapes.model.variants import VARIANTS
from stapes.ops.machine import NUMPY, choose_kernel_set, kernel_sets, usable_cores
from stapes.options import DEFAULT_MODEL, EngineName, LoadOptions
from stapes.util.drafts import draft_folder

_TESTS_AT_ONCE = 4
_GPU_MODELS = ("turbo", "small", "base", "tiny")
_FORMATS = {"native": "packed", "torch": "safetensors"}
_OF_GPU = ("vendor", "name", "discrete", "total_bytes", "free_bytes", "compute_capability", "trouble")
_PACKAGES = ("numpy", "av", "huggingface_hub", "torch", "ctranslate2", "ai-edge-litert", "onnx")
_PLUG_INS = ("onnxruntime-ep-webgpu", "openvino", "tensorrt")


def examine() -> dict[str, Any]:
    """Describe the hardware, self-test every installed engine on it, and recommend one."""
    gpus = hardware.ask_drivers(hardware.find_gpus())
    candidates, cpu = _candidates(gpus), _describe_cpu()
    present = [candidate for candidate in candidates if candidate.is_installed]
    with (
        draft_folder(Path(tempfile.gettempdir())) as scratch,
        ThreadPoolExecutor(min(_TESTS_AT_ONCE, usable_cores())) as pool,
    ):
        verdicts = dict(zip(present, pool.map(SelfTest(scratch).run, present), strict=True))
    working = {candidate: verdict for candidate, verdict in verdicts.items() if verdict.error is None}
    return {
        "system": _describe_system(),
        "cpu": cpu,
        "gpus": [_describe_gpu(place, gpu) for place, gpu in enumerate(gpus)],
        "engines": [_describe_candidate(candidate, verdicts.get(candidate)) for candidate in candidates],
        "conflicts": probe.onnx_conflicts(),
        "recommendation": _recommend(gpus, cpu, working),
    }


def _candidates(gpus: list[Gpu]) -> list[Candidate]:
    """Return the candidates of the CPU, of each GPU, and of runtimes built for a GPU that we do not see."""
    candidates = [*(Candidate(engine, "cpu") for engine in get_args(EngineName)), *candidates_for(gpus)]
    seen = {candidate[:2] for candidate in candidates}
    others = dict.fromkeys(
        Candidate(*runtime) for runtimes in PREFERENCE.values() for runtime in runtimes if runtime not in seen
    )
    return [candidate for candidate in candidates if candidate.is_installed or not candidate.obstacle] + [
        candidate for candidate in others if candidate.engine != "ctranslate2" and candidate.is_installed
    ]


def _describe_system() -> dict[str, Any]:
    packages = (*_PACKAGES, *installed.runtime_builds(), *_PLUG_INS)
    return {
        "os": platform.platform(),
        "python": platform.python_version(),
        "packages": {name: version for name in packages if (version := installed.version_of(name))},
        "driver_cuda": nvidia.cuda_version() or None,
    }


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


def _describe_candidate(candidate: Candidate, verdict: SelfTestResult | None) -> dict[str, Any]:
    difference = verdict.difference if verdict else None
    return {
        "engine": candidate.engine,
        "device": candidate.device,
        "gpu": candidate.gpu and candidate.gpu.name,
        "provider": PROVIDERS[candidate.backend].name if candidate.engine == "onnx" else None,
        "status": "not installed" if verdict is None else "failed" if verdict.error else "ok",
        "precision": verdict and verdict.precision,
        "difference": difference if difference is not None and math.isfinite(difference) else None,
        "error": verdict and verdict.error,
        "install": None if verdict else candidate.install_command,
    }


def _recommend(
    gpus: list[Gpu], cpu: dict[str, Any], working: dict[Candidate, SelfTestResult]
) -> dict[str, Any] | None:
    """Return what `auto` would take, with the best model for it."""
    on_gpu = worth_trying(gpus, LoadOptions(), lambda: VARIANTS[_GPU_MODELS[0]].dims)
    on_cpu = [candidate for candidate in working if candidate.backend == "cpu"]
    on_cpu.sort(key=lambda candidate: candidate.engine == "native" and cpu["kernels"] == NUMPY)
    for candidate in [*(one for one in on_gpu if one in working), *on_cpu]:
        precision: Any = working[candidate].precision
        if candidate.gpu:
            config = DeviceConfig(
                candidate.engine, candidate.backend, candidate.number, precision, 1, candidate.gpu.free_bytes
            )
            model = next((one for one in _GPU_MODELS if windows_that_fit(VARIANTS[one].dims, config)), None)
        else:
            model = "base" if cpu["cores"] == 1 or cpu["kernels"] in (NUMPY, "portable") else DEFAULT_MODEL
        if model:
            better = None if candidate.gpu or not on_gpu else easiest_to_install(on_gpu)
            flags = f"--model {model} --engine {candidate.engine} --device {candidate.device}"
            return {
                "engine": candidate.engine,
                "device": candidate.device,
                "format": f"{_FORMATS.get(candidate.engine, candidate.engine)} {precision}",
                "model": model,
                "command": f"stapes FILE {flags}",
                "install": better.install_command if better and not better.is_installed else None,
            }
    return None
