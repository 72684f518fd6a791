"""Local speech-to-text with Whisper and Parakeet models.

>>> model = stapes.load("small")
>>> model.transcribe("talk.mp4").text

Only what docs/library.md lists is public.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stapes.errors import (
    AudioError,
    CancelledError,
    ModelError,
    OptionError,
    OutputError,
    StapesError,
    StapesWarning,
)
from stapes.version import __version__ as __version__

if TYPE_CHECKING:
    from stapes.api import Clip, Model, load
    from stapes.batch.library import transcribe_folder
    from stapes.batch.reporting import BatchReport
    from stapes.conversion.convert import convert
    from stapes.live import Event, Live
    from stapes.options import Options
    from stapes.pipeline.async_stream import AsyncStream
    from stapes.pipeline.stream import Stream
    from stapes.results import Progress, Result, Segment, Turn, Word
    from stapes.writers import render, write
    from stapes.writers.saved import read

__all__ = [
    "AsyncStream",
    "AudioError",
    "BatchReport",
    "CancelledError",
    "Clip",
    "Event",
    "Live",
    "Model",
    "ModelError",
    "OptionError",
    "Options",
    "OutputError",
    "Progress",
    "Result",
    "Segment",
    "StapesError",
    "StapesWarning",
    "Stream",
    "Turn",
    "Word",
    "convert",
    "load",
    "read",
    "render",
    "transcribe_folder",
    "write",
]

# Imported on first use, so that `import stapes` and `stapes --help` load nothing heavy.
_HOMES = {
    "Clip": "api",
    "Model": "api",
    "load": "api",
    "BatchReport": "batch.reporting",
    "transcribe_folder": "batch.library",
    "convert": "conversion.convert",
    "Event": "live",
    "Live": "live",
    "Options": "options",
    "AsyncStream": "pipeline.async_stream",
    "Stream": "pipeline.stream",
    "Progress": "results",
    "Result": "results",
    "Segment": "results",
    "Turn": "results",
    "Word": "results",
    "read": "writers.saved",
    "render": "writers",
    "write": "writers",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'stapes' has no attribute {name!r}")
        return getattr(import_module(f"stapes.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
