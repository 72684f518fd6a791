"""`stapes eval`: measure the error of one or more models on recordings whose text is known."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import stapes
from stapes.batch.outputs import check_file, check_folder
from stapes.cli import console, process
from stapes.cli.data import add_data_flags, rows_from
from stapes.cli.flags import Parser, given
from stapes.cli.loading import check_abilities, say_placement
from stapes.cli.model_flags import use_store
from stapes.cli.progress import Bar
from stapes.cli.values import as_path, nonempty
from stapes.devices.families import expected_abilities
from stapes.errors import OptionError, StapesError, missing_extra
from stapes.model.refusals import share_of
from stapes.options import DEFAULT_MODEL, LoadOptions, Options
from stapes.writers.escaping import for_json

if TYPE_CHECKING:
    from stapes.datasets.rows import Row
    from stapes.evaluate.evaluation import Evaluation, ModelRun
    from stapes.evaluate.training_record import Role

_EXAMPLES = {
    "stapes eval --model small --data clips.csv": "word and character error",
    "stapes eval -m base -m ./tuned --data cv/it --split test": "two models, row by row",
    "stapes eval --data lectures --report errors.html": "hear the worst utterances",
    "stapes eval --diarize --data meetings": "diarization error, from RTTM files",
}

_DESCRIPTION = """\
Transcribes recordings whose text you know, and counts the errors.

--language is that of rows which name none, and leaves out rows in other languages.
With --language auto, the model must detect the language of every row."""


class _ComparedModel(NamedTuple):
    """A model to score, perhaps with an adapter."""

    model: str
    adapter: str | None


def main(argv: list[str]) -> int:
    values = make_parser().parse_flags(argv, "name the recordings with --data")
    load_options, options = given(LoadOptions, values), given(Options, values)
    checked = Options(**options)
    if checked.diarize:
        return _score_speakers(values, checked, load_options.get("threads"))
    if values.report:
        _check_report(values.report)
    process.import_library()
    use_store(values)
    from stapes.datasets.loading import warn_of
    from stapes.evaluate.evaluation import score_runs, without_trained

    compared = _compared_models(values.compared)
    abilities = {one.model: expected_abilities(one.model) for one in compared}
    shares = {name: share_of(options, own, abilities.values()) for name, own in abilities.items()}
    for name, share in shares.items():
        check_abilities(name, share)
    offered, role_of = _rows(values, checked.language, compared)
    rows = without_trained(offered, role_of, values.keep_trained)
    runs = _run_all(compared, rows, load_options, shares)
    evaluation = score_runs(rows, runs, translated=checked.task == "translate")
    warn_of(evaluation.failed)
    if not evaluation.scored:
        raise StapesError("no row was transcribed by all the models, so they cannot be compared")
    roles = [role_of[one.row] for one in evaluation.scored]
    training = {
        "left_out": len(offered) - len(rows),
        "scored": roles.count("trained"),
        "held_out": roles.count("held out"),
    }
    _deliver(evaluation, training, values)
    return int(bool(evaluation.failed) or len(runs) < len(compared))


def make_parser() -> Parser:
    parser = Parser("eval", _EXAMPLES, _DESCRIPTION, required="--data MANIFEST|DIR")
    add = parser.add_argument
    in_order: dict[str, Any] = {"dest": "compared", "action": "append", "default": []}
    parser.add_model(
        "give it more than once to compare models", type=lambda text: ("model", nonempty(text)), **in_order
    )
    add(
        "--adapter",
        type=lambda text: ("adapter", nonempty(text)),
        metavar="DIR",
        help="a PEFT LoRA adapter for the --model before it; each one is scored on its own",
        **in_order,
    )
    add_data_flags(parser)
    add(
        "--split",
        type=lambda text: [nonempty(name.strip()) for name in text.split(",")],
        action="extend",
        default=[],
        metavar="NAME[,NAME...]",
        help="only these rows, such as test; if they name none, those that tuning held out (default: all)",
    )
    add("--keep-trained", action="store_true", help="also score the rows that a tuned model learnt from")
    add("--json", action="store_true", help="print all figures and transcripts as JSON")
    add("--report", type=as_path, metavar="FILE", help="write an HTML page with the worst utterances")
    parser.add_options("running the models", LoadOptions, without=("adapter",))
    parser.add_options(
        "transcribing",
        Options,
        without=("start", "end", "track", "channel", "dialogue", "speakers", "voices"),
    )
    return parser


def _score_speakers(values: argparse.Namespace, options: Options, threads: int | None) -> int:
    if values.data is None:
        raise OptionError("no data given; name a folder of recordings and RTTM files with --data")
    if values.report or values.split:
        raise OptionError("--diarize scores turns, which have no --report or --split; --json has the figures")
    process.import_library()
    use_store(values)
    try:
        from stapes.evaluate.diarization import evaluate, table_of
    except ImportError as error:
        raise missing_extra("stapes eval", "eval", error) from error
    from stapes.datasets.rttm import read_references
    from stapes.diarization import Diarizer

    references = read_references(values.data)
    with Bar() as bar:
        document = evaluate(Diarizer(options.speaker_model, threads=threads), references, options, bar.update)
    if values.json:
        print(for_json(json.dumps(document, ensure_ascii=False, indent=2)))
    else:
        print("\n".join(console.table([list(map(console.printable, row)) for row in table_of(document)])))
    return 0


def _rows(
    values: argparse.Namespace, language: str | None, compared: list[_ComparedModel]
) -> "tuple[list[Row], dict[Row, Role | None]]":
    """Return the rows of the split, and how tuning used each."""
    from stapes.checkpoints.training_record import records_of
    from stapes.datasets.loading import NoSplitsError
    from stapes.datasets.rows import split_name
    from stapes.devices.request import ModelRequest
    from stapes.evaluate.evaluation import held_out_rows
    from stapes.evaluate.training_record import roles_of

    lack: NoSplitsError | None = None
    try:
        rows = rows_from(values, splits=values.split, language=language, must_fit=False)
    except NoSplitsError as error:
        rows, lack = [], error
    sources = (ModelRequest(name, LoadOptions(adapter=adapter)).source for name, adapter in compared)
    records = [record for source in sources for record in records_of(source)]
    if lack is not None:
        if not records or not {*map(split_name, values.split)} <= {"test", "validation"}:
            raise lack
        rows = rows_from(values, language=language, must_fit=False)
    roles = dict(zip(rows, roles_of(rows, records), strict=True))
    return rows if lack is None else held_out_rows(rows, roles, values.data), roles


def _compared_models(flags: list[tuple[str, str]]) -> list[_ComparedModel]:
    """Pair the flags up: an adapter goes with the model before it, or else with the first.

    With no model at all, each adapter goes with its own base.
    """
    from stapes.checkpoints.sources import base_name

    first = next((at for at, (kind, _) in enumerate(flags) if kind == "model"), None)
    if flags and first is None:
        return [_ComparedModel(base_name(adapter), adapter) for _, adapter in flags]
    compared = [_ComparedModel(DEFAULT_MODEL if first is None else flags[first][1], None)]
    for kind, name in (flag for at, flag in enumerate(flags) if at != first):
        if kind == "model":
            compared.append(_ComparedModel(name, None))
        elif compared[-1].adapter is None:
            compared[-1] = compared[-1]._replace(adapter=name)
        else:
            compared.append(compared[-1]._replace(adapter=name))
    return compared


def _check_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):  # which also keeps it off the data
        raise OptionError(f"--report: expected a name that ends in .html, not {str(path)!r}")
    check_file(path)
    check_folder(path.parent, path)


def _run_all(
    compared: list[_ComparedModel],
    rows: "list[Row]",
    load_options: dict[str, Any],
    options: dict[str, dict[str, Any]],
) -> "list[ModelRun]":
    """Run each model with its options, one at a time. One that fails does not cost the earlier scores."""
    from stapes.evaluate.evaluation import run_model

    runs: list[ModelRun] = []
    with Bar() as bar:
        for name, adapter in compared:
            bar.begin(name)
            try:
                model = stapes.load(name, adapter=adapter, **load_options)
                say_placement(model, load_options.get("device"))
                runs.append(
                    run_model(model, rows, bar.update, options[name] | {"cancel": process.interrupted})
                )
                model.close()
            except StapesError as error:
                if not runs:
                    raise
                console.error(str(error))
    return runs


def _deliver(evaluation: "Evaluation", training: dict[str, int], values: argparse.Namespace) -> None:
    from stapes.evaluate.summary import summarise, tables

    document = summarise(evaluation)
    document["training_rows"] = training
    length = console.clock(document["audio_seconds"])
    size = f"{document['rows']} rows, {length} of audio, {document['words']} words"
    notes = [f"{values.data}: {size}"] + [
        f"{what}: {count}"
        for what, count in (
            ("Rows that failed, and are not counted", len(evaluation.failed)),
            ("Training rows left out", training["left_out"]),
            ("Training rows among these", training["scored"]),
        )
        if count
    ]
    if values.json:
        lines = [for_json(json.dumps(document, ensure_ascii=False, indent=2))]
    else:
        lines = list(map(console.printable, notes))
        for title, rows in tables(document):
            lines += ["", title, *console.table([list(map(console.printable, row)) for row in rows])]
    try:
        print("\n".join(lines), flush=True)
    finally:  # even if the reader of the pipe has gone
        if values.report:
            from stapes.evaluate.report import write_report

            write_report(values.report, values.data, evaluation, notes, tables(document))
            console.say(f"wrote {values.report}")
