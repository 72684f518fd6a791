"""`stapes inspect`: what a file holds."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch import inputs
from stapes.batch.naming import STDIN
from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.errors import AudioError, ModelError, OptionError

if TYPE_CHECKING:
    from stapes.audio.tracks import Media

JSON_FORMAT_VERSION = 1
_COLUMNS = ("track", "codec", "rate", "channels", "language", "title")
_EXAMPLES = {
    "stapes inspect small": "its shape, tensors and memory",
    "stapes inspect meeting.mkv": "its audio tracks",
    "stapes inspect *.gguf --json": "a line for each file",
}


def make_parser() -> Parser:
    parser = Parser(
        "inspect",
        _EXAMPLES,
        "Of a model: its format, shape, tensors and languages, and the memory that it needs.\n"
        "Of a recording: its container, duration and audio tracks.",
        operands="MODEL|FILE...",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    return parser


def main(argv: list[str]) -> int:
    values, words = make_parser().parse(argv)
    if not words:
        raise OptionError("no file given; try stapes inspect talk.mkv, or stapes inspect small")
    status, gap = 0, ""
    for name in inputs.expand(words):
        try:
            facts, lines = _inspect_model(name) if _is_model(name) else _inspect_media(name)
        except (AudioError, ModelError) as error:
            console.error(str(error))
            status = 1
        else:
            named = {"format_version": JSON_FORMAT_VERSION, "kind": None, "file": console.printable(name)}
            print(
                json.dumps(named | facts) if values.json else gap + "\n".join(map(console.printable, lines))
            )
            gap = "\n"
    return status


def _is_model(name: str) -> bool:
    from stapes.checkpoints.folders import holds_model
    from stapes.checkpoints.signatures import Format, identify, reading
    from stapes.checkpoints.sources import FILE_ENDINGS
    from stapes.util.media_suffixes import MEDIA_SUFFIXES

    path = Path(name)
    if name.lower().endswith(FILE_ENDINGS) or any(path.glob("onnx/*.onnx")):
        return True
    if name == STDIN or not os.path.lexists(name):  # a name or a hub id, unless it looks like a recording
        return name != STDIN and path.suffix.lower() not in MEDIA_SUFFIXES
    with reading(path):
        return identify(path) is not Format.LFS_POINTER and holds_model(path)


def _inspect_model(name: str) -> tuple[dict[str, Any], list[str]]:
    from stapes.diagnostics.model_info import describe_model, model_text

    facts = describe_model(name)
    return {"kind": "model"} | facts, model_text(name, facts)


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
