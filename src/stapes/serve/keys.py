"""API keys: where the operator puts them, and checking one."""

import hashlib
import hmac
import os
import re
from collections.abc import Iterable
from pathlib import Path

from stapes.errors import OptionError
from stapes.serve.settings import KEY_VARIABLE
from stapes.util.text_files import read_text

_MAX_FILE_BYTES = 1 << 20
_SHAPE = "a key is one word of ASCII letters, digits and punctuation"


class Keys:
    """False if there are none, and so none is needed."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._digests = [_digest(key) for key in keys]

    def __bool__(self) -> bool:
        return bool(self._digests)

    def accepts(self, offered: str) -> bool:
        """Compares digests, and every one of them, so that the time taken tells nothing about a key."""
        digest = _digest(offered)
        return sum(hmac.compare_digest(digest, known) for known in self._digests) > 0


def read_keys(path: Path | None) -> Keys:
    """Those of the environment and of the file together. An error never quotes one."""
    places = {}
    if KEY_VARIABLE in os.environ:
        places[KEY_VARIABLE] = os.environ[KEY_VARIABLE].strip()
    if path is not None:
        text = read_text(path, "the key file", "save it as text with one key a line", _MAX_FILE_BYTES)
        lines = enumerate(map(str.strip, text.splitlines()), 1)
        found = {f"{path}: line {number}": line for number, line in lines if line and line[0] != "#"}
        if not found:
            raise OptionError(f"{path}: the key file has no keys; write one a line")
        places |= found
    for place, key in places.items():
        if not re.fullmatch(r"[!-~]+", key):
            raise OptionError(f"{place} is {'not a key' if key else 'empty'}: {_SHAPE}")
    return Keys(places.values())


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
