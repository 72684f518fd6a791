"""What is known of one GPU."""

import os
import sys
from typing import Literal, NamedTuple

Vendor = Literal["nvidia", "amd", "intel", "apple", "qualcomm", "other"]

PCI_VENDORS: dict[int, Vendor] = {
    0x10DE: "nvidia",
    0x1002: "amd",
    0x8086: "intel",
    0x5143: "qualcomm",
    0x4D4F4351: "qualcomm",  # "QCOM", its name in ACPI
}
VENDOR_NAMES: dict[Vendor, str] = {
    "nvidia": "NVIDIA",
    "amd": "AMD",
    "intel": "Intel",
    "apple": "Apple",
    "qualcomm": "Qualcomm",
    "other": "Other",
}


class Gpu(NamedTuple):
    vendor: Vendor
    name: str
    discrete: bool
    total_bytes: int | None = None
    """The size of its own memory."""
    free_bytes: int | None = None
    """What a model may take. For an integrated GPU, a share of the system's memory."""
    number: int = 0
    """Its index in its vendor's own runtime: CUDA, ROCm or OpenVINO."""
    adapter: int | None = None
    """Its index in DirectX."""
    address: str = ""
    """Its address on the PCI bus, or on Windows its LUID."""
    gfx: str | None = None
    """AMD's name for its instruction set."""
    trouble: str | None = None
    """Why its vendor's own runtime cannot use it. DirectML and WebGPU still may."""
    compute_capability: float | None = None
    """NVIDIA's version of its instruction set, such as 7.5. Without its driver, known only for old cards."""


def capability_before_turing(vendor: Vendor, pci_device: int) -> float | None:
    """Estimate an old NVIDIA card's compute capability from its PCI id, which wakes no driver."""
    if vendor != "nvidia" or not 0 < pci_device < 0x1E00:  # the ids rise with the generations
        return None
    if pci_device >= 0x1D80:
        return 7.0  # Volta
    if pci_device >= 0x1B00:
        return 6.1  # Pascal
    return 6.0 if pci_device >> 4 == 0x15F else 5.0  # the P100; or Maxwell, if not older


def shared_memory_bytes() -> int | None:
    """Return what drivers let an integrated GPU have: about half of the system's memory."""
    if sys.platform == "win32":
        return None
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
