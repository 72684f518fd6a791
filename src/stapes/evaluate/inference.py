"""Transcribing rows in batches, where one that fails takes no other with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stapes.audio import Audio
from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.datasets.samples import SampleReader
from stapes.errors import AudioError, CancelledError, OptionError, StapesError
from stapes.results import Progress, Result

if TYPE_CHECKING:
    from stapes.api import Model

_LONGEST_ARRAY_S = 10 * MAX_ROW_S


class Hypothesis(NamedTuple):
    """A model's transcript of one row."""

    phrases: tuple[tuple[float, float, str], ...]
    """The start, end and text of each segment, timed from the row's start."""
    language: str | None

    @property
    def text(self) -> str:
        return "".join(text for _, _, text in self.phrases).strip()


def transcribe_rows(
    model: "Model", rows: Sequence[Row], progress: Callable[[Progress], None] | None, **options: Any
) -> Iterator[tuple[int, Hypothesis | StapesError]]:
    """The index of each row and what came of it, in an order that fills the batches.

    The keywords are `transcribe`'s. A row's own language goes before theirs.
    """

    def call_of(at: int) -> tuple[str, int]:
        """Rows share a call if they share its options. A long part needs its own start and end."""
        row = rows[at]
        return row.language or "", -1 if row.is_whole or row.duration_s <= _LONGEST_ARRAY_S else at

    def report(within: Progress) -> None:
        if progress:
            progress(Progress(done_s=done_s + within.done_s - settings.get("start", 0), total_s=total_s))

    done_s, total_s = 0.0, sum(row.duration_s for row in rows)
    order = sorted(range(len(rows)), key=lambda at: (call_of(at), rows[at].audio, rows[at].start_s))
    for (language, alone), members in groupby(order, call_of):
        indices = list(members)
        group = [rows[at] for at in indices]
        settings: dict[str, Any] = (
            options | {"progress": report} | ({"language": language} if language else {})
        )
        if alone >= 0:
            settings |= {"start": group[0].start_s, "end": group[0].end_s}
        for at, outcome in zip(indices, _transcribe(model, group, settings), strict=True):
            done_s += rows[at].duration_s
            yield at, outcome


def _transcribe(
    model: "Model", rows: Sequence[Row], options: dict[str, Any]
) -> Iterator[Hypothesis | StapesError]:
    unread: dict[int, AudioError] = {}

    def audios() -> Iterator[Audio]:
        for _, members in groupby(enumerate(rows), lambda member: member[1].audio):
            with SampleReader() as reader:  # so that only one recording is on disk at a time
                for at, row in members:
                    try:
                        yield row.audio if row.is_whole or "start" in options else reader.read(row)
                    except AudioError as error:
                        unread[at] = error
                        yield np.zeros(0, np.float32)

    try:
        streams = model.stream_many(audios(), **options)
    except OptionError as error:  # such as a language that this model lacks
        yield from [error] * len(rows)
        return
    with closing(streams):
        for at, stream in enumerate(streams):
            outcome: Hypothesis | StapesError
            try:
                outcome = _hypothesis(stream.result(), options.get("start", 0.0))
            except CancelledError:
                raise
            except StapesError as error:
                outcome = error
            except Exception as error:  # an engine's own, such as a GPU that is out of memory
                outcome = StapesError(f"{type(error).__name__}: {error}")
            yield unread.pop(at, outcome)


def _hypothesis(result: Result, start_s: float) -> Hypothesis:
    return Hypothesis(
        tuple((one.start - start_s, one.end - start_s, one.text) for one in result.segments), result.language
    )
