"""Transcribing rows in batches, where one that fails takes no other with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from stapes.api import Clip, Model
from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.datasets.samples import SampleReader
from stapes.errors import AudioError, CancelledError, StapesError
from stapes.pipeline.stream import Stream
from stapes.results import Progress

_LONGEST_ARRAY_S = 10 * MAX_ROW_S


class RowHypothesis(NamedTuple):
    """A model's transcript of one row."""

    phrases: tuple[tuple[float, float, str], ...]
    """The start, end and text of each segment, timed from the row's start."""
    language: str | None

    @property
    def text(self) -> str:
        return "".join(text for _, _, text in self.phrases).strip()


def transcribe_rows(
    model: Model, rows: Sequence[Row], progress: Callable[[Progress], None] | None, **options: Any
) -> Iterator[tuple[int, RowHypothesis | StapesError]]:
    """Yield each row's index with its hypothesis or its error, in the order of the recordings.

    The keywords are `transcribe`'s. A row's own language goes before theirs.
    """
    default_language = options.pop("language", None)
    order = sorted(range(len(rows)), key=lambda at: (rows[at].audio, rows[at].start_s))
    unread: dict[int, AudioError] = {}

    def clips() -> Iterator[Clip]:
        for _, indices in groupby(order, lambda at: rows[at].audio):
            with SampleReader() as reader:  # so that only one recording is on disk at a time
                for at in indices:
                    try:
                        yield _clip(rows[at], reader, rows[at].language or default_language)
                    except AudioError as error:
                        unread[at] = error
                        yield Clip(np.zeros(0, np.float32))

    def report(within: Progress) -> None:
        if progress:
            progress(Progress(done_s=done_s + within.done_s - start_s, total_s=total_s))

    done_s, total_s = 0.0, sum(row.duration_s for row in rows)
    with closing(model.stream_many(clips(), progress=report, **options)) as streams:
        for at, stream in zip(order, streams, strict=True):
            start_s = rows[at].start_s if _is_streamed(rows[at]) else 0.0
            outcome = _outcome(stream, start_s)
            done_s += rows[at].duration_s
            yield at, unread.pop(at, outcome)


def _is_streamed(row: Row) -> bool:
    """Return whether the model reads the row from its file. For short parts, seeking would cost too much."""
    return row.is_whole or row.duration_s > _LONGEST_ARRAY_S


def _clip(row: Row, reader: SampleReader, language: str | None) -> Clip:
    if _is_streamed(row):
        return Clip(row.audio, start=row.start_s, end=row.end_s, language=language)
    return Clip(reader.read(row), language=language)


def _outcome(stream: Stream, start_s: float) -> RowHypothesis | StapesError:
    try:
        result = stream.result()
    except CancelledError:
        raise
    except StapesError as error:
        return error
    except Exception as error:  # an engine's own, such as a GPU that is out of memory
        return StapesError(f"{type(error).__name__}: {error}")
    phrases = tuple((one.start - start_s, one.end - start_s, one.text) for one in result.segments)
    return RowHypothesis(phrases, result.language)
