"""From CTranslate2's devices, types and files to a loaded model."""

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from stapes.compat.arguments import warn_ignored
from stapes.engines.config import FULL_NAMES
from stapes.errors import OptionError
from stapes.options import Precision
from stapes.util.drafts import draft_folder

_PRECISIONS: dict[str, Precision | None] = {
    "default": None,
    "auto": None,
    **{name: precision for precision, name in FULL_NAMES.items()},
    **{f"int8_{rest}": "int8" for rest in ("float32", "float16", "bfloat16")},
}


def precision_of(compute_type: str) -> Precision | None:
    if compute_type == "int16":
        warn_ignored("compute_type", compute_type, "stapes has no such precision")
        return None
    if compute_type not in _PRECISIONS:
        raise OptionError(f"compute_type must be one of {', '.join(_PRECISIONS)}, not {compute_type!r}")
    return _PRECISIONS[compute_type]


def device_of(device: str, device_index: int | Sequence[int]) -> str:
    indexes = list(device_index) if isinstance(device_index, Sequence) else [device_index]
    if len(indexes) > 1:
        warn_ignored("device_index", device_index, "a model runs on one device, and takes the first of these")
    if not indexes or not indexes[0]:
        return device  # `load_as_asked` takes a bare cuda for GPU 0
    if device == "cpu":
        warn_ignored("device_index", device_index, "the device is the CPU")
        return device
    return f"{'gpu' if device == 'auto' else device}:{indexes[0]}"


def folder_of(files: Mapping[str, bytes | BinaryIO], owner: object) -> Path:
    """Write files from memory to a folder that lasts as long as `owner`."""
    lifetime = ExitStack()
    folder = lifetime.enter_context(draft_folder(Path(tempfile.gettempdir())))
    weakref.finalize(owner, lifetime.close)
    for name, content in files.items():
        data = content.read() if hasattr(content, "read") else content
        (folder / Path(name).name).write_bytes(data)
    return folder
