"""Starting a runtime on a device before a model is given to it, and saying why if it does not start."""

import contextlib
import os
import sys
from collections.abc import Callable

from stapes.devices import installed
from stapes.devices.candidates import Candidate
from stapes.engines.config import FULL_NAMES, DeviceConfig
from stapes.errors import ModelError
from stapes.hardware import amd, nvidia, vulkan
from stapes.options import Precision

_CUDNN = 9


def start(candidate: Candidate, precision: Precision | None, threads: int) -> DeviceConfig:
    """Run a tiny computation on the candidate and return its configuration, or raise ModelError.

    Unless a precision is given, it is f16 if the GPU has that.
    """
    gpu, free_bytes = candidate.gpu, candidate.gpu.free_bytes if candidate.gpu else None
    if gpu and gpu.trouble and candidate.backend not in ("directml", "webgpu"):
        raise ModelError(gpu.trouble)
    if candidate.obstacle:
        raise ModelError(candidate.obstacle)
    _check_versions(candidate)
    if candidate.backend == "webgpu" and sys.platform == "linux":
        _check_vulkan(candidate)
    config = _try(
        DeviceConfig(
            candidate.engine, candidate.backend, candidate.number, precision or "f32", threads, free_bytes
        )
    )
    with contextlib.suppress(ModelError):
        return config if precision else _try(config._replace(precision="f16"))
    return config


def _check_versions(candidate: Candidate) -> None:
    if old := installed.too_old(candidate.engine, candidate.backend):
        from stapes.installation import pip

        found = " and ".join(f"{package} {version}" for package, version, _ in old)
        wanted = " ".join(f'"{package}>={oldest}"' for package, _, oldest in old)
        raise ModelError(f"{found} {'are' if old[1:] else 'is'} too old: {pip('install')} {wanted}")


def _try(config: DeviceConfig) -> DeviceConfig:
    try:
        _PROBES[config.engine](config)
    except ModelError:
        raise
    except Exception as error:  # a broken installation can raise anything
        raise ModelError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
    return config


def _try_torch(config: DeviceConfig) -> None:
    import torch

    if config.backend == "mps":
        seen = int(torch.backends.mps.is_available())
    else:
        seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if config.index >= seen:
        toolkit = installed.torch_toolkit(config.backend)
        raise ModelError(
            f"PyTorch sees {seen} such GPUs"
            + (
                f": the driver may be too old for its {config.backend} {toolkit}"
                if toolkit and not seen
                else ""
            )
        )
    kind = getattr(torch, FULL_NAMES[config.precision])
    ones = torch.ones(8, 8, dtype=kind, device="mps" if config.backend == "mps" else f"cuda:{config.index}")
    if (ones @ ones).sum().item() != 8**3:
        raise ModelError("PyTorch's sums are wrong")


def _try_ctranslate2(config: DeviceConfig) -> None:
    from stapes.engines.ctranslate2.engine import WrongBuildError, check_device

    try:
        check_device(config)
    except WrongBuildError as error:
        command = Candidate(config.engine, config.backend).install_command
        raise ModelError(f"{error}; for one that does: {command}") from error


def _try_onnx(config: DeviceConfig) -> None:
    from stapes.engines.onnx.providers import probe

    if config.backend in ("cuda", "tensorrt") and (lacking := _cuda_conflicts()):
        raise ModelError("; ".join(lacking))
    try:
        probe(config)
    except ModelError as error:
        hints = _build_conflicts()
        if config.backend == "tensorrt":
            hints.append(f"it needs TensorRT 10: {Candidate(config.engine, config.backend).install_command}")
        raise ModelError("; ".join([str(error), *hints])) from error


_PROBES: dict[str, Callable[[DeviceConfig], None]] = {
    "torch": _try_torch,
    "ctranslate2": _try_ctranslate2,
    "onnx": _try_onnx,
}


def onnx_conflicts() -> list[str]:
    """List what is wrong with the installation of ONNX Runtime, each with its remedy."""
    return _build_conflicts() + _cuda_conflicts()


def _build_conflicts() -> list[str]:
    if len(builds := installed.runtime_builds()) < 2:
        return []
    from stapes.installation import pip

    remedy = f"run {pip('uninstall -y')} {' '.join(builds)}, then install one"
    return [f"{' and '.join(builds)} are installed, and overwrite each other: {remedy}"]


def _cuda_conflicts() -> list[str]:
    if (needed := installed.runtime_cuda_version()) is None:
        return []
    if 0 < (offered := nvidia.cuda_version()) < needed:
        remedy = "update the driver, or use another engine"
        return [f"onnxruntime-gpu needs CUDA {needed}, and NVIDIA's driver offers {offered}: {remedy}"]
    libraries = {"cuBLAS": needed, "cuDNN": _CUDNN}
    lacking = [
        f"{name} {one}" for name, one in libraries.items() if not nvidia.open_library(name.lower(), one)
    ]
    if not lacking:
        return []
    from stapes.installation import pip

    remedy = f'{pip("install")} "onnxruntime-gpu[cuda,cudnn]"'
    return [f"onnxruntime-gpu lacks {' and '.join(lacking)}: {remedy}"]


def risk(candidate: Candidate) -> str | None:
    """Say why even probing this candidate might end the process. Only naming its device overrides that."""
    return (
        amd.target_trouble(candidate.gpu.gfx)
        if candidate.gpu and candidate.backend in ("rocm", "migraphx")
        else None
    )


def _check_vulkan(candidate: Candidate) -> None:
    """Raise unless Vulkan offers the GPU: WebGPU would quietly take Mesa's software adapter instead."""
    from stapes.engines.onnx.providers import SOFTWARE_ADAPTER

    adapters, gpu = vulkan.list_adapters(), candidate.gpu
    if any(one.may_be(gpu) if gpu else not one.software for one in adapters):
        os.environ.setdefault("VK_LOADER_DRIVERS_DISABLE", "*lvp*")
    elif gpu or not adapters:
        raise ModelError(
            f"Vulkan does not offer {'it' if gpu else 'any GPU'}: install its driver "
            "(on Debian, libvulkan1 and mesa-vulkan-drivers), and join the group render"
        )
    elif os.environ.get(SOFTWARE_ADAPTER) != "1":
        raise ModelError(
            f"Vulkan offers only {adapters[0].name}, which is the CPU; "
            f"set {SOFTWARE_ADAPTER}=1 to test on that"
        )
