"""API keys: where the operator puts them, and checking one."""

import hashlib
import hmac
import os
import re
from collections.abc import Iterable
from pathlib import Path

from stapes.errors import OptionError
from stapes.serve.errors import log
from stapes.serve.settings import KEY_VARIABLE

_MAX_FILE_BYTES = 1 << 20
_SHAPE = "a key is one word of ASCII letters, digits and punctuation"


class ApiKeys:
    """The keys that clients may use. It is false if the operator gave none, and then none is needed."""

    def __init__(self, keys: Iterable[str], file: "_KeyFile | None" = None) -> None:
        self._digests, self._file = [*map(_digest, keys)], file

    def __bool__(self) -> bool:
        return bool(self._digests or self._file)

    def owner(self, offered: str) -> str | None:
        """Return the digest of a valid key, which stands for whoever holds it."""
        return digest if self.knows(digest := _digest(offered)) else None

    def knows(self, owner: str) -> bool:
        """Check in constant time, by comparing with every digest, that a key is valid now."""
        known = [*self._digests, *(self._file.digests() if self._file else ())]
        return sum(hmac.compare_digest(owner, digest) for digest in known) > 0


class _KeyFile:
    """Reads the file for each check, since a date and a size can miss a change."""

    def __init__(self, path: Path) -> None:
        self._path, self._data = path, _read_file(path)
        self._digests = _parse_file(path, self._data)
        self._can_change = path.is_file()  # a pipe gives its keys once
        self._fault: str | None = None

    def digests(self) -> list[str]:
        """Return the digests of the keys that it has now: none while it is empty, unreadable or faulty."""
        if not self._can_change:
            return self._digests
        try:
            if (data := _read_file(self._path)) != self._data:
                self._digests, self._data = _parse_file(self._path, data), data
        except OptionError as error:
            if self._fault != str(error):
                log.warning("%s; until it is mended, none of its keys is accepted", error)
            self._fault = str(error)
            return []
        self._fault = None
        return self._digests


def read_keys(path: Path | None) -> ApiKeys:
    """Return the keys of the environment and of the file together. An error never quotes one."""
    keys = [_checked(KEY_VARIABLE, os.environ[KEY_VARIABLE].strip())] if KEY_VARIABLE in os.environ else []
    return ApiKeys(keys, None if path is None else _KeyFile(path))


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OptionError(f"{path}: cannot read the key file: {error.strerror}") from error


def _parse_file(path: Path, data: bytes) -> list[str]:
    if len(data) > _MAX_FILE_BYTES:
        raise OptionError(f"{path}: the key file is over {_MAX_FILE_BYTES >> 20} MB, which is too long")
    try:
        lines = enumerate(map(str.strip, data.decode("utf-8-sig").splitlines()), 1)
    except UnicodeDecodeError:
        raise OptionError(f"{path}: the key file is not UTF-8; save it so, with one key a line") from None
    keys = [_checked(f"{path}: line {number}", line) for number, line in lines if line and line[0] != "#"]
    if not keys:
        raise OptionError(f"{path}: the key file has no keys; write one a line")
    return [*map(_digest, keys)]


def _checked(place: str, key: str) -> str:
    if not re.fullmatch(r"[!-~]+", key):
        raise OptionError(f"{place} is {'not a key' if key else 'empty'}: {_SHAPE}")
    return key


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
