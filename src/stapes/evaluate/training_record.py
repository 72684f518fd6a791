"""Which rows a tuned model was trained on, to keep them out of its test set.

The record holds neither names nor texts, so it can be shared.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stapes.checkpoints import ModelSource
from stapes.checkpoints.checks import check_version
from stapes.checkpoints.folders import TRAINING_RECORD
from stapes.datasets.rows import Row
from stapes.errors import ModelError
from stapes.util.files import write_atomically

FORMAT_VERSION = 1
_SHARED_EDGE_S = 0.5  # neighbouring rows may share this much of the pause between them

Role = Literal["trained", "held out"]
_Spans = dict[str, list[tuple[float, float]]]
"""For each recording's fingerprint, the start and the end of its rows."""


@dataclass(frozen=True)
class TrainingRecord:
    trained: _Spans
    held_out: _Spans

    def role(self, row: Row) -> Role | None:
        """Return how tuning used the row's audio. Overlap counts, since a recording may be cut anew."""
        if _overlaps(self.trained, row):
            return "trained"
        return "held out" if _overlaps(self.held_out, row) else None


def write_record(
    folder: Path, trained: Iterable[Row], held_out: Iterable[Row], earlier: Iterable[TrainingRecord] = ()
) -> None:
    """Write the record into `folder`. It inherits `earlier`, the records of the model that was tuned."""
    record = TrainingRecord({}, {})
    for one in earlier:
        for spans, more in ((record.trained, one.trained), (record.held_out, one.held_out)):
            for name, known in more.items():
                spans[name] = sorted({*spans.get(name, ()), *known})
    for spans, rows in ((record.trained, trained), (record.held_out, held_out)):
        for row in rows:
            span = round(row.start_s, 3), round(row.start_s + row.duration_s, 3)
            spans.setdefault(row.fingerprint, []).append(span)
    document = {"format_version": FORMAT_VERSION, "trained": record.trained, "held_out": record.held_out}
    with write_atomically(folder / TRAINING_RECORD) as file:
        file.write(json.dumps(document, separators=(",", ":")).encode() + b"\n")


def records_of(source: ModelSource) -> list[TrainingRecord]:
    """Return the records in the folders of a model and of the model that it adapts."""
    folders = [one.path if one.path.is_dir() else one.path.parent for one in (source, source.base) if one]
    return [record for folder in folders if (record := read_record(folder))]


def read_record(folder: Path) -> TrainingRecord | None:
    """Return the folder's record, or None if it has none. Raises ModelError."""
    if not (path := folder / TRAINING_RECORD).is_file():
        return None
    try:
        document = json.loads(path.read_bytes())
        check_version(path, document["format_version"], FORMAT_VERSION)
        return TrainingRecord(_spans(document["trained"]), _spans(document["held_out"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{path}: the record of training rows is damaged or cannot be read") from error


def _spans(stored: dict[str, list[list[float]]]) -> _Spans:
    return {name: [(float(start), float(end)) for start, end in spans] for name, spans in stored.items()}


def _overlaps(spans: _Spans, row: Row) -> bool:
    return any(
        min(end, row.start_s + row.duration_s) - max(start, row.start_s)
        >= min(_SHARED_EDGE_S, row.duration_s / 2, (end - start) / 2)
        for start, end in spans.get(row.fingerprint, ())
    )
