"""Chooses the kernel set for this CPU, and counts the cores and the memory that the process may use."""

import math
import os
import sys
from functools import cache
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import MAX_THREADS, Precision
from stapes.util.notices import notify
from stapes.util.system_files import group_limits, read_fact

NUMPY = "numpy"
# The sets that have run only under emulation, each with the plainer set that it is checked against.
_PLAINER_SIBLINGS = {"neon-i8mm": "neon-dot", "neon-dot": "neon-base", "neon-base": "portable"}


def kernel_sets() -> dict[str, tuple[str, ...]]:
    """Return the compiled sets that this CPU can run, fastest first, with their precisions."""
    try:
        import stapes._kernels
    except ModuleNotFoundError:
        return {}
    return stapes._kernels.usable_sets()


def choose_kernel_set(precision: Precision) -> str:
    """Return the fastest set. STAPES_ISA narrows the choice to the set of that name, or else its family."""
    sets = kernel_sets() | {NUMPY: ("int8", "f32")}
    wanted = os.environ.get("STAPES_ISA", "").strip().lower()
    names = [wanted] if wanted in sets else [name for name in sets if wanted in ("", name.partition("-")[0])]
    if not names:
        raise OptionError(f"STAPES_ISA={wanted} cannot run here; this CPU and build offer {', '.join(sets)}")
    chosen = next(filter(_passes_check, names), None)
    if chosen is None:
        raise OptionError(f"STAPES_ISA={wanted} gives wrong results on this CPU; unset it")
    if precision not in sets[chosen]:
        raise OptionError(
            f"precision {precision} needs a CPU with AVX-512 BF16, and the kernel set here is {chosen}; "
            "use int8 or f32"
        )
    return chosen


@cache
def _passes_check(name: str) -> bool:
    """Check a set that has never run on real hardware against its sibling, and tell the user if it fails."""
    sibling = _PLAINER_SIBLINGS.get(name)
    if sibling is None:
        return True
    from stapes.ops.cross_check import sets_agree

    if sets_agree(name, sibling):
        return True
    notify(
        f"the kernel set {name} disagrees with {sibling} on this CPU, so it gives way to a slower one; "
        "please report this, with the output of stapes doctor"
    )
    return False


def usable_cores(root: Path = Path("/")) -> int:
    """Count the cores that this process may run on, within its control group's quota.

    Two hardware threads of one core share its vector units, so they count once.
    """
    if hasattr(os, "sched_getaffinity"):
        topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({read_fact(root / topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    else:
        cores = _performance_cores() or os.cpu_count() or 1
    quotas = group_limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return max(1, min(cores, MAX_THREADS, *(math.ceil(quota / period) for quota, period in quotas)))


def _performance_cores() -> int:
    """Count the physical cores on Windows or macOS, without Apple's efficiency cores, or return 0."""
    if sys.platform != "darwin":
        import psutil

        return int(psutil.cpu_count(logical=False) or 0)
    import ctypes

    def sysctl(name: str) -> bytes:
        value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
        return value.raw  # zeros, if there is no such name

    def number(name: str) -> int:
        return int.from_bytes(sysctl(name), "little")

    levels = (f"hw.perflevel{level}" for level in range(number("hw.nperflevels")))
    slow = [level for level in levels if sysctl(f"{level}.name").startswith(b"Efficiency")]
    return number("hw.physicalcpu") - sum(number(f"{level}.physicalcpu") for level in slow)


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process could take without swapping, within its control group's limit."""
    import psutil  # only the large models ask

    limits = group_limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min([int(psutil.virtual_memory().available), *(limit for (limit,) in limits)])
