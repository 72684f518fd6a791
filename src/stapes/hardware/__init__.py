"""This machine's GPUs. Looking for them is cheap, and wakes no driver unless asked to."""

import os
import sys

from stapes.hardware.gpu import Gpu, shared_memory_bytes

__all__ = ["Gpu", "ask_drivers", "find_gpus"]


def find_gpus() -> list[Gpu]:
    """Return the GPUs that the operating system lists, in its order."""
    if sys.platform == "win32":
        from stapes.hardware.windows import list_gpus

        gpus = list_gpus()
    elif sys.platform == "darwin":
        # No runtime is built any more for the GPUs of Intel Macs.
        apple = os.uname().machine == "arm64"
        gpus = [Gpu("apple", "Apple GPU", False, free_bytes=shared_memory_bytes())] if apple else []
    else:
        from stapes.hardware.linux import list_gpus

        gpus = list_gpus()
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return [gpu for gpu in gpus if not (hidden and gpu.vendor == "nvidia")]


def ask_drivers(gpus: list[Gpu]) -> list[Gpu]:
    """Return the GPUs with the numbers and the memory that only drivers know. It can take a second."""
    from stapes.hardware import nvidia, vulkan

    return vulkan.complete(nvidia.complete(gpus))
