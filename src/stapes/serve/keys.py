"""API keys: where the operator puts them, and checking one."""

import hashlib
import hmac
import os
import re
from collections.abc import Iterable
from pathlib import Path

from stapes.errors import OptionError
from stapes.serve.settings import KEY_VARIABLE

_MAX_FILE_BYTES = 1 << 20
_SHAPE = "a key is one word of ASCII letters, digits and punctuation"


class ApiKeys:
    """The keys that clients may use. It is false if there are none, and then none is needed."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._digests = [_digest(key) for key in keys]

    def __bool__(self) -> bool:
        return bool(self._digests)

    def accepts(self, offered: str) -> bool:
        """Check a key in constant time, by comparing its digest with every known one."""
        digest = _digest(offered)
        return sum(hmac.compare_digest(digest, known) for known in self._digests) > 0


def read_keys(path: Path | None) -> ApiKeys:
    """Return the keys of the environment and of the file together. An error never quotes one."""
    places = {}
    if KEY_VARIABLE in os.environ:
        places[KEY_VARIABLE] = os.environ[KEY_VARIABLE].strip()
    if path is not None:
        lines = enumerate(map(str.strip, _read_file(path).splitlines()), 1)
        found = {f"{path}: line {number}": line for number, line in lines if line and line[0] != "#"}
        if not found:
            raise OptionError(f"{path}: the key file has no keys; write one a line")
        places |= found
    for place, key in places.items():
        if not re.fullmatch(r"[!-~]+", key):
            raise OptionError(f"{place} is {'not a key' if key else 'empty'}: {_SHAPE}")
    return ApiKeys(places.values())


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OptionError(f"{path}: cannot read the key file: {error.strerror}") from error
    if len(data) > _MAX_FILE_BYTES:
        raise OptionError(f"{path}: the key file is over {_MAX_FILE_BYTES >> 20} MB, which is too long")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise OptionError(f"{path}: the key file is not UTF-8; save it so, with one key a line") from None


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
