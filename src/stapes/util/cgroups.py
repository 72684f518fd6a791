"""The limits that Linux's control groups set on this process, as in a container."""

from collections.abc import Iterator, Sequence
from pathlib import Path


def group_limits(root: Path, controller: str, v1: Sequence[str], v2: Sequence[str]) -> Iterator[list[int]]:
    """Yield the numbers in these files of each version, for each group above the process that has a limit."""
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            words = " ".join(read_setting(folder / name) for name in (v1 if controllers else v2)).split()
            if words and all(word.isdigit() for word in words):
                yield list(map(int, words))


def read_setting(path: Path) -> str:
    """Return the text of one of the kernel's files, or nothing where the system has no such file."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
