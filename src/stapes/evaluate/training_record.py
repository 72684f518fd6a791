"""Making the record of a tuning's rows, and finding rows in such records."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

from stapes.checkpoints.training_record import Spans, TrainingRecord
from stapes.datasets.rows import Row
from stapes.datasets.sound_sketch import SketchIndex, band_energies, sketch
from stapes.errors import AudioError

_SHARED_EDGE_S = 0.5  # neighbouring rows may share this much of the pause between them

Role = Literal["trained", "held out"]


def make_record(
    trained: Sequence[Row], held_out: Sequence[Row], earlier: Iterable[TrainingRecord] = ()
) -> TrainingRecord:
    """Return the record of a tuning. It inherits `earlier`, the records of the model that was tuned."""
    languages = {row.language for row in trained if row.text}
    record = TrainingRecord(language=languages.pop() if len(languages) == 1 else None)
    for spans, rows in ((record.trained, trained), (record.held_out, held_out)):
        for row in rows:
            span = round(row.start_s, 3), round(row.start_s + row.duration_s, 3)
            spans.setdefault(row.fingerprint, []).append(span)
    for name, audio in {row.fingerprint: row.audio for row in (*trained, *held_out)}.items():
        with suppress(AudioError):  # a recording that has gone since must not cost the model
            if found := sketch(band_energies(audio)):
                record.sketches[name] = found
    return TrainingRecord.merged([record, *earlier])


def roles_of(rows: Sequence[Row], records: Sequence[TrainingRecord]) -> list[Role | None]:
    """Return how any of the tunings used each row's audio. Training outranks holding out.

    Overlap counts, since a recording may be cut anew. So does the same sound in another file.
    """
    record = TrainingRecord.merged(records)
    index, names = SketchIndex(record.sketches), {row.fingerprint: [row.fingerprint] for row in rows}
    for name, audio in {row.fingerprint: row.audio for row in rows}.items():
        if record.sketches and name not in record.trained and name not in record.held_out:
            with suppress(AudioError):  # it will fail in its turn
                names[name] = index.matches(band_energies(audio))

    def role(row: Row) -> Role | None:
        if _overlaps(record.trained, names[row.fingerprint], row):
            return "trained"
        return "held out" if _overlaps(record.held_out, names[row.fingerprint], row) else None

    return [*map(role, rows)]


def _overlaps(spans: Spans, names: Sequence[str], row: Row) -> bool:
    return any(
        min(end, row.start_s + row.duration_s) - max(start, row.start_s)
        >= min(_SHARED_EDGE_S, row.duration_s / 2, (end - start) / 2)
        for name in names
        for start, end in spans.get(name, ())
    )
