"""The keywords of a `Model`'s methods: the fields of `Options`, shown to `help()` and to editors as such."""

import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from stapes.options import Options, check_number, from_keywords
from stapes.results import Progress
from stapes.units import SAMPLE_RATE

_Keywords = ParamSpec("_Keywords")
_Self = TypeVar("_Self")
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CallOptions(Options):
    """The options, and what only a program can give."""

    sample_rate: int = field(default=SAMPLE_RATE, metadata={"help": "that of an array"})
    diarize_from: float | None = field(
        default=None,
        metadata={"help": "tell speakers apart from this time, so that parts of a recording agree"},
    )
    progress: Callable[[Progress], None] | None = field(
        default=None, metadata={"help": "is told how far the work has come"}
    )
    cancel: threading.Event | None = field(
        default=None, metadata={"help": "once it is set, the call raises CancelledError"}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.diarize_from is not None:
            check_number("diarize_from", self.diarize_from, 0, self.start)


if TYPE_CHECKING:

    @dataclass(frozen=True, kw_only=True)
    class Arguments(CallOptions):
        """What may follow a method's audio. A type checker reads it from this class's constructor."""

        options: Options | None = field(default=None, kw_only=False)

else:
    Arguments = CallOptions

_PARAMETERS = [
    inspect.Parameter(
        "options", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=Options | None
    ),
    *(
        inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.type)
        for one in fields(CallOptions)
    ),
]
_MANUAL = "".join(f"\n        {one.name}: {one.metadata['help']}" for one in fields(CallOptions))


def over(options: object, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a whole `Options`, if there is one, with the keywords laid over them."""
    if options is None:
        return dict(keywords)
    if not isinstance(options, Options):
        raise TypeError(
            f"options go by keyword, as in language='en', or as one Options, not as {options!r:.40}"
        )
    return {**{one.name: getattr(options, one.name) for one in fields(Options)}, **keywords}


def keywords_of(
    declaration: Callable[_Keywords, CallOptions],
) -> Callable[
    [Callable[[_Self, _Input, CallOptions], _Output]],
    Callable[Concatenate[_Self, _Input, _Keywords], _Output],
]:
    """Give a method the options as its keywords, typed, without declaring them again.

    `declaration` is for the type checker, which reads the keywords from it.
    """

    def decorate(method: Callable[[_Self, _Input, CallOptions], Any]) -> Any:
        def call(self: _Self, audio: _Input, options: Options | None = None, **keywords: Any) -> Any:
            return method(self, audio, from_keywords(CallOptions, over(options, keywords)))

        async def call_async(
            self: _Self, audio: _Input, options: Options | None = None, **keywords: Any
        ) -> Any:
            return await call(self, audio, options, **keywords)

        shown: Any = call_async if inspect.iscoroutinefunction(method) else call
        shown.__name__, shown.__qualname__, shown.__module__ = (
            method.__name__,
            method.__qualname__,
            method.__module__,
        )
        own = inspect.signature(method)
        shown.__signature__ = own.replace(parameters=[*[*own.parameters.values()][:2], *_PARAMETERS])
        shown.__doc__ = (
            f"{method.__doc__}\n\n        options: an `Options`, which the keywords override{_MANUAL}"
        )
        return shown

    return decorate
