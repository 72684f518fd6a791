"""Finding GPUs on Linux, from sysfs alone."""

import os
import re
from pathlib import Path

from stapes.hardware.gpu import (
    PCI_VENDORS,
    VENDOR_NAMES,
    Gpu,
    Vendor,
    capability_before_turing,
    shared_memory_bytes,
)
from stapes.util.system_files import read_fact

_DISPLAY, _ACCELERATOR = "0x03", "0x12"  # classes of PCI device; AMD's Instinct cards are the second
_INTEL_INTEGRATED = "0000:00:02.0"
_OFF_THE_BUS: dict[str, tuple[Vendor, str]] = {
    "msm": ("qualcomm", "Qualcomm Adreno"),
    "msm_dpu": ("qualcomm", "Qualcomm Adreno"),
    "adreno": ("qualcomm", "Qualcomm Adreno"),
    "asahi": ("other", "Apple GPU"),
    "panfrost": ("other", "Arm Mali"),
    "panthor": ("other", "Arm Mali"),
    "v3d": ("other", "Broadcom VideoCore"),
}
# A Jetson, Windows's subsystem for Linux and some sandboxes show no device, but have its driver.
_NVIDIA_SIGNS = ("dev/nvhost-gpu", "dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1")


def list_gpus(root: Path = Path("/")) -> list[Gpu]:
    gpus: list[Gpu] = []
    bus = f"{root}/sys/bus/pci/devices"
    for address in _names(bus):
        if (kind := read_fact(f"{bus}/{address}/class")[:4]) in (_DISPLAY, _ACCELERATOR):
            vendor = PCI_VENDORS.get(int(read_fact(f"{bus}/{address}/vendor") or "0", 16))
            # Others are a server's management chip or a virtual machine's screen.
            if vendor and (kind == _DISPLAY or vendor == "amd"):
                gpus.append(_on_the_bus(root, Path(bus, address), vendor, gpus))
    for node in _names(f"{root}/sys/class/drm"):
        if node.startswith("renderD") and (
            known := _OFF_THE_BUS.get(_driver(root / "sys/class/drm" / node / "device"))
        ):
            gpus.append(Gpu(*known, discrete=False, free_bytes=shared_memory_bytes()))
    has_driver = any(os.access(f"{root}/{sign}", os.F_OK) for sign in _NVIDIA_SIGNS)
    if has_driver and not any(gpu.vendor == "nvidia" for gpu in gpus):
        gpus.append(Gpu("nvidia", "NVIDIA GPU", discrete=True))  # until the driver is asked
    if any(gpu.vendor == "amd" for gpu in gpus):
        from stapes.hardware import amd

        return amd.complete(gpus, root)
    return gpus


def _on_the_bus(root: Path, folder: Path, vendor: Vendor, earlier: list[Gpu]) -> Gpu:
    discrete = folder.name != _INTEL_INTEGRATED or vendor != "intel"
    driver, trouble = _driver(folder), None
    if vendor == "nvidia" and driver != "nvidia":
        trouble = f"NVIDIA's own driver is not loaded{f', but {driver} is' if driver else ''}"
    return Gpu(
        vendor,
        f"{VENDOR_NAMES[vendor]} {_product(root, folder) or 'GPU'}",
        discrete,
        free_bytes=None if discrete else shared_memory_bytes(),
        number=sum(gpu.vendor == vendor for gpu in earlier),
        address=folder.name,
        trouble=trouble,
        compute_capability=capability_before_turing(vendor, int(read_fact(folder / "device") or "0", 16)),
    )


def _product(root: Path, folder: Path) -> str | None:
    """Look up a device's name in pci.ids, where a line is like `2786  AD104 [GeForce RTX 4070]`."""
    vendor, device = (read_fact(folder / name).removeprefix("0x").encode() for name in ("vendor", "device"))
    for place in ("usr/share/misc/pci.ids", "usr/share/hwdata/pci.ids"):
        if (root / place).is_file():
            products = (root / place).read_bytes().partition(b"\n%s  " % vendor)[2]
            before, found, after = products.partition(b"\n\t%s  " % device)
            if found and not re.search(rb"\n[0-9a-f]", before):  # or it is a later vendor's
                name = after[:200].partition(b"\n")[0].decode(errors="replace")
                return name.rpartition("[")[2].removesuffix("]")
    return None


def _driver(device: Path) -> str:
    try:
        return (device / "driver").readlink().name
    except OSError:
        return ""


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (a server has hundreds, and only strings are needed)
    except OSError:
        return []
