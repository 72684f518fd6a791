"""Which rows a tuned model was trained on, to keep them out of its test set.

The record holds neither names nor texts, so it can be shared. It lies in a model's folder, inside a GGUF
file, or beside any other file.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from stapes.checkpoints.checks import check_version
from stapes.checkpoints.folders import TRAINING_RECORD
from stapes.checkpoints.settings import known_language
from stapes.checkpoints.signatures import Format, identify, reading
from stapes.checkpoints.sources import ModelSource
from stapes.checkpoints.table import Checkpoint
from stapes.errors import ModelError

FORMAT_VERSION = 1
GGUF_KEY = "stapes.training_rows"

Spans = dict[str, list[tuple[float, float]]]
"""For each recording's fingerprint, the start and the end of its rows."""


class SoundSketch(NamedTuple):
    """What a recording is known by after it is encoded anew. See `datasets/sound_sketch.py`."""

    length_s: float
    start_s: float
    bits: str


@dataclass
class TrainingRecord:
    trained: Spans = field(default_factory=dict)
    held_out: Spans = field(default_factory=dict)
    sketches: dict[str, SoundSketch] = field(default_factory=dict)
    """By fingerprint."""
    language: str | None = None
    """The one language of the last tuning's rows, if they had only one."""

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        def spans(stored: dict[str, list[list[float]]]) -> Spans:
            return {
                name: [(float(start), float(end)) for start, end in rows] for name, rows in stored.items()
            }

        try:
            document = json.loads(text)
            check_version(path, document["format_version"], FORMAT_VERSION)
            sketches = {
                name: SoundSketch(float(length), float(start), str(bits))
                for name, (length, start, bits) in document.get("sketches", {}).items()
            }
            return cls(
                spans(document["trained"]), spans(document["held_out"]), sketches, document.get("language")
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"{path}: the record of training rows is damaged") from error

    @classmethod
    def merged(cls, records: Iterable["TrainingRecord"]) -> Self:
        """Return one record of them all, with the language of the first."""
        whole = cls()
        for one in reversed([*records]):
            for spans, more in ((whole.trained, one.trained), (whole.held_out, one.held_out)):
                for name, known in more.items():
                    spans[name] = sorted({*spans.get(name, ()), *known})
            whole.sketches |= one.sketches
            whole.language = one.language
        return whole

    def text(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **vars(self)}, separators=(",", ":")) + "\n"


def sidecar_of(model_file: Path) -> Path:
    return model_file.with_name(f"{model_file.name}.{TRAINING_RECORD}")


def records_of(source: ModelSource) -> list[TrainingRecord]:
    """Return the records of a model and of the model that it adapts. Raises ModelError."""
    return [TrainingRecord.parse(text, path) for text, path in _texts(source).items()]


def record_text(source: ModelSource) -> str | None:
    """Return the record that a copy of the model must carry, if there is any."""
    texts = _texts(source)
    return TrainingRecord.merged(records_of(source)).text() if len(texts) > 1 else next(iter(texts), None)


def read_record(path: Path) -> TrainingRecord | None:
    """Return the record in a file, or in a model's folder, if it is there."""
    path = path / TRAINING_RECORD if path.is_dir() else path
    return TrainingRecord.parse(text, path) if (text := _text_of(path)) is not None else None


def with_tuned_language(checkpoint: Checkpoint, weights: Path) -> Checkpoint:
    """Give a model the language in the record beside its weights, whose format has no place for one."""
    with suppress(ModelError):  # a damaged record is no reason not to transcribe
        for path in _places(weights):
            if record := read_record(path):
                language = known_language(record.language, checkpoint.tokenizer)
                return replace(checkpoint, settings=replace(checkpoint.settings, preferred_language=language))
    return checkpoint


def _places(weights: Path) -> tuple[Path, Path]:
    return sidecar_of(weights), weights.with_name(TRAINING_RECORD)


def _texts(source: ModelSource) -> dict[str, Path]:
    """Return each record, with the file that holds it."""
    found = {}
    for weights in (one.files[0] for one in (source, source.base) if one):
        for path in _places(weights):
            if (text := _text_of(path)) is not None:
                found[text] = path
        with reading(weights):
            if identify(weights) is Format.GGUF:
                from stapes.checkpoints.containers.gguf_file import Header

                if isinstance(inside := Header(weights, source.family).keys.get(GGUF_KEY), str):
                    found[inside] = weights
    return found


def _text_of(path: Path) -> str | None:
    with reading(path):
        return path.read_text("utf-8", errors="replace") if path.is_file() else None
