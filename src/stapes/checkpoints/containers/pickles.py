"""Reading a pickle as data. Nothing that it names is imported or called: a call is only written down."""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from stapes.errors import ModelError

_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"}
_LITERALS |= {"BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES"}
_FRESH: dict[str, Callable[[], object]] = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple}
_FRESH |= {"NONE": lambda: None, "NEWTRUE": lambda: True, "NEWFALSE": lambda: False}
# How many things each takes off the stack; None is all since the mark.
_TAKES = {
    "TUPLE1": 1,
    "TUPLE2": 2,
    "TUPLE3": 3,
    "APPEND": 1,
    "SETITEM": 2,
    "TUPLE": None,
    "APPENDS": None,
    "SETITEMS": None,
}
_DICTIONARY, _PARAMETER = "collections OrderedDict", "torch._utils _rebuild_parameter"
TENSOR = "torch._utils _rebuild_tensor_v2"


@dataclass(frozen=True, eq=False, repr=False)
class Name:
    """A global that the pickle names: its module and its own name, with a space between."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """A call of `TENSOR` that was not made, or with no name a reference to storage outside the pickle."""

    name: str | None
    arguments: Any


def read_pickle(path: Path, file: BinaryIO) -> object:
    """Read a pickle of dicts, lists, tuples, numbers, text, `Name` and `Call`. `file` must be in memory."""
    unpickler = _Unpickler(path)
    try:
        for operation, argument, _ in pickletools.genops(file):
            unpickler.run(operation.name, argument)
        return unpickler.stack.pop()
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ModelError(
            f"{path}: the file is cut off or damaged: its table of tensors cannot be read"
        ) from error


class _Unpickler:
    def __init__(self, path: Path) -> None:
        self.stack: list[Any] = []
        self._path = path
        self._marks: list[int] = []
        self._memo: dict[int, object] = {}

    def run(self, operation: str, argument: Any) -> None:
        stack = self.stack
        if operation in _LITERALS:
            stack.append(argument)
        elif operation in _FRESH:
            stack.append(_FRESH[operation]())
        elif operation in _TAKES:
            self._collect(operation)
        elif operation == "MARK":
            self._marks.append(len(stack))
        elif operation in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif operation in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif operation in ("GLOBAL", "INST"):
            stack.append(self._name(argument))
        elif operation == "STACK_GLOBAL":
            stack[-2:] = [self._name(" ".join(stack[-2:]))]
        elif operation == "BINPERSID":
            stack.append(Call(None, stack.pop()))
        elif operation == "REDUCE":
            stack[-2:] = [_call(stack[-2].text, stack[-1])]
        elif operation == "BUILD":  # a state dictionary's own notes
            stack.pop()
        elif operation not in ("PROTO", "FRAME", "STOP"):
            raise self._refusal(f"uses the instruction {operation}")

    def _collect(self, operation: str) -> None:
        count = _TAKES[operation]
        first = self._marks.pop() if count is None else len(self.stack) - count
        items, self.stack[first:] = self.stack[first:], []
        if operation.startswith("TUPLE"):
            self.stack.append(tuple(items))
        elif operation.startswith("APPEND"):
            self.stack[-1].extend(items)
        # Hashing a deep tuple could overflow the stack, or take for ever.
        elif all(isinstance(key, str | int) for key in items[::2]):
            self.stack[-1].update(zip(items[::2], items[1::2], strict=True))
        else:
            raise TypeError(operation)

    def _name(self, text: str) -> Name:
        if text in (_DICTIONARY, _PARAMETER, TENSOR) or (
            text.startswith("torch ") and text.endswith("Storage")
        ):
            return Name(text)
        raise self._refusal(f"names {text.replace(' ', '.')!r:.80}")

    def _refusal(self, cause: str) -> ModelError:
        return ModelError(
            f"{self._path}: the pickle {cause}, and stapes reads only tensors: "
            "if you trust the file, load it in PyTorch and save its state_dict alone"
        )


def _call(name: str, arguments: Any) -> object:
    if name == _DICTIONARY:
        return {}
    return arguments[0] if name == _PARAMETER else Call(name, arguments)
