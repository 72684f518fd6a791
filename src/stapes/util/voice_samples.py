"""The samples of known voices, from a folder or a mapping."""

import os
import unicodedata
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import Voices
from stapes.util.media_suffixes import MEDIA_SUFFIXES


def voice_samples(voices: Voices | None) -> list[tuple[str, Path | bytes]]:
    """Return each sample with its person's name: that of the file, or of the subfolder that holds several."""
    if not isinstance(voices, str):
        return [
            (name, one if isinstance(one, bytes) else Path(one))
            for name, own in (voices or {}).items()
            for one in ([own] if isinstance(own, str | bytes) else own)
        ]
    folder = Path(os.path.expanduser(voices))  # noqa: PTH111 (Path's version raises for an unknown user)
    try:
        samples: list[tuple[str, Path | bytes]] = [
            # A Mac stores the accents of a file's name apart from their letters.
            (unicodedata.normalize("NFC", entry.name if entry.is_dir() else entry.stem), file)
            for entry in _visible(folder)
            for file in (_visible(entry) if entry.is_dir() else [entry])
            if file.suffix.lower() in MEDIA_SUFFIXES
        ]
    except OSError as error:
        raise OptionError(
            f"`voices` must be a folder of samples: {error.filename}: {error.strerror}"
        ) from None
    if not samples:
        raise OptionError(f"`voices`: {voices} holds no recordings; name one after each person, as Ann.wav")
    return samples


def voice_bytes(voices: Voices | None) -> dict[str, list[bytes]]:
    """Return the content of each person's samples, for where their paths would mean nothing."""
    samples: dict[str, list[bytes]] = {}
    for name, one in voice_samples(voices):
        samples.setdefault(name, []).append(one if isinstance(one, bytes) else one.read_bytes())
    return samples


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
