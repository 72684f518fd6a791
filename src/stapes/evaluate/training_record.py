"""Which rows a tuned model has learnt from. It holds neither names nor texts, so it can be shared."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stapes.checkpoints.folders import TRAINING_RECORD
from stapes.errors import ModelError
from stapes.evaluate.rows import Row
from stapes.files import write_atomically

_VERSION = 1
_SHARED_EDGE_S = 0.5  # neighbouring rows may share this much of the pause between them

Role = Literal["trained", "held out"]
_Spans = dict[str, list[tuple[float, float]]]
"""For each recording's fingerprint, the start and the end of its rows."""


@dataclass(frozen=True)
class TrainingRecord:
    trained: _Spans
    held_out: _Spans

    def role(self, row: Row) -> Role | None:
        """By overlap, so that a recording is still known when it is cut at other places."""
        if _overlaps(self.trained, row):
            return "trained"
        return "held out" if _overlaps(self.held_out, row) else None


def write_record(
    folder: Path, trained: Iterable[Row], held_out: Iterable[Row], base: Path | None = None
) -> None:
    """`base` is the folder of the model that tuning began from, which may have been tuned itself."""
    record = (read_record(base) if base else None) or TrainingRecord({}, {})
    for spans, rows in ((record.trained, trained), (record.held_out, held_out)):
        for row in rows:
            span = round(row.start_s, 3), round(row.start_s + row.duration_s, 3)
            spans.setdefault(row.fingerprint, []).append(span)
    document = {"version": _VERSION, "trained": record.trained, "held_out": record.held_out}
    with write_atomically(folder / TRAINING_RECORD) as file:
        file.write(json.dumps(document, separators=(",", ":")).encode() + b"\n")


def read_record(folder: Path) -> TrainingRecord | None:
    """None if the folder has none. Raises ModelError."""
    if not (path := folder / TRAINING_RECORD).is_file():
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > _VERSION:
            raise ModelError(f"{path}: it was written by a newer stapes; upgrade to read it")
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
