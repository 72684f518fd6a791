"""`stapes serve`: answer other programs, and a browser."""

import logging
import sys

from stapes.cli import console, process
from stapes.cli.flags import Parser, given
from stapes.cli.model_flags import default_model, use_store
from stapes.errors import OptionError, missing_extra
from stapes.model.refusals import check_options
from stapes.options import SPEAKER_OPTIONS, LoadOptions, Options
from stapes.serve.settings import Access, Hosting, ServerLimits, Speakers

_EXAMPLES = {
    "stapes serve": "a web page and OpenAI's API on port 8000",
    "stapes serve --model small --model tiny": "two models to choose from",
    "stapes serve --wyoming 10300": "Home Assistant too",
    "stapes serve --job-dir jobs --unload-after 10:00": "keep long jobs, and free idle memory",
    "stapes serve --host 0.0.0.0 --api-key-file keys.txt": "for other machines",
}
_OF_ONE_REQUEST = ("task", "track", "channel", *SPEAKER_OPTIONS, "start", "end", "word_timestamps")
# After each kernel the engine needs the GIL back, and by default a thread that reads audio keeps it for 5 ms.
_SWITCH_INTERVAL_S = 0.0003


class _ToConsole(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno <= logging.INFO else f"stapes: {record.levelname.lower()}: "
        console.say(level + record.getMessage())


def main(argv: list[str]) -> int:
    values = make_parser().parse_flags(argv, "name a model with --model")
    access, limits = Access(**given(Access, values)), ServerLimits(**given(ServerLimits, values))
    hosting = Hosting(**given(Hosting, values))
    speakers = Speakers(**{name: vars(values).pop(name) for name in given(Speakers, values)})
    load_options, defaults = given(LoadOptions, values), given(Options, values)
    use_store(values)
    models = values.model or [default_model(values)]
    if len(set(models)) > 1 and "adapter" in load_options:
        raise OptionError("--adapter fits one model; to serve several, name the adapter itself with --model")
    process.import_library()
    try:
        from stapes.serve.errors import log
        from stapes.serve.model_names import ModelNames
        from stapes.serve.server import serve
        from stapes.serve.service import Service
    except ImportError as error:
        raise missing_extra("stapes serve", "serve", error) from error
    service = Service(ModelNames(models, hosting.aliases), defaults, limits, speakers)
    for name in service.names.sources:
        check_options(name, service.models.abilities[name], Options(**service.defaults_for(name)))
    log.handlers, log.propagate = [_ToConsole()], False
    log.setLevel(logging.INFO if values.verbose else logging.WARNING)
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        serve(service, access, hosting, load_options, console.say)
    finally:
        sys.setswitchinterval(usual_s)
    return 0


def make_parser() -> Parser:
    description = (
        "Answers OpenAI's API, Home Assistant and Bazarr, and shows a page. TIME is seconds or [h:]mm:ss."
    )
    parser = Parser("serve", _EXAMPLES, description)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="log each request's route, status, time and id"
    )
    parser.add_model(
        "one to serve; of several, the first answers to whisper-1", action="append", default=None
    )
    parser.add_options("who may ask", Access)
    parser.add_options("leaving it running", Hosting)
    parser.add_options("speakers on one track", Speakers)
    parser.add_options("limits", ServerLimits)
    parser.add_options("running the model", LoadOptions)
    parser.add_options("defaults for requests", Options, without=_OF_ONE_REQUEST)
    return parser
