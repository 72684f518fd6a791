"""Chooses the kernel set for this CPU, and counts the cores and the memory that the process may use."""

import math
import os
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import MAX_THREADS, Precision
from stapes.util.cgroups import group_limits, read_setting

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
        cores = len({read_setting(root / topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    else:
        cores = os.cpu_count() or 1
    quotas = group_limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return max(1, min(cores, MAX_THREADS, *(math.ceil(quota / period) for quota, period in quotas)))


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process could take without swapping, within its control group's limit."""
    import psutil  # only the large models ask

    limits = group_limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min([int(psutil.virtual_memory().available), *(limit for (limit,) in limits)])
