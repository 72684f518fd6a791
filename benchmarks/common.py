"""The flags, folders and files that every benchmark uses."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MODELS = ("tiny", "base", "small")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--models", nargs="+", default=MODELS, metavar="NAME", help="default: tiny base small")
    add("--threads", type=positive, default=2, metavar="N", help="default: 2")
    add(
        "--speech",
        type=_absolute,
        default=HERE.parents[1] / "shared" / "speech",
        metavar="DIR",
        help="the recordings (default: ../shared/speech beside the repository)",
    )
    add(
        "--cache",
        type=_absolute,
        default=os.environ.get("STAPES_BENCHMARKS_CACHE", "~/.cache/stapes-benchmarks"),
        metavar="DIR",
        help="work files (default: $STAPES_BENCHMARKS_CACHE or ~/.cache/stapes-benchmarks)",
    )
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def checkpoint(model: str) -> Path:
    """Return the folder of OpenAI's checkpoint, from which every engine's model is made."""
    from huggingface_hub import snapshot_download

    from stapes.checkpoints.hub import REPOSITORIES

    files = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(REPOSITORIES[model], allow_patterns=files))


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty one if there is no file yet."""
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def write_json(path: Path, value: dict[str, Any]) -> None:
    """Write atomically, as long runs get killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _absolute(text: str) -> Path:
    return Path(text).expanduser().resolve()
