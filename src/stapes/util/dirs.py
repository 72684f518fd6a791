"""The folders that stapes keeps its own files in."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return `STAPES_CACHE`, or else this user's cache folder for stapes. It may not exist yet."""
    if chosen := os.environ.get("STAPES_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    try:
        return user_cache_path("stapes", appauthor=False, opinion=False)
    except RuntimeError:  # a user with no home folder, as in some containers
        return Path("~/.cache/stapes")
