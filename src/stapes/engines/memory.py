"""Giving a closed model's memory back to the system, as allocators keep what is merely freed."""

import ctypes
import gc
import sys

from stapes.options import EngineName


def return_freed_memory(engine: EngineName, device: str) -> None:
    gc.collect()  # an engine's parts refer to each other
    if engine == "torch" and device != "cpu":
        import torch

        (torch.mps if device.startswith("mps") else torch.cuda).empty_cache()
    # Only glibc has this call, and only it needs one.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
