"""Asking NVIDIA's driver, which needs no toolkit, and finding the libraries that pip installed."""

import ctypes
import sys
from pathlib import Path

from stapes.hardware.gpu import Gpu, shared_memory_bytes

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_IS_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 18, 75, 76  # of CUdevice_attribute


def open_library(name: str, version: int) -> ctypes.CDLL | None:
    """Load a library such as cuBLAS 12 from NVIDIA's wheels, PyTorch's or the system, for all to find."""
    windows = sys.platform == "win32"
    file = f"{name}64_{version}.dll" if windows else f"lib{name}.so.{version}"
    places = ("nvidia/*/bin", "nvidia/*/bin/*", "torch/lib") if windows else ("nvidia/*/lib",)
    found = [
        str(path) for site in sys.path for place in places for path in Path(site).glob(f"{place}/{file}")
    ]
    return _open(*found, file)


def cuda_version() -> int:
    """Return the newest major version of CUDA that the driver runs, or 0."""
    version = ctypes.c_int()
    if cuda := _open(_DRIVER):
        cuda.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def complete(gpus: list[Gpu]) -> list[Gpu]:
    """Replace NVIDIA's GPUs with those that CUDA sees, which leaves out any that it is not to use."""
    cuda, count = _open(_DRIVER), ctypes.c_int()
    if cuda is None:
        trouble = "NVIDIA's driver is not installed, or a container was started without --gpus"
    elif status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        text = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(text))
        trouble = f"NVIDIA's driver does not start: {(text.value or b'unknown error').decode()}"
    else:
        adapters = {gpu.address: gpu.adapter for gpu in gpus}
        offered = [_describe(cuda, number) for number in range(count.value)]
        others = [gpu for gpu in gpus if gpu.vendor != "nvidia"]
        return others + [gpu._replace(adapter=adapters.get(gpu.address)) for gpu in offered]
    return [gpu._replace(trouble=gpu.trouble or trouble) if gpu.vendor == "nvidia" else gpu for gpu in gpus]


def _describe(cuda: ctypes.CDLL, number: int) -> Gpu:
    device, integrated, major, minor = (ctypes.c_int() for _ in range(4))
    total = ctypes.c_size_t()
    name, bus_id, luid = (ctypes.create_string_buffer(size) for size in (256, 32, 8))
    cuda.cuDeviceGet(ctypes.byref(device), number)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(total), device)
    for value, attribute in (
        (integrated, _IS_INTEGRATED),
        (major, _CAPABILITY_MAJOR),
        (minor, _CAPABILITY_MINOR),
    ):
        cuda.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    cuda.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)
    address = bus_id.value.decode().lower()
    if sys.platform == "win32":
        cuda.cuDeviceGetLuid(luid, ctypes.byref(ctypes.c_uint()), device)
        address = luid.raw.hex()
    free = shared_memory_bytes() if integrated else _free_bytes(bus_id.value)
    return Gpu(
        "nvidia",
        name.value.decode(errors="replace"),
        not integrated,
        total.value,
        total.value if free is None else min(free, total.value),  # a partition has only its share
        number,
        address=address,
        compute_capability=(10 * major.value + minor.value) / 10 or None,
    )


def _free_bytes(bus_id: bytes) -> int | None:
    """Ask NVML for the free memory, as CUDA would first take some 300 MB for a context."""
    nvml = _open("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    if nvml is None or nvml.nvmlInit_v2():
        return None
    handle, total_free_used = ctypes.c_void_p(), (ctypes.c_uint64 * 3)()
    failed = nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, ctypes.byref(handle))
    failed = failed or nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used)
    nvml.nvmlShutdown()
    return None if failed else int(total_free_used[1])


def _open(*names: str) -> ctypes.CDLL | None:
    for name in names:
        try:
            return ctypes.CDLL(name, winmode=0 if Path(name).name == name else None)  # 0 searches PATH too
        except OSError:
            continue
    return None
