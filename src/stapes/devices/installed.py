"""Which runtimes are installed and what they were built for, without importing one: that takes seconds."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from stapes.hardware.gpu import read_fact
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


def torch_toolkit(backend: Backend) -> str | None:
    """The version of CUDA or ROCm that PyTorch was built for."""
    home, name = _home("torch"), "hip" if backend == "rocm" else "cuda"
    found = home and re.search(rf"^{name}\b.*= ['\"](\d+\.\d+)", read_fact(home / "version.py"), re.MULTILINE)
    return found[1] if found else None


def runtime_cuda_version() -> int | None:
    """The major version that ONNX Runtime was built for."""
    home = _home("onnxruntime")
    facts = read_fact(home / "capi/build_and_package_info.py") if home else ""
    return int(found[1]) if (found := re.search(r"cuda_version = ['\"](\d+)", facts)) else None


def runtime_builds() -> list[str]:
    """The packages that each hold an ONNX Runtime. They overwrite each other."""
    home = _home("onnxruntime")
    records = [] if home is None else home.parent.glob("onnxruntime*.dist-info")
    return sorted(found[1].replace("_", "-") for one in records if (found := _RUNTIME_BUILD.match(one.name)))


def _home(module: str) -> Path | None:
    spec = find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin else None
