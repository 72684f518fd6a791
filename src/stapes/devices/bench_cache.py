"""What `stapes bench` found of each GPU against the CPU. `auto` takes an integrated one only on that."""

import json
import math
from pathlib import Path
from typing import NamedTuple

from stapes.errors import OutputError
from stapes.model.dims import Dims, tensor_shapes
from stapes.util.dirs import cache_folder
from stapes.util.files import write_atomically, writing
from stapes.util.notices import notify

FORMAT_VERSION = 1


class Measurement(NamedTuple):
    cpu: str
    """The CPU's name, which tells apart machines that share a home folder."""
    gpu: str
    engine: str
    backend: str
    parameters: int
    speedup: float
    """The GPU's speed over that of the native engine."""


def count_parameters(dims: Dims) -> int:
    return sum(map(math.prod, tensor_shapes(dims).values()))


def measurements(gpu: str) -> list[Measurement]:
    """Return what was measured of this GPU on this machine, from the smallest model up."""
    try:
        stored = [one for one in _read() if one.gpu == gpu]
    except OutputError as error:
        notify(str(error))
        return []
    if stored:
        from stapes.hardware.processor import cpu_name

        cpu = cpu_name()
        stored = [one for one in stored if one.cpu == cpu]
    return sorted(stored, key=lambda one: one.parameters)


def speedup(known: list[Measurement], engine: str, backend: str, dims: Dims) -> float:
    """Return the speedup to expect for a model of this shape, or 0 if it is not known.

    A GPU gains with the size of a model, so a smaller model's figure is a lower bound.
    """
    size = count_parameters(dims)
    fitting = [
        one for one in known if (one.engine, one.backend) == (engine, backend) and one.parameters <= size
    ]
    return fitting[-1].speedup if fitting else 0.0


def store(new: Measurement) -> None:
    kept = [one._asdict() for one in [*(old for old in _read() if old[:-1] != new[:-1]), new]]
    with writing(_path()):
        _path().parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(_path()) as file:
            file.write(
                json.dumps({"format_version": FORMAT_VERSION, "measurements": kept}, indent=1).encode()
            )


def _path() -> Path:
    return cache_folder() / "bench.json"


def _read() -> list[Measurement]:
    """Return the stored measurements, or none if the file is damaged: they can be made again."""
    try:
        content = json.loads(_path().read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise OutputError(
                f"{_path()}: a newer stapes wrote these measurements: upgrade, or remove the file"
            )
        stored = [Measurement(**one) for one in content["measurements"]]
        return [one._replace(parameters=int(one.parameters), speedup=float(one.speedup)) for one in stored]
    except (OSError, ValueError, KeyError, TypeError, OverflowError):
        return []
