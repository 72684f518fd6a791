"""The CPU's name and features."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from stapes.util.system_files import read_fact

_OF_INTEREST = re.compile(
    r"avx2|fma|f16c|avx_vnni|avx512(f|bw|vl|_vnni|_bf16)|amx_(int8|bf16)|asimd(dp|hp)?|i8mm|bf16|sve2?"
)
_APPLE_NAMES = {"AdvSIMD": "asimd", "FEAT_DotProd": "asimddp", "FEAT_I8MM": "i8mm", "FEAT_BF16": "bf16"}
_APPLE_NAMES |= {"avx2_0": "avx2", "fma": "fma", "avx512f": "avx512f"}
_WINDOWS_NUMBERS = {40: "avx2", 41: "avx512f", 19: "asimd", 43: "asimddp"}  # of IsProcessorFeaturePresent


def cpu_name() -> str:
    if sys.platform == "darwin":
        return _sysctl("-n", "machdep.cpu.brand_string").strip()
    return _cpu_info("model name") or os.environ.get("PROCESSOR_IDENTIFIER") or platform.machine()


def cpu_features() -> list[str]:
    """Return the CPU's features that matter to arithmetic, under Linux's names."""
    if sys.platform == "win32":
        import ctypes

        present = ctypes.windll.kernel32.IsProcessorFeaturePresent
        return [name for number, name in _WINDOWS_NUMBERS.items() if present(number)]
    if sys.platform == "darwin":
        present = re.findall(r"(\w+): 1$", _sysctl("hw.optional"), re.MULTILINE)
        return [name for theirs, name in _APPLE_NAMES.items() if theirs in present]
    return sorted(filter(_OF_INTEREST.fullmatch, _cpu_info("flags|Features").split()))


def _cpu_info(key: str) -> str:
    found = re.search(rf"^(?:{key})\s*:(.*)", read_fact(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1].strip() if found else ""


def _sysctl(*arguments: str) -> str:
    return subprocess.run(
        ["/usr/sbin/sysctl", *arguments], capture_output=True, text=True, check=False
    ).stdout
