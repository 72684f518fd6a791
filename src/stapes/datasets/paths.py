"""Finding the recording that a manifest names, though it was written on another system."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from stapes.errors import OptionError
from stapes.util.media_suffixes import MEDIA_SUFFIXES
from stapes.util.notices import notify
from stapes.util.spelling import folded

_USUAL_FOLDERS = ("clips", "wavs", "wav", "audio")


def is_media(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES


class AudioFinder:
    """Resolves the audio paths of one manifest."""

    def __init__(self, manifest: Path) -> None:
        self._manifest = manifest
        folders = (manifest.parent / name for name in _USUAL_FOLDERS)
        self._roots = [manifest.parent, *filter(Path.is_dir, folders)]
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._warned = False

    def find(self, name: str) -> Path:
        """Return the file that the manifest means by `name`. Raises OptionError."""
        plain = name.strip().replace("\\", "/")
        for place in (root / one for root in self._roots for one in (name, plain)):
            if os.path.isfile(place):  # noqa: PTH113 (Path's raises for a long name)
                return place
        if found := self._search(Path(plain).parts):
            return found
        if os.path.isfile(plain):  # noqa: PTH113
            return self._elsewhere(name, Path(plain))
        written = PureWindowsPath(plain)
        if written.anchor:  # the data has moved since, or comes from another machine
            for first in range(1, len(written.parts)):
                if found := self._search(written.parts[first:]):
                    return self._elsewhere(name, found)
        raise OptionError(f"{plain if written.anchor else self._manifest.parent / plain} is missing")

    def _elsewhere(self, name: str, found: Path) -> Path:
        """Return `found`, and warn once that it is not where the manifest says."""
        if not self._warned:
            self._warned = True
            message = f"its paths do not lead from its folder; {name} is taken to be {found.absolute()}"
            notify(f"{self._manifest}: {message}")
        return found

    def _search(self, parts: Sequence[str]) -> Path | None:
        """Find a relative path in any letter case and Unicode form, and with a suffix if it has none."""
        for place in self._roots:
            for part in parts:
                names = [part] if os.path.exists(place / part) else self._listing(place).get(folded(part))  # noqa: PTH110
                if not names:
                    break
                if len(names) > 1:
                    raise OptionError(f"{place / part} could be {names[0]} or {names[1]}")
                place /= names[0]
            else:
                if place.is_file():
                    return place
        return None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict[str, list[str]](list)
            for path in sorted(folder.iterdir()) if os.path.isdir(folder) else ():  # noqa: PTH112
                listing[folded(path.name)].append(path.name)
                if is_media(path):
                    listing[folded(path.stem)].append(path.name)
        return self._listings[folder]
