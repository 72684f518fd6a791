"""`stapes models`: list, download and remove models."""

import json
import sys

from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.model_flags import use_store
from stapes.errors import ModelError, OptionError

JSON_FORMAT_VERSION = 1
_FOREIGN = "may be another program's"
_EXAMPLES = {
    "stapes models": "what takes room here, and what can be had",
    "stapes models download small turbo": "fetch them now, to work offline later",
    "stapes models remove medium": "its download and its packed weights",
    "stapes models remove --all --packed": "only what the next run makes again",
}


def make_parser() -> Parser:
    parser = Parser(
        "models",
        _EXAMPLES,
        "Lists, downloads or removes models. Your own files are never removed.\n"
        "Downloads are in the Hugging Face cache, which other programs share.\n"
        "One that stapes did not make is removed only by its name, or if you confirm it.",
        operands="[list|download|remove] [MODEL...]",
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    parser.add_argument("--all", action="store_true", help="remove all that stapes downloaded or packed")
    parser.add_argument("--packed", action="store_true", help="remove only the packed weights")
    parser.add_store_options()
    return parser


def main(argv: list[str]) -> int:
    values, words = make_parser().parse(argv)
    action, *names = words or ["list"]
    use_store(values)
    if action == "download" and names and not (values.all or values.packed or values.json):
        return _download(names)
    if action == "list" and not (names or values.all or values.packed):
        _list(values.json)
    elif action == "remove" and bool(names) != values.all and not values.json:
        _remove(names, values.packed)
    else:
        raise OptionError(
            "use stapes models [list] [--json], stapes models download MODEL..., "
            "or stapes models remove MODEL...|--all [--packed]"
        )
    return 0


def _list(as_json: bool) -> None:
    from stapes.checkpoints.hub import REPOSITORIES, cache_folder
    from stapes.checkpoints.speaker_models import SPEAKER_MODELS
    from stapes.diagnostics.catalog import catalog
    from stapes.engines.cache.stored_models import stored_models
    from stapes.util import dirs

    models = [(one.name, one.download_bytes, one.packed_bytes) for one in stored_models()]
    if as_json:
        listed = [dict(zip(("name", "download_bytes", "packed_bytes"), one, strict=True)) for one in models]
        offered = {"names": list(REPOSITORIES), "available": [one._asdict() for one in catalog()]}
        print(json.dumps({"format_version": JSON_FORMAT_VERSION, "models": listed} | offered))
        return
    rows = [[name, *(console.size(size) if size else "-" for size in sizes)] for name, *sizes in models]
    lines = console.table([["model", "download", "packed"], *rows]) if rows else ["  nothing is stored yet"]
    lines += ["", f"downloads: {cache_folder()}", f"packed weights: {dirs.cache_folder()}"]
    offers = [
        [
            one.name + " *" * one.downloaded,
            console.size(one.download_bytes),
            console.size(one.memory_bytes),
            str(one.languages) if one.languages > 1 else "English",
            one.good_for,
        ]
        for one in catalog()
    ]
    lines += ["", "To be had by name (* is downloaded; memory is for a long recording on a CPU):"]
    lines += console.table([["model", "download", "memory", "languages", "good for"], *offers])
    speakers = (f"{one.name} ({console.size(one.n_bytes)})" for one in SPEAKER_MODELS.values())
    lines += ["", f"To tell speakers apart: {' and '.join(speakers)}"]
    print("\n".join(map(console.printable, lines)))


def _download(names: list[str]) -> int:
    """Fetch all that each model needs in order to load, which for some is a base or a vocabulary too."""
    from stapes.checkpoints import locate, read_checkpoint, read_parakeet
    from stapes.checkpoints.speaker_models import SPEAKER_MODELS

    status = 0
    for name in dict.fromkeys(names):
        try:
            if name in SPEAKER_MODELS:
                files = [path := SPEAKER_MODELS[name].file()]
            else:
                source = locate(name)
                (read_parakeet if source.family == "parakeet" else read_checkpoint)(source)
                files, path = list(source.files), source.path
        except ModelError as error:
            console.error(str(error))
            status = 1
        else:
            n_bytes = sum(file.stat().st_size for file in files)
            print(console.printable(f"{name}: ready, {console.size(n_bytes)} in {path}"), flush=True)
    return status


def _remove(names: list[str], only_packed: bool) -> None:
    from stapes.engines.cache.stored_models import find_stored, remove_leftovers, remove_stored, stored_models

    models = dict.fromkeys(map(find_stored, names) if names else stored_models())
    foreign = [] if names or only_packed else [model for model in models if model.is_foreign]
    kept = [model for model in foreign if not _confirms(model.name, model.download_bytes)]
    remove_leftovers()
    for model in models:
        keep_download = only_packed or model in kept
        freed = model.packed_bytes + model.download_bytes * (not keep_download)
        remove_stored(model, keep_download=keep_download)
        line = f"{model.name}: freed {console.size(freed)}"
        if model in kept:
            line += (
                f", and kept the download, which {_FOREIGN}; to remove it: stapes models remove {model.name}"
            )
        console.say(line)


def _confirms(name: str, n_bytes: int) -> bool:
    """Ask at the terminal. With none, the answer is no."""
    if not all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    question = f"{name} ({console.size(n_bytes)}) {_FOREIGN}. Remove it? [y/N] "
    print(console.printable(question), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
