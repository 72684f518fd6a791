"""The engines and back ends that can run each vendor's GPUs, the fastest first, and what to install."""

import math
import sys
from typing import NamedTuple

from stapes.devices import installed
from stapes.hardware.gpu import Gpu, Vendor
from stapes.options import Backend, EngineName

_Runtime = tuple[EngineName, Backend]

_ANY_VENDOR: list[_Runtime] = [("onnx", "directml"), ("onnx", "webgpu")]
PREFERENCE: dict[Vendor, list[_Runtime]] = {
    "nvidia": [
        ("torch", "cuda"),
        ("ctranslate2", "cuda"),
        ("onnx", "cuda"),
        ("onnx", "tensorrt"),
        *_ANY_VENDOR,
    ],
    "amd": [("torch", "rocm"), ("ctranslate2", "rocm"), ("onnx", "migraphx"), *_ANY_VENDOR],
    # OpenVINO moves each KV cache to the GPU and back at every step.
    "intel": [*_ANY_VENDOR, ("onnx", "openvino")],
    "apple": [("torch", "mps"), ("onnx", "webgpu"), ("onnx", "coreml")],
    "qualcomm": _ANY_VENDOR,
    "other": _ANY_VENDOR,
}
ONLY_BY_NAME: tuple[Backend, ...] = ("tensorrt",)
"""Back ends that `auto` and `gpu` never choose: TensorRT's first run compiles for minutes."""

_TURING = 7.5  # the oldest compute capability that CUDA 13 has code for
_PASCAL = 6.0
_CTRANSLATE2_ROCM = (
    "https://github.com/OpenNMT/CTranslate2/releases/download/v4.9.1/rocm-python-wheels-{}.zip"
)
_ONNX_EXTRAS: dict[Backend, tuple[str, str]] = {
    "cuda": ("cuda", "onnxruntime-gpu"),
    "tensorrt": ("cuda", "onnxruntime-gpu"),
    "directml": ("directml", "onnxruntime-directml"),
    "openvino": ("openvino", "onnxruntime-openvino"),
    "webgpu": ("webgpu", "onnxruntime"),
}


class Candidate(NamedTuple):
    """One engine on one device: a place where a model might run."""

    engine: EngineName
    backend: Backend
    number: int = 0
    gpu: Gpu | None = None
    """None for the CPU, or for a device that was named and that we do not see."""

    @property
    def device(self) -> str:
        return "cpu" if self.backend == "cpu" else f"{self.backend}:{self.number}"

    @property
    def name(self) -> str:
        return self.gpu.name if self.gpu else self.device

    @property
    def is_discrete(self) -> bool:
        return self.gpu is not None and self.gpu.discrete

    @property
    def is_installed(self) -> bool:
        return installed.is_installed(self.engine, self.backend)

    @property
    def obstacle(self) -> str | None:
        """Why it cannot work on this machine, where that is known without starting it."""
        if self.backend == "directml" and self.number:
            # In Python, its tensors are on adapter 0 whatever the session's, and the process then dies.
            return (
                "ONNX Runtime gives DirectML memory only on adapter 0: use WebGPU, or make this GPU "
                "adapter 0 by giving Python high performance in Windows's graphics settings"
            )
        if self.backend == "openvino" and sys.version_info >= (3, 14) and not self.is_installed:
            return "onnxruntime-openvino is built only for Python 3.13 and older"
        if self.backend in ("cuda", "tensorrt") and self.is_before(_TURING):
            if self.engine == "onnx" and (installed.runtime_cuda_version() or 13) >= 13:
                return "onnxruntime-gpu is built for CUDA 13, which has dropped the cards before Turing"
            if self.engine == "torch" and float(installed.torch_toolkit("cuda") or 0) >= 13:
                return f"CUDA 13 has dropped the cards before Turing: {self.install_command}"
        return None

    def is_before(self, compute_capability: float) -> bool:
        """Return whether this is an NVIDIA card that is known to be older than that."""
        return self.gpu is not None and (self.gpu.compute_capability or math.inf) < compute_capability

    @property
    def install_command(self) -> str:
        from stapes.installation import install_extra, pip

        if self.engine == "onnx":
            return _onnx_command(self.backend)
        if (self.engine, self.backend) == ("ctranslate2", "rocm"):
            system = "Windows" if sys.platform == "win32" else "Linux"
            return (
                f"download and unzip {_CTRANSLATE2_ROCM.format(system)}, then {pip('install')} "
                f"--force-reinstall --no-deps --no-index -f temp-{system.lower()} ctranslate2"
            )
        if (self.engine, self.backend) == ("ctranslate2", "cuda"):
            return f"{install_extra('ctranslate2')} nvidia-cublas-cu12"
        if self.engine == "torch" and self.backend in ("cuda", "rocm"):
            build = "rocm7.2" if self.backend == "rocm" else "cu126" if self.is_before(_TURING) else "cu130"
            index = f"https://download.pytorch.org/whl/{build}"
            if (self.backend, sys.platform) == ("rocm", "win32"):
                return "install torch from AMD's own index: see rocm.docs.amd.com"
            return f"{pip('install')} --force-reinstall torch --index-url {index}"
        return install_extra(self.engine)


def _onnx_command(backend: Backend) -> str:
    from stapes.installation import install_extra, pip

    extra, build = _ONNX_EXTRAS.get(backend, ("onnx", "onnxruntime"))
    command = install_extra(extra) + ' "tensorrt<11"' * (backend == "tensorrt")
    if backend == "migraphx":
        build = "onnxruntime-migraphx"
        command = f"{pip('install')} onnx {build} -f https://repo.radeon.com/rocm/manylinux/rocm-rel-7.2/"
    if (present := installed.runtime_builds()) in ([], [build]):
        return command
    return f"{pip('uninstall -y')} {' '.join(present)}, then {command}"  # PowerShell 5 has no &&


def candidates_for(gpus: list[Gpu]) -> list[Candidate]:
    """Return every candidate in the order to try: discrete GPUs first, and the emptiest of them first."""
    return [
        Candidate(engine, backend, number, gpu)
        for gpu in sorted(gpus, key=lambda gpu: (not gpu.discrete, -(gpu.free_bytes or 0)))
        for engine, backend in PREFERENCE[gpu.vendor]
        if (number := _number(backend, gpu, gpus)) is not None
    ]


def easiest_to_install(candidates: list[Candidate]) -> Candidate:
    """Return the fastest candidate that an extra sets up with nothing of the vendor's but a driver."""
    plain: list[_Runtime] = [("onnx", "cuda"), ("torch", "mps"), *_ANY_VENDOR]
    if candidates[0].is_before(_TURING) and not candidates[0].is_before(_PASCAL):
        plain.append(("ctranslate2", "cuda"))  # it is still built for CUDA 12
    possible = [candidate for candidate in candidates if not candidate.obstacle] or candidates
    return next((candidate for candidate in possible if candidate[:2] in plain), possible[0])


def _number(backend: Backend, gpu: Gpu, gpus: list[Gpu]) -> int | None:
    """Return the back end's own number for a GPU, or None if it cannot reach it."""
    if backend == "directml":
        return gpu.adapter
    if backend == "migraphx" and sys.platform == "win32":
        return None
    if backend == "webgpu":  # it can be asked only for the fast GPU or the frugal one
        kinds = ([one for one in gpus if one.discrete is discrete] for discrete in (True, False))
        reachable = [kind[0] for kind in kinds if kind]
        return reachable.index(gpu) if gpu in reachable else None
    return gpu.number
