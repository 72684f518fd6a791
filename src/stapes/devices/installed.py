"""Which runtimes are installed and what they were built for, without importing one: that takes seconds."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stapes.options import Backend, EngineName

MODULES: dict[EngineName, str] = {
    "onnx": "onnxruntime",
    "ctranslate2": "ctranslate2",
    "torch": "torch",
    "litert": "ai_edge_litert",
}
_PROVIDER_FILES: dict[Backend, str] = {
    "cuda": "*onnxruntime_providers_cuda.*",
    "tensorrt": "*onnxruntime_providers_tensorrt.*",
    "migraphx": "*onnxruntime_providers_migraphx.*",
    "openvino": "*onnxruntime_providers_openvino.*",
    "directml": "DirectML.dll",
}
# Older ones lack a function that we call, or end the process for want of cuDNN.
OLDEST = {"onnx": "1.17", "onnxruntime": "1.24", "ctranslate2": "4.6.3", "torch": "2.5"}
OLDEST_TORCH_FOR_MPS = "2.11"  # before it, attention in 16 bits can overrun its buffers
_RUNTIME_BUILD = re.compile(
    r"(onnxruntime(?:_(?:gpu|directml|windowsml|openvino|migraphx|rocm|qnn|webgpu))?)-"
)


def is_installed(engine: EngineName, backend: Backend) -> bool:
    if engine == "native":
        return True
    if (home := _home(MODULES[engine])) is None:
        return False
    if backend in ("mps", "coreml"):
        return sys.platform == "darwin"
    if backend == "webgpu":
        return _home("onnxruntime_ep_webgpu") is not None
    if backend == "cpu" or engine == "ctranslate2":  # its builds differ only inside
        return True
    if engine == "torch":
        return torch_toolkit(backend) is not None
    return any(home.glob(f"capi/{_PROVIDER_FILES[backend]}"))


def too_old(engine: EngineName, backend: Backend) -> list[tuple[str, str, str]]:
    """List the engine's packages that are too old for a GPU, with their versions and the oldest that serve.

    `auto` takes what other programs left behind, which no extra has held to a version.
    """
    oldest = OLDEST | ({"torch": OLDEST_TORCH_FOR_MPS} if backend == "mps" else {})
    oldest |= dict.fromkeys(builds := runtime_builds() if engine == "onnx" else [], OLDEST["onnxruntime"])
    return [
        (package, found, oldest[package])
        for package in (engine, *builds)
        if (found := version_of(package)) and _release(found) < _release(oldest[package])
    ]


def version_of(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def torch_toolkit(backend: Backend) -> str | None:
    """Return the version of CUDA or ROCm that PyTorch was built for, from `torch.version`."""
    version = _constants("torch", "version.py").get("hip" if backend == "rocm" else "cuda")
    return ".".join(version.split(".")[:2]) if version else None


def runtime_cuda_version() -> int | None:
    """Return the major version of CUDA that ONNX Runtime was built for.

    It has no public way to say. If the file moves, a conflict is only explained less well.
    """
    version = _constants("onnxruntime", "capi/build_and_package_info.py").get("cuda_version")
    return int(version.partition(".")[0]) if version else None


def runtime_builds() -> list[str]:
    """List the installed packages that each hold an ONNX Runtime. They overwrite each other."""
    home = _home("onnxruntime")
    records = [] if home is None else home.parent.glob("onnxruntime*.dist-info")
    return sorted(found[1].replace("_", "-") for one in records if (found := _RUNTIME_BUILD.match(one.name)))


def _constants(package: str, file: str) -> dict[str, Any]:
    """Run one of a package's generated modules of constants, without importing the package."""
    import runpy

    home = _home(package)
    return runpy.run_path(str(home / file)) if home and (home / file).is_file() else {}


def _home(module: str) -> Path | None:
    spec = find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin else None
