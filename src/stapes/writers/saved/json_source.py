"""A JSON text and its values, with messages that say where in the text a value is."""

import json
import re
from contextlib import suppress
from typing import Any

from stapes.errors import OptionError

Keys = tuple[str | int, ...]
"""The way from the top to a value."""

_BETWEEN = re.compile(r"[\s,:]*")


class Repeated(dict[str, Any]):
    """An object that has a key twice, of which `json` would silently keep the last."""

    key: str


class JsonSource:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name
        # A line break that was typed into a string is harmless.
        self._decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
        try:
            self.value = self._decoder.decode(text)
        except json.JSONDecodeError as error:
            raise OptionError(f"{self._place(error.pos)}: {self._cause(error)}") from None
        except (RecursionError, ValueError):  # nested too deeply, or a number of thousands of digits
            raise OptionError(f"{name}: this JSON is no transcript") from None

    def about(self, keys: Keys, remark: str) -> str:
        """Return a message that begins with the line of a value, and its keys."""
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
        return f"{self._place(self._offset(keys))}: {path or 'the transcript'} {remark}"

    def _place(self, offset: int) -> str:
        line, column = self._text.count("\n", 0, offset) + 1, offset - self._text.rfind("\n", 0, offset)
        return f"{self._name}: line {line}, column {column}"

    def _cause(self, error: json.JSONDecodeError) -> str:
        if error.msg == "Extra data" and self._text[error.pos] == "{":
            return "a second transcript begins here; save each in a file of its own"
        if error.pos >= len(self._text.rstrip()) or error.msg.startswith("Unterminated"):
            return "the JSON is cut off, or lacks a closing quote or bracket"
        near = self._text[max(0, error.pos - 25) : error.pos + 15]
        return f"this is not valid JSON ({error.msg[0].lower()}{error.msg[1:]}), near {near!r}"

    def _offset(self, keys: Keys) -> int:
        """Return where a value begins, by stepping over those before it."""
        at = self._next(0)
        for key in keys:
            inside, number = self._next(at + 1), 0
            with suppress(json.JSONDecodeError):  # the container has ended, and so stands for the value
                while True:
                    found: str | int = number
                    if isinstance(key, str):
                        found, end = self._decoder.raw_decode(self._text, inside)
                        inside = self._next(end)
                    if found == key:
                        at = inside
                        break
                    inside, number = self._next(self._decoder.raw_decode(self._text, inside)[1]), number + 1
        return at

    def _next(self, at: int) -> int:
        return found.end() if (found := _BETWEEN.match(self._text, at)) else at


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields, seen = Repeated(pairs), set[str]()
        for key, _ in pairs:
            if key in seen:
                fields.key = key
            seen.add(key)
    return fields
