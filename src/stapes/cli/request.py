"""The command line of `stapes transcribe`, read into a request."""

import argparse
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import stapes
from stapes.batch.naming import is_saved
from stapes.batch.request import BatchRequest
from stapes.cli.command_names import COMMANDS
from stapes.cli.flags import Parser, given
from stapes.cli.model_flags import default_model, use_store
from stapes.cli.settings import remembered
from stapes.cli.values import as_path, nonempty
from stapes.errors import OptionError
from stapes.options import LoadOptions, Options
from stapes.util.storage import Location, Url, url_or_path
from stapes.writers import ALL_FORMATS, FORMATS, FormatOptions, format_of

_EXAMPLES = {
    "stapes talk.mp4": "print what is said",
    "stapes talk.mp4 --output talk.srt": "write subtitles",
    "stapes talks --output-dir out --format srt,json": "a folder, two formats",
    "stapes talk.json --output talk.docx": "a saved transcript in another format",
    "stapes call.wav --model tiny --language french": "a faster model, a known language",
    "stapes call.wav --dialogue --speakers Ann,Bob": "a speaker on each channel",
    "stapes meeting.m4a --diarize": "who said what, on one microphone",
    "stapes convert --help": "the examples of another command",
}

_DESCRIPTION = """\
Speech to text with Whisper and Parakeet models. FILE is any audio or video, a folder, a pattern
such as *.mp4, a saved JSON, SRT or VTT transcript, or - for standard input.
Inputs and outputs may be URLs, such as s3://bucket/calls.
TIME is seconds or [h:]mm:ss. "none" switches a threshold off.
Each option takes a default from STAPES_<OPTION>, and from the file that stapes doctor names.

commands:"""

# openai-whisper's names, where they differ by more than _ for -.
_ALIASES = {"--output-format": "--format", "--initial-prompt": "--prompt"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CommandLine(BatchRequest):
    verbose: bool
    ray: str | None = None
    """The address of a cluster, or "local"."""


def read_request(argv: list[str]) -> CommandLine:
    """Parse the words, and raise OptionError for whatever they alone show to be wrong."""
    _refuse_mistaken_command(argv)  # first, as that command's flags would be unknown here
    values, files = make_parser().parse(argv)
    _refuse_mistaken_command(files)
    inputs = [*values.audio, *files]
    if not inputs and values.save is None:
        raise OptionError("no recording given; try stapes talk.mp4, or stapes --help")
    if not inputs and (values.output or values.output_dir):
        raise OptionError("no recording given for the output; name the model's file with --save alone")
    path = values.load or values.model_path
    if path and values.model is not None:
        raise OptionError(f"give --model or {'--load' if values.load else '--model-path'}, not both")
    if values.model is None and (path or values.audio or values.save):
        values.model = path or Path()  # a QORA-STT command line, with that program's defaults
        vars(values).setdefault("language", "auto,en")
    new_names: tuple[str, ...] = ()
    if inputs and all(is_saved(url_or_path(name)) for name in inputs):
        from stapes.cli.saved import take_saved_flags

        new_names = take_saved_flags(values, inputs[0])
    request = replace(
        request_from(values, inputs),
        new_names=new_names,
        save=values.save,
        ray=values.ray,
        output_name=values.output_name,
        skip_existing=values.skip_existing,
    )
    if request.ray is not None and request.output_dir is None:
        raise OptionError("--ray needs a folder for the transcripts: add --output-dir DIR")
    if request.ray is not None and ":" in request.load_options.get("device", ""):
        raise OptionError("--device cannot have a number with --ray, as Ray gives each worker its GPU")
    return request


def _refuse_mistaken_command(words: list[str]) -> None:
    """Raise for a command that is misspelled or comes after a flag, which would pass for a recording."""
    if words and (word := words[0]).isalpha() and not os.path.lexists(word):
        from difflib import get_close_matches

        for near in get_close_matches(word, [*COMMANDS, "--help", "--version"], n=1, cutoff=0.8):
            raise OptionError(f"{word}: no such file or folder; did you mean stapes {near}?")


def request_from(values: argparse.Namespace, inputs: list[str]) -> CommandLine:
    """Return the request that the flags of `add_shared_flags` make."""
    if values.output and values.output_dir:
        raise OptionError("give --output or --output-dir, not both")
    if (folder := values.output_dir) and (str(folder) == "-" or (format_of(folder) and not folder.is_dir())):
        raise OptionError(f"-o and --output-dir take a folder; did you mean --output {folder}?")
    use_store(values)
    return CommandLine(
        inputs=inputs,
        model=values.model or default_model(values),
        load_options=given(LoadOptions, values),
        options=given(Options, values),
        limits=given(FormatOptions, values),
        remembered=remembered.get(),
        sources={values.glossary: "the glossary"} if "glossary" in values else {},
        formats=tuple(dict.fromkeys(values.format)),
        output=values.output,
        output_dir=values.output_dir,
        verbose=values.verbose,
    )


def make_parser() -> Parser:
    commands = "".join(f"\n  {name:12}{summary}" for name, summary in COMMANDS.items())
    parser = Parser("transcribe", _EXAMPLES, _DESCRIPTION + commands, operands="FILE...", aliases=_ALIASES)
    parser.add_argument(
        "--version", action="version", version=f"stapes {stapes.__version__}", help="show the version"
    )
    add_shared_flags(parser, "txt")
    add = parser.add_argument_group("folders and media libraries").add_argument
    add(
        "--skip-existing",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="do only what has no output yet",
    )
    add(
        "--output-name",
        metavar="PATTERN",
        help="the names in --output-dir, such as {name}.{language}; the extension is added (default: {name})",
    )
    parser.add_argument_group("more than one machine").add_argument(
        "--ray", type=nonempty, metavar="local|auto|ADDRESS", help="spread the recordings over a Ray cluster"
    )
    add = parser.add_argument_group(
        "one portable model file",
        "With any of these and no --model, --model-path defaults to . and --language to auto,en.",
    ).add_argument
    add("--model-path", type=as_path, metavar="DIR", help="a folder that holds the model")
    add("--save", type=_local_file, metavar="FILE", help="write the model as one GGUF file")
    add("--load", type=as_path, metavar="FILE", help="run from such a file alone")
    add("--audio", action="append", default=[], metavar="FILE", help="a recording")
    return parser


def add_shared_flags(parser: Parser, default_format: str, without: Collection[str] = ()) -> None:
    """Add the flags that `transcribe` and `align` share, but for the fields of `Options` in `without`."""
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show the engine and the time of each stage"
    )
    parser.add_model()

    add = parser.add_argument_group("output (default: standard output)").add_argument
    add(
        "-f",
        "--format",
        type=_formats,
        action="extend",
        default=[],
        metavar="FORMAT[,FORMAT...]",
        help=f"{', '.join(FORMATS)}, or all for the first five "
        f"(default: the extension of --output, or {default_format})",
    )
    add("--output", type=_file, metavar="FILE", help="write the transcript here")
    add(
        "-o",
        "--output-dir",
        type=_destination,
        metavar="DIR",
        help="write NAME.EXT for each recording and format",
    )

    parser.add_options("subtitles and documents", FormatOptions)
    parser.add_options("running the model", LoadOptions)
    parser.add_options("transcribing", Options, without)


def _destination(text: str) -> Location:
    return name if isinstance(name := url_or_path(text), Url) else as_path(name)


def _file(text: str) -> Location:
    if text.endswith("/"):  # Path would drop the slash, and make a file of that name
        raise argparse.ArgumentTypeError(f"expected a file, not the folder {text}")
    return _destination(text)


def _local_file(text: str) -> Path:
    if isinstance(path := _file(text), Url):
        raise argparse.ArgumentTypeError(f"expected a local file, not {text}")
    return path


def _formats(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in (*FORMATS, "all"):
            raise argparse.ArgumentTypeError(f"expected {', '.join(FORMATS)} or all, not {name!r}")
    return [format for name in names for format in (ALL_FORMATS if name == "all" else [name])]
