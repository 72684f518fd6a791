"""What Linux says in sysfs and procfs, such as the limits of this process's control groups."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path


def group_limits(root: Path, controller: str, v1: Sequence[str], v2: Sequence[str]) -> Iterator[list[int]]:
    """Yield the numbers in these files of each version, for each group above the process that has a limit."""
    for line in read_fact(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            words = " ".join(read_fact(folder / name) for name in (v1 if controllers else v2)).split()
            if words and all(word.isdigit() for word in words):
                yield list(map(int, words))


def read_fact(path: str | os.PathLike[str]) -> str:
    """Return the text of a small file in sysfs or procfs, or "" if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (half the time, for each device on the bus)
            return file.read(8192).decode(errors="replace").strip()
    except OSError:
        return ""
