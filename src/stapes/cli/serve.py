"""`stapes serve`: answer other programs, and a browser."""

import logging
import sys
from dataclasses import field, fields, make_dataclass

from stapes.cli import console, process
from stapes.cli.flags import Parser, given, nonempty
from stapes.errors import OptionError, missing_extra
from stapes.options import DEFAULT_MODEL, LoadOptions, Options
from stapes.serve.settings import KEY_VARIABLE, Access, Limits

_EXAMPLES = f"""\
stapes serve                                      a web page and OpenAI's API on port 8000
       stapes serve --model small --model tiny           two models to choose from
       stapes serve --wyoming 10300                      Home Assistant too
       {KEY_VARIABLE}=... stapes serve --host 0.0.0.0    for other machines"""
_OF_ONE_REQUEST = ("task", "track", "dialogue", "speakers", "start", "end", "word_timestamps")
# After each kernel the engine needs the GIL back, and by default a thread that reads audio keeps it for 5 ms.
_SWITCH_INTERVAL_S = 0.0003


class _ToConsole(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno <= logging.INFO else f"stapes: {record.levelname.lower()}: "
        console.say(level + record.getMessage())


def main(argv: list[str]) -> int:
    values, operands = _parser().parse(argv)
    if operands:
        raise OptionError(f"serve takes no {operands[0]!r}; name a model with --model")
    access, limits = Access(**given(Access, values)), Limits(**given(Limits, values))
    load_options, defaults = given(LoadOptions, values), given(Options, values)
    LoadOptions(**load_options)
    Options(**defaults)
    models = values.model or [DEFAULT_MODEL]
    if len(set(models)) > 1 and "adapter" in load_options:
        raise OptionError("--adapter fits one model; to serve several, name the adapter itself with --model")
    process.import_library()
    try:
        from stapes.serve.refusals import log
        from stapes.serve.server import serve
        from stapes.serve.service import Service
    except ImportError as error:
        raise missing_extra("stapes serve", "serve", error) from error
    log.handlers, log.propagate = [_ToConsole()], False
    log.setLevel(logging.INFO if values.verbose else logging.WARNING)
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        serve(Service(models, defaults, limits), access, load_options, console.say)
    finally:
        sys.setswitchinterval(usual_s)
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="stapes serve",
        usage=_EXAMPLES,
        description="stapes serve [options]\n\nTIME is seconds or [h:]mm:ss.",
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show each request's route, status and time"
    )
    parser.add_argument(
        "-m",
        "--model",
        type=nonempty,
        action="append",
        metavar="NAME|HUB_ID|PATH",
        help=f"a model to serve; of several, the first answers to whisper-1 (default: {DEFAULT_MODEL})",
    )
    parser.add_options("who may ask", Access)
    parser.add_options("limits", Limits)
    parser.add_options("running the model", LoadOptions)
    parser.add_options("defaults for requests", _defaults())
    return parser


def _defaults() -> type:
    """The fields of `Options` that make sense for every request."""
    shared = [one for one in fields(Options) if one.name not in _OF_ONE_REQUEST]
    copies = [(one.name, one.type, field(default=one.default, metadata=one.metadata)) for one in shared]
    return make_dataclass("Defaults", copies)
