"""Telling one recording from another without reading all of it."""

import json
from collections.abc import Iterable
from pathlib import Path

from stapes.util.sampled_blocks import Sampling, sampled_crc
from stapes.util.storage import Url, location_of, resolved, stamp_of

_SAMPLING = Sampling(17, 1 << 14, pinned_above=1 << 20)


def full_stamp(name: str | Path) -> tuple[str, int | None, int | str] | None:
    """Return a file's full name, size and version, or None if a change of it would not show."""
    try:
        size, version = stamp_of(location := location_of(name))
    except OSError:
        return None
    return None if version is None else (str(resolved(location)), size, version)


def fingerprint(names: Iterable[str | Path]) -> str | None:
    """Return text that differs for other files, or None if one of them is a pipe or cannot be read.

    It covers some of the content, as a recorder with no clock repeats a path, a size and a date.
    """
    parts = []
    for name in names:
        if (stamp := full_stamp(name)) is None:
            return None
        try:
            parts.append([*stamp, None if isinstance(name, Url) else sampled_crc(Path(name), _SAMPLING)])
        except OSError:
            return None
    return json.dumps(parts)
