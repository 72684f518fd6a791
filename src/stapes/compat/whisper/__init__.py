"""openai-whisper's interface, over stapes. The modules are named as its own are."""

import os
from pathlib import Path

from stapes.checkpoints import hub
from stapes.compat.arguments import warn_ignored
from stapes.compat.errors import familiar_errors
from stapes.compat.models import CONVERTED, DownloadOptions, load_as_asked, model_folder
from stapes.compat.whisper import tokenizer as tokenizer
from stapes.compat.whisper import utils as utils
from stapes.compat.whisper.audio import load_audio, log_mel_spectrogram, pad_or_trim
from stapes.compat.whisper.decoding import DecodingOptions, DecodingResult, decode, detect_language
from stapes.compat.whisper.model import Whisper
from stapes.compat.whisper.transcribe import transcribe
from stapes.compat.whisper.version import __version__

__all__ = [
    "DecodingOptions",
    "DecodingResult",
    "Whisper",
    "__version__",
    "available_models",
    "decode",
    "detect_language",
    "load_audio",
    "load_model",
    "log_mel_spectrogram",
    "pad_or_trim",
    "transcribe",
]

_CHECKPOINT_NAMES = {"large": "large-v3", "turbo": "large-v3-turbo"}


def available_models() -> list[str]:
    return [name for name in CONVERTED if not name.startswith("distil-")]


def load_model(
    name: str | os.PathLike[str],
    device: object = None,
    download_root: str | os.PathLike[str] | None = None,
    in_memory: bool = False,
) -> Whisper:
    """Load a model by name or path. A checkpoint that openai-whisper has downloaded is used as it is."""
    if in_memory:
        warn_ignored("in_memory", in_memory)
    model: str | Path = os.fspath(name)
    if isinstance(name, str) and name in hub.REPOSITORIES:
        root = download_root or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "whisper")
        model = Path(root, f"{_CHECKPOINT_NAMES.get(name, name)}.pt").expanduser()
        if not model.is_file():
            with familiar_errors():
                model = model_folder(name, DownloadOptions(download_root))
    return Whisper(load_as_asked(model, None, ("fp16", None), device=str(device or "auto")))
