"""The converted models that the benchmarks of formats share, each made once."""

from pathlib import Path

from common import note

import stapes
from stapes.conversion.targets import TARGETS


def converted(model: str, to: str, kind: str, cache: Path) -> Path:
    path = cache / "converted" / f"{model}-{to}-{kind}{TARGETS[to].extension or ''}"
    if not path.exists():
        note(f"writing {path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        stapes.convert(model, path, to=to, quantize=kind)
    return path
