"""Starting a runtime on a device before a model is given to it, and saying why if it does not start."""

import contextlib
import os
import sys
from collections.abc import Callable

from stapes.devices import installed
from stapes.devices.routes import Route
from stapes.engines.config import FULL_NAMES, DeviceConfig
from stapes.errors import ModelError
from stapes.hardware import amd, nvidia, vulkan
from stapes.options import Precision

_CUDNN = 9


def start(route: Route, precision: Precision | None, threads: int) -> DeviceConfig:
    """Raises ModelError with the cause. Unless a precision is given, it is f16 if the GPU has that."""
    gpu, free_bytes = route.gpu, route.gpu.free_bytes if route.gpu else None
    if gpu and gpu.trouble and route.backend not in ("directml", "webgpu"):
        raise ModelError(gpu.trouble)
    if route.backend == "webgpu" and sys.platform == "linux":
        _check_vulkan(route)
    plan = _try(
        DeviceConfig(route.engine, route.backend, route.number, precision or "f32", threads, free_bytes)
    )
    with contextlib.suppress(ModelError):
        return plan if precision else _try(plan._replace(precision="f16"))
    return plan


def _try(plan: DeviceConfig) -> DeviceConfig:
    try:
        _TRIALS[plan.engine](plan)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise ModelError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
    return plan


def _try_torch(plan: DeviceConfig) -> None:
    import torch

    if plan.backend == "mps":
        seen = int(torch.backends.mps.is_available())
    else:
        seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if plan.index >= seen:
        toolkit = installed.torch_toolkit(plan.backend)
        raise ModelError(
            f"PyTorch sees {seen} such GPUs"
            + (
                f": the driver may be too old for its {plan.backend} {toolkit}"
                if toolkit and not seen
                else ""
            )
        )
    kind = getattr(torch, FULL_NAMES[plan.precision])
    ones = torch.ones(8, 8, dtype=kind, device="mps" if plan.backend == "mps" else f"cuda:{plan.index}")
    if (ones @ ones).sum().item() != 8**3:
        raise ModelError("PyTorch's sums are wrong")


def _try_ctranslate2(plan: DeviceConfig) -> None:
    from stapes.engines.ctranslate2.engine import check_device

    check_device(plan)


def _try_onnx(plan: DeviceConfig) -> None:
    from stapes.engines.onnx.providers import probe

    if plan.backend in ("cuda", "tensorrt") and (lacking := _cuda_conflicts()):
        raise ModelError("; ".join(lacking))
    try:
        probe(plan)
    except ModelError as error:
        raise ModelError("; ".join([str(error), *_build_conflicts()])) from error


_TRIALS: dict[str, Callable[[DeviceConfig], None]] = {
    "torch": _try_torch,
    "ctranslate2": _try_ctranslate2,
    "onnx": _try_onnx,
}


def onnx_conflicts() -> list[str]:
    """What is wrong with the installation of ONNX Runtime, each with its remedy."""
    return _build_conflicts() + _cuda_conflicts()


def _build_conflicts() -> list[str]:
    if len(builds := installed.runtime_builds()) < 2:
        return []
    remedy = f"run pip uninstall -y {' '.join(builds)}, then install one"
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
    remedy = "pip install 'onnxruntime-gpu[cuda,cudnn]'"
    return [f"onnxruntime-gpu lacks {' and '.join(lacking)}: {remedy}"] if lacking else []


def risk(route: Route) -> str | None:
    """Why even trying this route might end the process. Only naming its device overrides that."""
    return amd.target_trouble(route.gpu.gfx) if route.gpu and route.backend in ("rocm", "migraphx") else None


def _check_vulkan(route: Route) -> None:
    """For want of a GPU's driver, WebGPU would quietly take Mesa's software one."""
    from stapes.engines.onnx.providers import SOFTWARE_ADAPTER

    adapters, gpu = vulkan.list_adapters(), route.gpu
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
