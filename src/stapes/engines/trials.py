"""Starting a runtime on a device before a model is given to it, and saying why if it does not start."""

import os
import sys
from collections.abc import Callable

from stapes.engines import installed
from stapes.engines.plan import Plan
from stapes.engines.routes import Route
from stapes.errors import ModelError
from stapes.hardware import amd, nvidia, vulkan
from stapes.options import Precision

_CUDNN = 9


def start(route: Route, precision: Precision | None, threads: int) -> Plan:
    """Raises ModelError with the cause. Unless a precision is given, it is f16 if the GPU has that."""
    gpu = route.gpu
    if gpu and gpu.trouble and route.backend not in ("directml", "webgpu"):
        raise ModelError(gpu.trouble)
    plan = Plan(
        route.engine, route.backend, route.number, precision or "f16", threads, gpu and gpu.free_bytes
    )
    if route.backend == "webgpu" and sys.platform == "linux":
        _check_vulkan(route)
    try:
        return _try(plan)
    except ModelError:
        if precision:
            raise
    return _try(plan._replace(precision="f32"))


def _try(plan: Plan) -> Plan:
    try:
        _TRIALS[plan.engine](plan)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise ModelError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
    return plan


def _try_torch(plan: Plan) -> None:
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
    kind = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[plan.precision]
    ones = torch.ones(8, 8, dtype=kind, device="mps" if plan.backend == "mps" else f"cuda:{plan.index}")
    if (ones @ ones).sum().item() != 8**3:
        raise ModelError("PyTorch's sums are wrong")


def _try_ctranslate2(plan: Plan) -> None:
    from stapes.engines.ctranslate2_engine import check_device

    check_device(plan)


def _try_onnx(plan: Plan) -> None:
    from stapes.engines.onnx_providers import probe

    try:
        probe(plan)
    except ModelError as error:
        raise ModelError("; ".join([str(error), *onnx_conflicts()])) from error


_TRIALS: dict[str, Callable[[Plan], None]] = {
    "torch": _try_torch,
    "ctranslate2": _try_ctranslate2,
    "onnx": _try_onnx,
}


def onnx_conflicts() -> list[str]:
    """What is wrong with the installation of ONNX Runtime, each with its remedy."""
    found = []
    if len(builds := installed.runtime_builds()) > 1:
        found.append(
            f"{' and '.join(builds)} are installed, and overwrite each other: "
            f"run pip uninstall -y {' '.join(builds)}, then install one"
        )
    if installed.is_installed("onnx", "cuda") and nvidia.open_library("cudnn", _CUDNN) is None:
        found.append(f"cuDNN {_CUDNN} is missing: pip install 'onnxruntime-gpu[cuda,cudnn]'")
    return found


def risk(route: Route) -> str | None:
    """Why even trying this route might end the process. Only naming its device overrides that."""
    return amd.target_trouble(route.gpu.gfx) if route.gpu and route.backend in ("rocm", "migraphx") else None


def _check_vulkan(route: Route) -> None:
    """For want of a GPU's driver, WebGPU would quietly take Mesa's software one."""
    from stapes.engines.onnx_providers import SOFTWARE_ADAPTER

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
