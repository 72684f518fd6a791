"""Chooses the kernel set for this CPU, and counts the cores that the process may use."""

import math
import os
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import MAX_THREADS, Precision

NUMPY = "numpy"


def kernel_sets() -> dict[str, tuple[str, ...]]:
    """Return the compiled sets that this CPU can run, fastest first, with their precisions."""
    try:
        import stapes._kernels
    except ModuleNotFoundError:
        return {}
    return stapes._kernels.usable_sets()


def choose_kernel_set(precision: Precision) -> str:
    """Return the fastest set, or the fastest of the family that STAPES_ISA names."""
    sets = kernel_sets() | {NUMPY: ("int8", "f32")}
    wanted = os.environ.get("STAPES_ISA", "").strip().lower()
    names = [name for name in sets if wanted in ("", name, name.partition("-")[0])]
    if not names:
        raise OptionError(f"STAPES_ISA={wanted} cannot run here; this CPU and build offer {', '.join(sets)}")
    if precision not in sets[names[0]]:
        raise OptionError(
            f"precision {precision} needs a CPU with AVX-512 BF16, and the kernel set here is {names[0]}; "
            "use int8 or f32"
        )
    return names[0]


def usable_cores(root: Path = Path("/")) -> int:
    """Count the cores that this process may run on, within its control group's quota.

    Two hardware threads of one core share its vector units, so they count once.
    """
    if hasattr(os, "sched_getaffinity"):
        topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({_read(root / topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    else:
        cores = os.cpu_count() or 1
    return max(1, min(cores, MAX_THREADS, *_quotas(root)))


def _quotas(root: Path) -> list[int]:
    """Return the limits, in cores, of this process's control groups and of those above them."""
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            words = [word for name in files for word in _read(folder / name).split()]
            if len(words) == 2 and all(word.isdigit() for word in words):
                limits.append(math.ceil(int(words[0]) / int(words[1])))
    return limits


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
