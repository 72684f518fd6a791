"""The interfaces of faster-whisper and openai-whisper, over stapes."""

import sys
from importlib import import_module

__all__ = ["redirect"]


def redirect() -> None:
    """Make every later `import faster_whisper` and `import whisper` in this process give the adapters."""
    for package in ("faster_whisper", "whisper"):
        import_module(f"{__name__}.{package}")
        for name, module in list(sys.modules.items()):
            if f"{name}.".startswith(f"{__name__}.{package}."):
                sys.modules[name.removeprefix(f"{__name__}.")] = module
