"""`stapes inspect`: what a file holds."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch import inputs
from stapes.batch.naming import STDIN
from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.model_flags import use_store
from stapes.errors import AudioError, ModelError, OptionError, SilentVideoError

if TYPE_CHECKING:
    from stapes.audio.tracks import Media

JSON_FORMAT_VERSION = 1
_LAYERS = {
    "whisper": "{n_audio_layer} encoder and {n_text_layer} decoder layers, {n_audio_state} wide",
    "parakeet": "{n_layer} Conformer layers, {n_state} wide, {n_pred_layer} LSTM layers",
}
_COLUMNS = ("track", "codec", "rate", "channels", "language", "title")
_EXAMPLES = {
    "stapes inspect small": "its shape, tensors and memory",
    "stapes inspect meeting.mkv": "its audio tracks",
    "stapes inspect films": "the length of each recording, and their sum",
    "stapes inspect *.gguf --json": "a line for each file",
}


def make_parser() -> Parser:
    parser = Parser(
        "inspect",
        _EXAMPLES,
        "Of a model: its format, shape, tensors and languages, and the memory that it needs.\n"
        "Of a recording: its container, duration and audio tracks.\n"
        "Of a folder: a line for each recording in and below it, and their hours.",
        operands="MODEL|FILE|DIR...",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    parser.add_store_options()
    return parser


def main(argv: list[str]) -> int:
    values, words = make_parser().parse(argv)
    if not words:
        raise OptionError("no file given; try stapes inspect talk.mkv, or stapes inspect small")
    from stapes.checkpoints.sources import looks_like_model

    use_store(values)
    status, gap = 0, ""
    for name in inputs.expand(words):
        try:
            is_model = name != STDIN and looks_like_model(name)
            if not is_model and name != STDIN and Path(name).is_dir():
                print(end="" if values.json else gap)
                status, gap = status | _inspect_folder(name, values.json), "\n"
                continue
            facts, lines = _inspect_model(name) if is_model else _inspect_media(name)
        except (AudioError, ModelError) as error:
            console.error(str(error))
            status = 1
        else:
            print(_json(name, facts) if values.json else gap + "\n".join(map(console.printable, lines)))
            gap = "\n"
    return status


def _json(name: str, facts: dict[str, Any]) -> str:
    named = {"format_version": JSON_FORMAT_VERSION, "kind": None, "file": console.printable(name)}
    return json.dumps(named | facts)


def _inspect_folder(folder: str, as_json: bool) -> int:
    """Print a line for each recording as it is read, and then their sum. Return the exit status."""
    found = inputs.find([folder], None)
    failed, lengths_s = len(found.errors), list[float | None]()
    for problem in found.errors.values():
        console.error(str(problem))
    for name in found.names:
        try:
            facts = _inspect_media(name)[0]
        except SilentVideoError as error:
            console.say(f"skipping {error}")
        except AudioError as error:
            console.error(str(error))
            failed += 1
        else:
            lengths_s.append(length_s := facts["duration"])
            length = "?" if length_s is None else console.clock(round(length_s))
            tracks = ",".join(track["language"] or "-" for track in facts["tracks"])
            print(_json(name, facts) if as_json else console.printable(f"{length:>8}  {tracks:11}  {name}"))
    total_s, count, unknown = sum(filter(None, lengths_s)), len(lengths_s), lengths_s.count(None)
    if as_json:
        sums = {
            "recordings": count,
            "duration": round(total_s, 3),
            "unknown_duration": unknown,
            "failed": failed,
        }
        print(_json(folder, {"kind": "folder"} | sums))
    elif found.names:
        line = f"{folder}: {count} recording{'s' * (count != 1)}, {console.clock(round(total_s))}"
        line += f" ({total_s / 3600:.1f} hours)" + f", not counting {unknown} of unknown length" * bool(
            unknown
        )
        print(console.printable(line + f"; {failed} cannot be read" * bool(failed)))
    return int(bool(failed))


def _inspect_model(name: str) -> tuple[dict[str, Any], list[str]]:
    from stapes.diagnostics.model_info import describe_model

    facts = describe_model(name)
    return {"kind": "model"} | facts, _model_text(name, facts)


def _model_text(name: str, facts: dict[str, Any]) -> list[str]:
    lines = [f"{name}: {facts['format']}, {console.size(facts['bytes'])}"]
    if not facts["engines"]:
        return [*lines, f"  a graph for {facts['program']}; stapes needs the model that it was made from"]
    engines = (one + " (not installed)" * (one not in facts["installed_engines"]) for one in facts["engines"])
    runners = f"  runs in {facts['program']}, and in stapes with --engine {', '.join(engines)}"
    if "dims" not in facts:
        return [*lines, runners]
    languages, size = facts["languages"], console.size
    lines += [
        f"  {facts['family'].title()} {facts['variant'] or 'of another shape'}, "
        f"{facts['parameters'] / 1e6:,.1f} M parameters"
        + (f", an adapter of {facts['base']}" if facts["base"] else ""),
        f"  {_LAYERS[facts['family']]}, {{n_mels}} mel bins, {{n_vocab}} tokens".format_map(facts["dims"]),
        f"  {len(languages)} languages" if len(languages) > 1 else "  English only",
        runners,
    ]
    tensors = [["tensors", "parameters", "size", "types"]] + [
        [group["name"], f"{group['parameters']:,}", size(group["bytes"]), ", ".join(group["types"])]
        for group in facts["groups"]
    ]
    memory = [["native memory", "beam", "30 s clip", "long recording"]] + [
        [row["precision"], str(row["beam_size"]), size(row["clip_bytes"]), size(row["long_bytes"])]
        for row in facts["memory"]
    ]
    return [*lines, "", *console.table(tensors), "", *console.table(memory)]


def _inspect_media(name: str) -> tuple[dict[str, Any], list[str]]:
    from stapes.audio import describe_audio

    media = describe_audio(name)
    facts = {
        "kind": "media",
        "container": media.container,
        "duration": None if media.duration_s is None else round(media.duration_s, 3),
        "tracks": [track._asdict() for track in media.tracks],
    }
    return facts, _media_text(name, media)


def _media_text(name: str, media: "Media") -> list[str]:
    rows = [list(_COLUMNS)]
    for track in media.tracks:
        number = f"{track.number} (default)" if track.default else track.number
        rate = track.sample_rate and f"{track.sample_rate} Hz"
        cells = (number, track.codec or "unknown", rate, track.channels, track.language, track.title)
        rows.append([str(cell or "-") for cell in cells])
    length = "length unknown" if media.duration_s is None else console.clock(round(media.duration_s))
    return [f"{name}: {media.container}, {length}", *console.table(rows)]
