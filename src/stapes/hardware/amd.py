"""AMD's GPUs on Linux, and what ROCm needs before it can use one."""

import os
import re
from pathlib import Path

from stapes.hardware.gpu import Gpu
from stapes.util.system_files import read_fact

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"

# The targets that ROCm 7 comes compiled for, and for each family the one that its others can pose as.
_LISTED = {"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102"}
_LISTED |= {"gfx1150", "gfx1151", "gfx1200", "gfx1201"}
_STAND_INS = {"gfx103": "10.3.0", "gfx110": "11.0.0", "gfx115": "11.5.1", "gfx120": "12.0.1"}
_INTEGRATED = re.compile(r"gfx(90[29c]|1013|103[3567]|1103|115.)")
_LARGEST_USUAL_CARVE_OUT = 2 << 30


def complete(gpus: list[Gpu], root: Path) -> list[Gpu]:
    """Fill in the details of AMD's GPUs. One that the user has hidden from ROCm is left out."""
    targets = _targets(root)
    numbers = list(targets)
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        if name in os.environ and "GPU-" not in os.environ[name]:
            chosen = [int(word) for word in os.environ[name].split(",") if word.strip().isdecimal()]
            numbers = [numbers[one] for one in chosen if one < len(numbers)]
    return [
        _complete(gpu, root, targets.get(gpu.address), numbers) if gpu.vendor == "amd" else gpu
        for gpu in gpus
        if gpu.address in numbers or gpu.address not in targets
    ]


def _complete(gpu: Gpu, root: Path, gfx: str | None, numbers: list[str]) -> Gpu:
    def size(name: str) -> int:
        return int(read_fact(root / "sys/bus/pci/devices" / gpu.address / f"mem_info_{name}") or 0)

    total = size("vram_total")
    discrete = not (_INTEGRATED.fullmatch(gfx) if gfx else 0 < total <= _LARGEST_USUAL_CARVE_OUT)
    free = total - size("vram_used") + (0 if discrete else size("gtt_total") - size("gtt_used"))
    return gpu._replace(
        discrete=discrete,
        total_bytes=total or None,
        free_bytes=free if total else None,
        number=numbers.index(gpu.address) if gfx else gpu.number,
        gfx=gfx,
        trouble=kfd_trouble(root) or (None if gfx else "the amdgpu driver does not offer it to ROCm"),
    )


def _targets(root: Path) -> dict[str, str]:
    """Map each GPU's address to its gfx target, in ROCm's order. CPUs are nodes too, with no target."""
    targets = {}
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
    for path in sorted(nodes, key=lambda path: int(path.parent.name)):
        words = read_fact(path).split()
        facts = dict(zip(words[::2], map(int, words[1::2]), strict=False))
        if version := facts.get("gfx_target_version"):
            place = facts.get("location_id", 0)
            address = f"{facts.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
            targets[address] = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    return targets


def kfd_trouble(root: Path = Path("/")) -> str | None:
    if not (root / "dev/kfd").exists():
        return "/dev/kfd is missing: load the amdgpu driver, or give a container /dev/kfd and /dev/dri"
    if not os.access(root / "dev/kfd", os.R_OK | os.W_OK):
        return "/dev/kfd cannot be opened: run sudo usermod -aG render,video $USER, and log in again"
    return None


def needed_override(gfx: str | None) -> str | None:
    """Return the value of HSA_OVERRIDE_GFX_VERSION under which an unlisted card runs."""
    return None if gfx is None or gfx in _LISTED else _STAND_INS.get(gfx[:-1])


def target_trouble(gfx: str | None) -> str | None:
    """Say so if ROCm has no code for this target. ROCm itself would not refuse, but end the process."""
    if gfx is None or gfx in _LISTED or os.environ.get(OVERRIDE):
        return None
    override = needed_override(gfx)
    return f"ROCm has no code for {gfx}" + (f": set {OVERRIDE}={override}" if override else "")


def rocm_version(root: Path = Path("/")) -> str | None:
    """Return the version of the system's ROCm. PyTorch brings one of its own."""
    home = Path(os.environ.get("ROCM_PATH") or root / "opt/rocm")
    return read_fact(home / ".info/version").partition("-")[0] or None
