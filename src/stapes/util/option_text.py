"""Reading an option's value from text, by its type hint. The command and the server share these rules."""

from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, NamedTuple, Self, Union, get_args, get_origin

TRUTH = {"true": True, "1": True, "false": False, "0": False}
_EXPECTED: dict[Any, str] = {int: "a whole number", float: "a number", bool: "true or false"}


class OptionType(NamedTuple):
    """What an option's type hint says about how its value is written."""

    scalar: Any
    """The type of the value, or of each item of a list: bool, int, float, str or a Literal."""
    is_list: bool
    takes_none: bool
    """Whether "none" means None. Only for a number: as text, it is a word like any other."""
    takes_text: bool = False
    """Whether what is no number is text, as for a track's number or language."""

    @classmethod
    def of(cls, hint: Any) -> Self:
        kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        item = next((get_args(kind)[0] for kind in kinds if get_origin(kind) is Sequence), None)
        scalar = item or kinds[0]
        is_number = scalar in (int, float)
        return cls(scalar, item is not None, is_number and NoneType in kinds, is_number and str in kinds)

    @property
    def expected(self) -> str:
        """What to call a valid scalar in an error, such as "a whole number"."""
        return _EXPECTED.get(self.scalar, "text")

    def parse(self, text: str, parse_scalar: Callable[[str], Any] | None = None) -> Any:
        """Return the value that `text` spells, or raise ValueError. A list's items have commas between."""
        parse = parse_scalar or self._parse_scalar
        if self.takes_none and text.lower() == "none":
            return None
        return tuple(parse(part) for part in text.split(",") if part.strip()) if self.is_list else parse(text)

    def _parse_scalar(self, text: str) -> Any:
        if self.scalar is bool:
            if text.lower() not in TRUTH:
                raise ValueError(text)
            return TRUTH[text.lower()]
        if self.scalar not in (int, float) or (self.takes_text and text[:1].isalpha()):
            return text
        try:
            float(number := self.scalar(text))
        except OverflowError:  # a whole number of hundreds of digits, which no check of its range can take
            raise ValueError(text) from None
        return number
