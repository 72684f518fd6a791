"""`stapes convert`: write a model in another format or type."""

from pathlib import Path
from typing import TYPE_CHECKING

import stapes
from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.model_flags import use_store
from stapes.cli.progress import Bar
from stapes.cli.values import as_path, nonempty
from stapes.conversion.targets import TARGETS, choose_target
from stapes.errors import OptionError
from stapes.util.files import size_on_disk

if TYPE_CHECKING:
    from stapes.datasets.rows import Row

_EXAMPLES = {
    "stapes convert small small.gguf --quantize q5_k": "one small file",
    "stapes convert ./tuned tuned.bin --quantize q8_0": "for whisper.cpp",
    "stapes convert ./tuned tuned-ct2 --to ctranslate2 --quantize int8": "for faster-whisper",
    "stapes convert ggml-base.bin base-hf --to safetensors": "for Transformers",
}


def make_parser() -> Parser:
    types = "".join(f"\n  {name:13}{', '.join(target.types)}" for name, target in TARGETS.items())
    parser = Parser(
        "convert",
        _EXAMPLES,
        "Writes MODEL, which is a name, a hub id or a path, as DEST.\n\n"
        f"formats and their types, the default first:{types}",
        operands="MODEL DEST",
        aliases={"--quantise": "--quantize", "--quantization": "--quantize"},
    )
    add = parser.add_argument
    add(
        "--to",
        metavar="|".join(TARGETS),
        help="the format (default: by the extension, .gguf, .bin or .mlpackage)",
    )
    add("--quantize", metavar="TYPE", help="the type of the large tensors")
    add("--adapter", type=nonempty, metavar="DIR", help="a PEFT LoRA adapter to merge into MODEL")
    add(
        "--check",
        type=as_path,
        metavar="MANIFEST|DIR",
        help="report the error on these recordings, before and after",
    )
    add("--force", action="store_true", help="replace DEST if it exists")
    parser.add_store_options()
    return parser


def main(argv: list[str]) -> int:
    values, words = make_parser().parse(argv)
    if len(words) != 2 or not all(words):
        raise OptionError("convert takes a model and a destination; try stapes convert small small.gguf")
    use_store(values)
    source, destination = words[0], Path(words[1])
    to, quantize = choose_target(destination, values.to, values.quantize)
    if values.check and to == "coreml":
        raise OptionError("--check needs a whole model, and the Core ML export is only the encoder")
    rows = _read_rows(values.check) if values.check else None
    stapes.convert(source, destination, to=to, quantize=quantize, adapter=values.adapter, force=values.force)
    console.say(f"wrote {destination}: {to}, {quantize}, {console.size(size_on_disk(destination))}")
    if rows:
        _check(rows, source, values.adapter, destination)
    return 0


def _read_rows(manifest: Path) -> "list[Row]":
    from stapes.datasets import loading
    from stapes.evaluate import scores  # noqa: F401 (a missing extra shows before the work)

    return loading.read_rows(manifest, must_fit=False)


def _check(rows: "list[Row]", source: str, adapter: str | None, destination: Path) -> None:
    from stapes.checkpoints import locate
    from stapes.checkpoints.training_record import records_of
    from stapes.evaluate.scores import change_interval, rates, score_model
    from stapes.evaluate.training_record import roles_of

    if seen := roles_of(rows, records_of(locate(source, adapter))).count("trained"):
        console.warning(f"{seen} of the {len(rows)} rows were used for training, and flatter both figures")
    scores = []
    with Bar() as bar:
        for label, model, merged in (("before", source, adapter), ("after", destination, None)):
            bar.begin(f"checking {label}")
            scores.append(score_model(stapes.load(model, adapter=merged), rows, bar.update))
    (before, before_cer), (after, after_cer) = map(rates, scores)
    interval = change_interval(*scores)
    within = "95% interval {:+.2f} to {:+.2f}".format(*interval) if interval else "too few rows to tell"
    print(f"{len(rows)} recordings, {sum(one.words for one in scores[0])} words")
    print(f"before: word error {before:.2f}%, character error {before_cer:.2f}%")
    print(f"after:  word error {after:.2f}%, character error {after_cer:.2f}%")
    print(f"change: {after - before:+.2f} points of word error ({within})")
